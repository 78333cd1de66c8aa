"""`export --web`, and its site in headless Chromium, served from a subfolder with no special headers."""

import base64
import csv
import io
import json
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image
from playwright.sync_api import Error, expect, sync_playwright

from fewleaf import FewleafError, FewShotClassifier
from fewleaf.backbones import EncoderSpec
from fewleaf.data import transfer
from fewleaf.data.framing import read_square
from fewleaf.diagnosis.site import runtime
from fewleaf.diagnosis.site.export import export_web
from fewleaf.diagnosis.taught import TaughtClassifier
from fewleaf.model.classifier import Classifier
from fewleaf.model.encoder import Encoder
from fewleaf.model.supervised import Labels, SupervisedClassifier
from fewleaf.outputs import SITE_FILES
from fewleaf.report.rows import DIAGNOSIS_COLUMNS, cell

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
ODD_NAME = '=<b>rouille, "é"</b>'
READY = "Ready. Works with no network."
READ_SQUARE = """async ([photo, size, crop, scaledDecode]) => {
    const { openPhoto, readSquare } = await import("./pixels.js");
    return [...await readSquare(await openPhoto(new Blob([Uint8Array.fromBase64(photo)])), size, crop, scaledDecode)];
}"""


class Host(SimpleHTTPRequestHandler):
    """It knows no type for WebAssembly, and lets browsers keep everything for a day."""

    extensions_map = {".wasm": "application/octet-stream"}  # noqa: RUF012

    def end_headers(self):
        self.send_header("Cache-Control", "max-age=86400")
        super().end_headers()

    def log_request(self, *_):
        self.server.requests.append(f"{self.command} {self.path.partition('?')[0]}")


def supervised(crop):
    labels = Labels(["miner", "rust", "spot"], multi_label=True, thresholds=[0.0, 1.0, 0.0])
    return SupervisedClassifier(Encoder(EncoderSpec("lenet", None, 64, crop=crop)), "linear", labels)


@pytest.fixture(scope="module")
def taught(support):
    photos, labels = support
    return FewShotClassifier("builtin-small").fit(photos, [ODD_NAME if each == "rust" else each for each in labels])


@pytest.fixture(scope="module")
def exported(taught, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    assert 30e6 < export_web(taught, folder) < 35e6
    return folder


@pytest.fixture
def site(exported):
    return shutil.copytree(exported, Path("www/crops/leaves"))


@pytest.fixture
def host():
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Host, directory=Path("www").absolute())) as server:
        server.requests, server.address = [], f"http://127.0.0.1:{server.server_port}/crops/leaves/"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        expect.set_options(timeout=60_000)
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(viewport={"width": 360, "height": 740}), []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.context.close()
    assert not errors


def diagnose(page, *photos):
    expect(page.locator("#pick")).to_be_enabled()
    count = page.locator("#list li").count() + len(photos)
    page.locator("#pick").set_input_files(photos)
    expect(page.locator("#list li:not(.waiting)")).to_have_count(count)
    expect(page.locator("[data-saving]")).to_have_count(0)
    return saved_rows(page)


def saved_rows(page):
    with page.expect_download() as saved:
        page.get_by_role("button", name="Save CSV").click()
    return list(csv.DictReader(io.StringIO(saved.value.path().read_text("utf-8-sig"))))


def turned(image, orientation, kind="JPEG"):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = orientation
    image.save(file := io.BytesIO(), kind, exif=exif, quality=95)
    return file.getvalue()


