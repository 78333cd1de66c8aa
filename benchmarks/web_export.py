"""`export --web` in Chromium, with the network off, against `predict`. DATA holds a folder for each crop.

A third of the photos go in as they are, a third turned by EXIF, and a third also enlarged to 12 megapixels, with grain.
"""

import csv
import shutil
import tempfile
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image
from playwright.sync_api import Page, sync_playwright

from benchmarks.exports import from_arguments
from benchmarks.harness import print_header, print_row
from fewleaf.diagnosis.site.export import export_web

FORMS = ("as they are", "EXIF-rotated", "12 megapixels, EXIF-rotated")
STORED = {3: Image.Transpose.ROTATE_180, 6: Image.Transpose.ROTATE_90, 8: Image.Transpose.ROTATE_270}


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


def as_from_a_phone(paths: np.ndarray, folder: Path, large: bool) -> list[Path]:
    folder.mkdir()
    grain = Image.effect_noise((4000, 3000), 64).convert("RGB") if large else None
    for at, path in enumerate(paths):
        image, exif = Image.open(path).convert("RGB"), Image.Exif()
        if grain:
            image = Image.blend(image.resize(grain.size, Image.Resampling.BILINEAR), grain, 0.05)
        exif[ExifTags.Base.Orientation] = orientation = (6, 8, 3)[at % 3]
        image.transpose(STORED[orientation]).save(folder / f"{at:04}.jpg", quality=92, exif=exif)
    return sorted(folder.iterdir())


def wait_until_ready(page: Page) -> None:
    page.get_by_text("Works with no network").wait_for(timeout=0)


def diagnose(page: Page, photos: list[Path]) -> tuple[list[dict], float]:
    """The CSV's new rows, and the seconds that they took."""
    began = time.perf_counter()
    page.locator("#pick").set_input_files(photos)
    page.locator("#list li:first-child:not(.waiting)").wait_for(timeout=0)
    seconds = time.perf_counter() - began
    with page.expect_download() as saved:
        page.get_by_text("Save CSV").click()
    return list(csv.DictReader(saved.value.path().read_text("utf-8-sig").splitlines()))[-len(photos) :], seconds


def main() -> None:
    classifier, paths, _ = from_arguments(__doc__, "sugarcane", "builtin-small", 150)
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        size = export_web(classifier, Path(scratch, "site"))
        turned = [as_from_a_phone(paths[at::3], Path(scratch, str(at)), large=at == 2) for at in (1, 2)]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=scratch)) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            page.goto(f"http://127.0.0.1:{server.server_port}/site/")
            wait_until_ready(page)
            server.shutdown()
        page.context.set_offline(True)
        began = time.perf_counter()
        page.reload()
        wait_until_ready(page)
        print(
            f"A first visit downloads {size / 1e6:.1f} MB. Offline, it starts in {time.perf_counter() - began:.1f} s."
        )
        print_header("photos", "same label as `predict`", "largest change in confidence", "seconds a photo")
        for form, photos in zip(FORMS, [list(paths[::3]), *turned], strict=True):
            rows, seconds = diagnose(page, photos)
            pairs = zip(rows, classifier.diagnose(photos), strict=True)
            changes = [abs(float(row["confidence"]) - d.confidence) for row, d in pairs if row["label"] == d.label]
            print_row(form, f"{len(changes)} of {len(rows)}", f"{max(changes):.3f}", f"{seconds / len(rows):.2f}")


if __name__ == "__main__":
    main()
