import csv
import io
import json
import re
import shutil
from base64 import b64decode
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from fewleaf import open_predictor, train
from fewleaf.data.drawn import draw_leaf
from fewleaf.data.framing import read_square
from fewleaf.diagnosis.heat_map import heat_map
from tests.support import TINY_VIT


def rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


def test_fit_add_and_never_overwrite(target, source, cli):
    shutil.copytree(source / "mildew", "more/mildew")
    fit = ("fit", "--out", "c.fewleaf", "--data")
    assert "leave one out accuracy" in cli(*fit, target, "--model", TINY_VIT).out
    assert "--add" in cli(*fit, target, status=1).err
    assert "38 photos of 4 classes" in cli(*fit, "more", "--add").out
    assert "also an input" in cli("predict", "c.fewleaf", "more", "--csv", "c.fewleaf", status=1).err


def test_predict_writes_a_row_for_every_photo(saved, queries, cli):
    Path("card/plot 2").mkdir(parents=True)
    for name, path in zip(("card/a.jpg", "card/plot 2/लीफ.jpg", "=cmd.jpg"), queries[0][::3], strict=True):
        shutil.copy(path, name)
    Path("card/broken.jpg").write_text("text")
    printed = cli("predict", saved, "card", "=cmd.jpg", "card/a.jpg", "--csv", "o.csv", "--json", "o.json", status=1)
    table = rows("o.csv")
    assert list(table[0])[:3] == ["path", "label", "confidence"]
    assert [(row["path"], row["label"]) for row in table] == [
        ("card/a.jpg", "blight"),
        ("card/broken.jpg", ""),
        ("card/plot 2/लीफ.jpg", "healthy"),
        ("./=cmd.jpg", "rust"),
    ]
    assert (table[1]["confidence"], table[1]["error"][:10]) == ("", "not a JPEG")
    assert "broken.jpg" in printed.err
    folders = json.loads(Path("o.json").read_text())["folders"]
    assert folders[0] == {"folder": "card", "photos": 2, "unreadable": 1, "counts": {"blight": 1}}


def test_names_stay_text_in_spreadsheets_and_pages(target, cli):
    shutil.copytree(target / "rust", "set/=1+1")
    shutil.copytree(target / "healthy", "set/<script>$x")
    cli("fit", "--data", "set", "--out", "c", "--model", TINY_VIT)
    cli("predict", "c", "set/=1+1/000.jpg", "--csv", "o.csv", "--explain", "page")
    assert rows("o.csv")[0]["label"] == "'=1+1"
    page = Path("page/index.html").read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;$x" in page
    assert page.count("<img") == 6


def test_test_leaves_out_what_was_taught_and_counts_unknown(saved, target, cli):
    data = shutil.copytree(target, Path("data"))
    Image.open(data / "rust/000.jpg").resize((200, 200)).save(data / "rust/000.jpg")
    Image.new("RGB", (50, 50), "blue").save(data / "rust/sky.jpg")
    assert "sensitivity" in cli("test", saved, "--data", data, "--json", "t.json").out
    summary = json.loads(Path("t.json").read_text())
    confusion, rust = np.array(summary["confusion"]), summary["classes"][2]
    assert (summary["photos"], summary["seen_in_training"], confusion.sum(1).tolist()) == (10, 15, [3, 3, 4])
    assert summary["unknown"] == confusion[:, 3].sum() >= confusion[2, 3] >= 1
    assert summary["accuracy"] == confusion.trace() / 10 >= 0.8
    assert (rust["recall"], rust["specificity"]) == (confusion[2, 2] / 4, 1)


@pytest.mark.parametrize(("symptom", "seed"), [("blight", 7), ("blight", 1), ("rust", 0), ("rust", 2)])
def test_the_heat_falls_on_lesions(fitted, symptom, seed):
    picture, mask = draw_leaf("oval", symptom, np.random.default_rng(seed))
    heat = heat_map(fitted.classifier_, read_square(picture, 224))
    lesion = np.asarray(Image.fromarray(mask).resize((224, 224), Image.Resampling.NEAREST)) == 2
    assert heat[lesion].mean() > 2 * heat[~lesion].mean()


def test_explain_keeps_a_photos_shape_and_says_why_it_is_unknown(saved, cli):
    Image.new("RGB", (600, 300), "blue").save("sky.jpg")
    cli("predict", saved, "sky.jpg", "--explain", "page")
    page = Path("page/index.html").read_text()
    _, photo, heated, *_ = (Image.open(io.BytesIO(b64decode(each))) for each in re.findall('base64,([^"]*)', page))
    assert photo.size == heated.size == (320, 160)
    assert "The key" in page
    assert "%" not in re.search("<p>Unknown, because it is less like any example.*", page)[0]


def run_onnx(path, photos, size):
    session = onnxruntime.InferenceSession(path)
    return session.run(["label", "probabilities"], {"photos": np.stack([read_square(each, size) for each in photos])})


@pytest.mark.parametrize("options", [[], ["--int8"]])
def test_the_export_agrees_with_predict(saved, fitted, queries, cli, options):
    cli("export", saved, "--out", "m.onnx", *options)
    photos = [*queries[0], Image.new("RGB", (50, 50), "grey")]
    labels, probabilities = run_onnx("m.onnx", photos, 224)
    assert labels.tolist() == [each.label for each in fitted.diagnose(photos)]
    assert labels[-1] == "unknown"
    assert run_onnx("m.onnx", photos[:1], 224)[1] == pytest.approx(probabilities[:1], abs=1e-4)
    assert b"site-packages" not in Path("m.onnx").read_bytes()
    assert Path("m.onnx").stat().st_size < (30e6 if options else 80e6)


@pytest.mark.parametrize(("recipe", "backbone"), [("lenet", "lenet"), ("cvit", "cvit"), ("qst", "lenet")])
def test_a_supervised_run_exports(source, queries, cli, fp32, recipe, backbone):
    run = train(source, recipe, backbone=backbone, size=64, epochs=1)
    cli("export", run.folder, "--out", "m.onnx")
    expected = [list(each.probabilities.values()) for each in open_predictor(run).diagnose(queries[0])]
    assert run_onnx("m.onnx", queries[0], 64)[1] == pytest.approx(np.array(expected), abs=2e-3)
