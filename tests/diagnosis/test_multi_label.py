import csv
import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from fewleaf import FewleafError, FewShotClassifier, fit_classifier, open_predictor
from fewleaf.data.drawn import draw_leaf
from fewleaf.data.framing import read_square
from tests.support import TINY_VIT

KINDS = ["healthy", "rust", "blight", "blight;rust"]


def table(name, labels, seed=0):
    """Each photo is two leaves side by side."""
    random, paths = np.random.default_rng(seed), [Path(f"{name}-{at}.jpg") for at in range(len(labels))]
    for path, label in zip(paths, labels, strict=True):
        halves = random.permutation((label.replace("[]", "healthy").split(";") * 2)[:2])
        Image.fromarray(np.hstack([draw_leaf("oval", each, random)[0] for each in halves])).save(path)
    Path(f"{name}.csv").write_text("image,labels\n" + "".join(map("{},{}\n".format, paths, labels)))
    return paths


def test_fit_predict_and_test(cli):
    table("taught", KINDS * 4)
    new = table("new", KINDS * 2, 1)
    assert "16 photos of 3 classes" in cli("fit", "--data", "taught.csv", "--out", "c", "--model", "builtin-small").out
    cli("predict", "c", *new, "--csv", "o.csv")
    rows = list(csv.DictReader(Path("o.csv").read_text().splitlines()))
    right = np.mean([row["label"].replace("'", "") == label for row, label in zip(rows, KINDS * 2, strict=True)])
    assert right >= 0.75
    assert any(float(row["p_rust"]) > 0.5 and float(row["p_blight"]) > 0.5 for row in rows)
    cli("test", "c", "--data", "new.csv", "--json", "t.json")
    assert json.loads(Path("t.json").read_text())["exact_match"] == right
    assert "--unlabelled" in cli("fit", "--add", "c", "--unlabelled", *new, status=1).err
    with pytest.raises(FewleafError, match="Use `diagnose`"):
        FewShotClassifier.load("c").predict(new)


def test_the_export_agrees(cli, fp32):
    photos = table("taught", ["rust", "blight", "blight;rust", "[]"] * 2)
    cli("fit", "--data", "taught.csv", "--out", "c", "--model", TINY_VIT, "--label-separator", ";")
    cli("export", "c", "--out", "c.onnx")
    classifier = open_predictor("c")
    pixels = np.stack([read_square(each, classifier.encoder.size) for each in photos])
    answers, chances = onnxruntime.InferenceSession("c.onnx").run(["answers", "probabilities"], {"photos": pixels})
    diagnoses = list(classifier.diagnose(photos))
    labels = [";".join(np.array(classifier.classes)[row]) or "unknown" for row in answers]
    assert labels == [each.label for each in diagnoses]
    assert {"blight;rust", "unknown"} < set(labels)
    assert chances == pytest.approx(np.array([list(each.probabilities.values()) for each in diagnoses]), abs=2e-3)


def test_a_single_label_classifier_can_be_taught_several(target):
    fit_classifier(target, model=TINY_VIT).save("c")
    table("more", ["blight;rust"] * 2)
    Path("more.csv").write_text(Path("more.csv").read_text().replace("rust", "Rust"))
    classifier = fit_classifier("more.csv", add_to="c")
    assert classifier.multi_label
    assert dict(zip(classifier.classes, classifier.support.counts().tolist(), strict=True)) == {
        "blight": 10,
        "healthy": 8,
        "rust": 10,
    }


def test_what_can_not_be_learned_is_named():
    photos = table("taught", ["rust", "blight;rust"] * 2)
    with pytest.raises(FewleafError, match="Every photo is labelled rust"):
        fit_classifier("taught.csv", model=TINY_VIT)
    with pytest.raises(FewleafError, match="one label a photo"):
        FewShotClassifier(TINY_VIT).fit(photos, [["rust"], ["blight", "rust"]] * 2)
