"""Times corrections in Chromium: from the key press until the page shows the saved lesson and every new answer.

DATA is a folder of class folders. The list is filled by repeating its last 16 photos, each copy as a photo of its own.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.harness import print_header, print_row
from benchmarks.page import serving
from fewleaf import load_collection
from fewleaf.cache import key_of
from fewleaf.diagnosis.taught import TaughtClassifier
from fewleaf.model.opening import open_model
from fewleaf.web.intake import Upload, take_in
from fewleaf.web.workspace import Workspace, model_key

DISTINCT, CORRECTIONS = 16, 10
WATCH = """at => {
    const since = (event) => performance.now() - event.timeStamp;
    window.drawn = new Promise((resolve) => {
        const tile = document.querySelectorAll("#results .tile")[at];
        addEventListener("keydown", (key) => {
            const done = () => requestAnimationFrame(() => setTimeout(() => resolve(since(key))));
            new MutationObserver(() => tile.dataset.kind === "taught" && done()).observe(tile, { attributes: true });
        }, { once: true });
    });
}"""


def fill(path: Path, data: Path, examples: int, results: int) -> None:
    photos = sorted(load_collection(data, class_level="last").photos, key=lambda photo: photo.digest)  # a shuffle
    taught, classifier = photos[:-DISTINCT][:examples], TaughtClassifier(open_model("builtin"))
    assert len(taught) == examples, f"{data} has too few photos"
    classifier.teach([photo.path for photo in taught], [photo.labels[0] for photo in taught])
    classifier.save(path)
    arrivals = take_in([Upload("", photo.path.read_bytes()) for photo in photos[-DISTINCT:]], classifier.encoder)
    model = model_key(classifier.encoder)
    with Workspace(path) as workspace, workspace.store.database:
        for number in range(results):
            arrival = arrivals[number % DISTINCT]
            photo = arrival.photo._replace(example=arrival.photo.example._replace(digest=key_of(number).hex()))
            workspace.store.keep(photo, model)
            workspace.store.add_result(arrival._replace(name=f"{number}.jpg", photo=photo))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--examples", type=int, nargs="+", default=[25, 250, 1000])
    parser.add_argument("--results", type=int, default=2000)
    options = parser.parse_args()
    print_header("examples", "results", "opening the page, s", "median correction, s", "slowest correction, s")
    for examples in options.examples:
        with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
            fill(path := Path(scratch, "classifier.fewleaf"), options.data, examples, options.results)
            page, seconds = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
            with serving(path) as address:
                began = time.perf_counter()
                page.goto(address)
                page.locator("#results .open:visible").first.focus()
                opening = time.perf_counter() - began
                for at in range(CORRECTIONS):
                    page.evaluate(WATCH, at)
                    page.keyboard.press("1")
                    seconds.append(page.evaluate("drawn") / 1000)
        times = opening, statistics.median(seconds), max(seconds)
        print_row(examples, f"{options.results:,}", *(f"{each:.2f}" for each in times))


if __name__ == "__main__":
    main()
