import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import precision_recall_fscore_support

from fewleaf import FewleafError, audit, evaluate, meta_train
from fewleaf.evaluation.labelled import choose_thresholds
from fewleaf.evaluation.metrics import class_scores, confusion_matrix, one_against_rest
from tests.support import QUICK, REAL, TINY_VIT, needs_real_photos, noise_photo

FEW = {"shots": [1, 3], "queries": 4, "episodes": 20}


def test_json_and_intervals(meta_run, target, cli):
    heads = ["relation", "prototype", "cosine", "ridge"]
    options = ["--shots", 1, 3, "--queries", 4, "--episodes", 20, "--head", *heads, "--json", "out.json"]
    printed = cli("eval", "--model", meta_run.folder, "--data", target, *options).out
    written = json.loads(Path("out.json").read_text())
    assert (written["mode"], written["photos_used"]) == ("fast", meta_run.record["photos_used"])
    assert "fast mode" in printed
    assert [(r["data"], r["ways"], r["shots"], r["head"]) for r in written["results"]] == [
        ("target", 3, shots, head) for shots in (1, 3) for head in heads
    ]
    for result in written["results"]:
        each = result["episode_accuracies"]
        assert result["accuracy"] == pytest.approx(np.mean(each)) == np.trace(result["confusion"]) / (20 * 12)
        assert result["ci95"] == pytest.approx(1.96 * np.std(each, ddof=1) / 20**0.5)
    alone = evaluate(meta_run, target, heads="ridge", **FEW | {"shots": 3})
    assert alone.results[0].episode_accuracies == written["results"][-1]["episode_accuracies"]


def test_eval_takes_the_newest_real_run(source, target, cli, empty_cache):
    meta_train(target, **QUICK)  # drawn, as the demo's is
    assert "--model builtin" in cli("eval", "--data", target, status=1).err
    for name in ("older", "newer"):
        meta_train(source, out=name, **QUICK)
    assert evaluate(data=target, **FEW).about["model"].endswith("newer")


def test_photos_that_were_trained_on_are_not_scored(meta_run, source):
    mixed = shutil.copytree(source, Path("mixed"))
    for at in range(32):
        noise_photo(sorted(mixed.iterdir())[at % 4] / f"new{at}.jpg", at)
    found = evaluate(meta_run, mixed, **FEW)
    scored = {photo.digest for photo in found.sets["mixed"].photos}
    assert not scored & set(meta_run.record["seen"])
    assert found.about["sets"]["mixed"]["seen_in_training"] == 56 + 32 - len(scored) <= 56


def test_a_plain_backbone_has_no_relation_head(target):
    assert evaluate(TINY_VIT, target, **FEW).about["mode"] is None
    with pytest.raises(FewleafError, match="must be trained"):
        evaluate(TINY_VIT, target, heads="relation", **FEW)


def test_a_background_that_gives_the_class_away_is_found():
    for at in range(24):
        path = noise_photo(Path("set", "ab"[at % 2], f"{at}.jpg"), at)
        framed = Image.new("RGB", (80, 80), ["black", "white"][at % 2])
        framed.paste(Image.open(path), (16, 20))
        framed.save(path)
    assert evaluate(TINY_VIT, "set", **FEW).results[0].background_accuracy == 1
    assert audit("set", model=None).background == {"accuracy": 1, "chance": 0.5, "gives_class_away": True}


def test_class_scores_match_scikit_learn():
    truth, predicted = np.random.default_rng(0).integers(0, 3, (2, 50))
    rows = class_scores(one_against_rest(confusion_matrix(truth, predicted, 3)), "abc")
    ours = [[row[key] for row in rows] for key in ("precision", "recall", "f1", "photos")]
    assert np.allclose(ours, precision_recall_fscore_support(truth, predicted))
    assert rows[0]["specificity"] == pytest.approx(np.mean(predicted[truth != 0] != 0))


def test_thresholds():
    truth, scores = np.array([[1, 0], [0, 1]], bool), np.array([[0.22, 0.58], [0.1, 0.9]])
    assert choose_thresholds(truth, scores, shared=False) == (0.2, 0.6)
    assert choose_thresholds(truth, scores, shared=True) == (0.6, 0.6)


@needs_real_photos
def test_the_audit_finds_plantdocs_identical_files():
    found = audit(REAL / "plantdoc", model=None)
    assert len(found.identical) == 17
    assert sum(len({path.parts[-3] for path in group}) == 2 for group in found.identical) == 12