def test_after_one_visit_it_answers_as_predict_does_with_no_network(host, site, page, taught, queries):
    page.goto(host.address)
    expect(page.get_by_role("status")).to_have_text(READY)
    assert {each.removeprefix("GET /crops/leaves/") for each in host.requests} <= {"", *SITE_FILES}
    host.shutdown()
    host.server_close()
    page.context.set_offline(True)
    page.goto(f"{host.address}index.html?from=message")
    expect(page.get_by_role("status")).to_have_text(READY)

    whole = turned(Image.open(queries[0][-1]).rotate(90), 6)
    odd = {"=1+1;@x.jpg": whole, "cut.jpg": whole[: len(whole) // 2], "empty.jpg": b"", "text.jpg": b"text"}
    for name, content in odd.items():
        Path(name).write_bytes(content)
    Image.new("RGB", (50, 50), "grey").save("grey.png")
    photos = [*queries[0][::3], Path("grey.png"), *map(Path, odd)]
    page.get_by_label("Note").fill("+plot 7")
    rows, expected = diagnose(page, *photos), taught.diagnose(photos)
    assert list(rows[0]) == [*DIAGNOSIS_COLUMNS, "time", "note", "classifier"]
    assert [row["path"] for row in rows] == [cell(Path(photo.name)) for photo in photos]
    assert [row["label"] for row in rows] == [cell(each.label or "") for each in expected]
    assert [row["label"] for row in rows[3:5]] == ["unknown", f"'{ODD_NAME}"]
    assert [float(row["confidence"]) for row in rows[:5]] == pytest.approx(
        [d.confidence for d in expected[:5]], abs=0.1
    )
    assert [row["error"][:21] for row in rows[5:]] == [
        "the file is cut short",
        "the file is empty",
        "not a photo that this",
    ]
    assert {row["note"] for row in rows} == {"'+plot 7"}
    expect(page.get_by_role("heading", name="Can't be read")).to_have_count(3)
    expect(page.get_by_role("heading", name=ODD_NAME)).to_have_count(2)
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    page.get_by_label("Remove text.jpg").dblclick()
    page.get_by_role("button", name="Undo").click()
    leave = "button => (button.click(), dispatchEvent(new Event('beforeunload', { cancelable: true })))"
    assert not page.get_by_label("Remove grey.png").evaluate(leave), "leaving before a change is stored must be held up"
    expect(page.locator("[data-saving]")).to_have_count(0)
    page.reload()
    assert saved_rows(page) == rows[:3] + rows[4:]
    expect(page.get_by_label("Note")).to_have_value("+plot 7")
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Clear").click()
    expect(page.get_by_text("It knows:")).to_be_visible()


def test_photos_are_framed_as_in_python(host, page):
    shutil.copytree(Path(runtime.__file__).with_name("static"), "www/crops/leaves")
    page.goto(f"{host.address}manifest.json")
    random = np.random.default_rng(0)

    def speckled(width, height, mode="RGB"):
        coarse = Image.fromarray(random.integers(0, 256, (24, 24, len(mode)), np.uint8))
        grain = Image.effect_noise((width, height), 90).convert(mode)  # which careless scaling would alias
        return Image.blend(coarse.resize((width, height), Image.Resampling.BILINEAR), grain, 0.4)

    small = speckled(120, 90)
    rounding = 0.3  # Pillow's newer releases resample a tall photo's columns first
    cases = [(turned(small, orientation), "none", rounding * (orientation > 4)) for orientation in range(1, 9)]
    cases += [(turned(small, 6), "centre", rounding), (turned(speckled(30, 20), 1), "none", 0)]
    cases += [(turned(speckled(2400, 1800), 6), crop, 1) for crop in ("none", "centre")]
    cases += [(turned(speckled(701, 467, "RGBA"), 1, "PNG"), "none", 1), (turned(small, 3, "PNG"), "none", 0)]
    cases += [(turned(small, 1, "WEBP"), "none", 0)]
    for at, (photo, crop, tolerance) in enumerate(cases):
        found = page.evaluate(READ_SQUARE, [base64.b64encode(photo).decode(), 64, crop])
        assert np.abs(found - read_square(photo, 64, crop).ravel()).mean() <= tolerance + 0.01, at
    for width, height, orientation in ((2400, 1800, 3), (403, 301, 1), (1200, 1600, 6), (200, 150, 1)):
        photo = turned(speckled(width, height), orientation)
        found = page.evaluate(READ_SQUARE, [base64.b64encode(photo).decode(), 64, "none", True])
        assert np.abs(found - read_square(photo, 64).ravel()).mean() <= 0.01, width
    refused = {
        "WebP turned": turned(small, 6, "WEBP"),
        "can't read HEIC": b"\0\0\0\x18ftypheic",
        "not a photo": turned(small, 1, "PNG")[:9000],
    }
    for cause, photo in refused.items():
        with pytest.raises(Error, match=cause):
            page.evaluate(READ_SQUARE, [base64.b64encode(photo).decode(), 64, "none"])


def test_it_follows_a_new_export_and_keeps_its_list(host, site, page, queries):
    page.goto(host.address)
    (first,) = diagnose(page, queries[0][0])
    classifier = supervised("centre")
    export_web(classifier, site)
    whole = (site / "model.onnx").read_bytes()
    (site / "model.onnx").write_bytes(whole[:-1] + b"?")
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("still being uploaded). The earlier one is in use.")
    assert diagnose(page, queries[0][0])[1]["label"] == first["label"]

    (site / "model.onnx").write_bytes(whole)
    host.requests.clear()
    page.evaluate("dispatchEvent(new Event('online'))")
    expect(page.get_by_text("by an earlier classifier")).to_have_count(2)
    assert not [each for each in host.requests if "onnxruntime" in each]
    rows, (expected,) = diagnose(page, queries[0][0]), classifier.diagnose(queries[0][:1])
    assert (rows[0]["label"], rows[2]["label"], expected.label) == (first["label"], "miner;spot", "miner;spot")
    assert float(rows[2]["p_rust"]) == pytest.approx(expected.probabilities["rust"], abs=2e-3)
    expect(page.locator("#list h3").first).to_have_text("miner + spot")
    kept = "async () => (await (await caches.open((await caches.keys())[0])).keys()).map((each) => each.url)"
    assert sum("model.onnx" in url for url in page.evaluate(kept)) == 1


def test_it_says_what_it_cannot_keep(host, site, page, queries):
    page.add_init_script("Cache.prototype.put = async () => { throw new Error('full'); }")
    page.goto(host.address)
    expect(page.get_by_role("alert")).to_contain_text("won't open without a network")
    page.evaluate("() => { Worker.prototype.postMessage = () => {}; }")  # a photo that is never answered
    page.locator("#take").set_input_files(queries[0][0])
    assert saved_rows(page)[0]["error"] == "not diagnosed yet"
    expect(page.locator("[data-saving]")).to_have_count(0)
    page.reload()
    expect(page.get_by_role("heading", name="Not diagnosed")).to_be_visible()
    page.evaluate("() => { IDBObjectStore.prototype.put = () => { throw new Error('full'); }; }")
    assert diagnose(page, queries[0][0])[1]["label"]
    expect(page.get_by_role("alert")).to_contain_text("can't keep the list")


def test_it_says_why_it_cannot_start(host, site, page):
    page.goto((site / "index.html").absolute().as_uri())
    expect(page.get_by_text("not as a file")).to_be_visible()
    (site / "check.jpg").write_bytes(turned(Image.open(site / "check.jpg"), 1))  # as if EXIF were ignored
    (site / "model.onnx").rename("aside")
    page.goto(host.address)
    expect(page.get_by_role("alert")).to_contain_text("model.onnx gave HTTP 404")
    Path("aside").rename(site / "model.onnx")
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("reads photos wrongly")
    expect(page.locator("#pick")).to_be_disabled()


def test_the_site_holds_its_licences_and_no_example(site, taught):
    assert sorted(path.name for path in site.iterdir()) == sorted(SITE_FILES)
    assert all(words in (site / "NOTICE.txt").read_text("utf-8") for words in ("Microsoft", "MIT License", "timm/vit"))
    everything, example = b"".join(path.read_bytes() for path in site.iterdir()), taught.classifier_.examples[0]
    traces = example.thumbnail.encode(), base64.b64decode(example.thumbnail), example.digest.encode(), b"site-packages"
    assert not any(trace in everything for trace in traces)


def test_only_our_own_site_is_replaced(site, support, cli):
    tiny = TaughtClassifier(Classifier(Encoder(EncoderSpec("lenet", None, 64)), "ridge"))
    tiny.teach(*support)
    tiny.save("tiny.fewleaf")
    for folder, name in ((Path("www"), "index.html"), (Path("www/crops"), "site.json"), (site, "style.css")):
        (folder / name).write_text("mine")
        assert f"{name} exists" in cli("export", "tiny.fewleaf", "--web", folder, status=1).err
        with pytest.raises(FewleafError, match="overwrite=True"):
            export_web("tiny.fewleaf", folder)
        assert (folder / name).read_text() == "mine"
    (site / "CNAME").write_text("mine")
    assert "MB" in cli("export", "tiny.fewleaf", "--web", site, "--overwrite").out
    assert json.loads((site / "site.json").read_bytes())["classes"] == ["blight", "healthy", "rust"]
    assert (site / "CNAME").read_text() == "mine"


def test_a_crop_that_the_page_cannot_do_is_refused():
    with pytest.raises(FewleafError, match="crop='leaf', which the page can't do"):
        export_web(supervised("leaf"), "site")
    assert not Path("site").exists()


def test_with_no_network_it_says_which_file_to_put_where(empty_cache, monkeypatch):
    def no_network(*_, **__):
        raise transfer.URLError("unreachable")

    monkeypatch.setattr(transfer, "urlopen", no_network)
    monkeypatch.setattr(transfer, "PAUSES", ())
    place = empty_cache / "runtimes" / runtime.PACKAGE.name
    with pytest.raises(FewleafError, match="no connection") as error:
        export_web(supervised("none"), "site")
    assert runtime.PACKAGE.url in str(error.value) and str(place) in str(error.value)
    place.write_text("a sign-in page")
    with pytest.raises(FewleafError, match="does not match its checksum"):
        export_web(supervised("none"), "site")
    assert not Path("site").exists()
