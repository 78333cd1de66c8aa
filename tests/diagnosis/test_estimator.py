import base64
import json
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from PIL import Image
from safetensors.torch import save_file
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from fewleaf import Diagnosis, FewleafError, FewShotClassifier, LeafEmbedder, load_collection
from tests.support import REAL, TINY_VIT, needs_real_photos

SMALL = "builtin-small"


def test_it_learns_and_answers_in_the_users_names(fitted, queries):
    assert fitted.classes_.tolist() == ["blight", "healthy", "rust"]
    assert fitted.score(*queries) == 1
    assert fitted.predict_proba(queries[0]).sum(1) == pytest.approx(1)


def test_paths_images_and_arrays_agree_in_any_batch(fitted, queries):
    paths = queries[0][:3]
    expected, images = fitted.predict_proba(paths), [Image.open(path) for path in paths]
    for photos in (images, np.stack(images), np.array(list(map(str, paths)))[:, None]):
        assert (fitted.predict_proba(photos) == expected).all()
    assert list(fitted.diagnose(paths[2:])[0].probabilities.values()) == pytest.approx(expected[2], abs=1e-6)


def test_scikit_learns_tools(support, queries):
    paths, labels = support
    numbers = [sorted(set(labels)).index(label) * 10 for label in labels]
    with pytest.raises(NotFittedError):
        clone(FewShotClassifier(SMALL)).predict(paths)
    assert cross_val_score(FewShotClassifier(SMALL), paths, numbers, cv=2).mean() > 0.8
    search = GridSearchCV(FewShotClassifier(SMALL), {"head": ["ridge", "cosine"]}, cv=2).fit(paths, numbers)
    assert set(search.predict(paths)) == {0, 10, 20}
    assert make_pipeline(LeafEmbedder(SMALL), LogisticRegression()).fit(*support).score(*queries) > 0.8


def test_adding_later_equals_teaching_at_once(fitted, support, queries):
    paths, labels = support
    grown = FewShotClassifier(SMALL).fit(paths[3:10], labels[3:10]).partial_fit(paths[10:], labels[10:])
    grown.partial_fit(paths[:5], labels[:5])
    assert (grown.predict_proba(queries[0]) == fitted.predict_proba(queries[0])).all()


def test_things_that_are_not_leaves_are_unknown(fitted, support, queries):
    things = [skimage.data.astronaut(), skimage.data.coffee(), skimage.data.rocket(), Image.new("L", (99, 99), 128)]
    one_shot = FewShotClassifier(SMALL).fit(support[0][::5], support[1][::5])
    for classifier in (fitted, one_shot):
        assert [each.label for each in classifier.diagnose(things)] == ["unknown"] * 4
        assert sum(each.label == "unknown" for each in classifier.diagnose(queries[0])) <= 1
    assert set(fitted.predict(things)) <= set(fitted.classes_)


def test_a_mislabelled_photo_and_a_thin_class_are_named(support, queries):
    paths, labels = support[0] + queries[0][:1], [*support[1], "rust"]
    trust = FewShotClassifier(SMALL).fit(paths, labels).trust()
    assert (trust.suspects[0]["photo"], trust.suspects[0]["looks_like"]) == (paths[-1].name, "blight")
    trust = FewShotClassifier(SMALL).fit(paths[:11], labels[:11]).trust()
    assert (trust.needs_photos, trust.classes[2]["leave_one_out_accuracy"]) == ("rust", None)


def test_a_group_is_left_out_whole(support):
    trust = FewShotClassifier(SMALL).fit(*support, groups=support[1]).trust()
    assert [row["leave_one_out_accuracy"] for row in trust.classes] == [None] * 3


@needs_real_photos
def test_a_big_class_does_not_swallow_a_small_one():
    beans = load_collection(REAL / "tuning" / "beans")
    paths, labels = np.array(beans.paths), beans.labels
    small, big = np.flatnonzero(labels == 1), np.flatnonzero(labels == 2)
    recalls = []
    for taught in (np.r_[big[:50], small[at : at + 2]] for at in range(0, 10, 2)):
        classifier = FewShotClassifier().fit(paths[taught], labels[taught])
        recalls.append([classifier.score(paths[each[50:]], labels[each[50:]]) for each in (small, big)])
    assert np.mean(recalls, 0).min() > 0.6  # plain ridge finds a fifth of the small class


def test_the_file_stands_alone_and_keeps_no_secrets(meta_run, support, queries, tmp_path):
    run, paths = shutil.copytree(meta_run.folder, tmp_path / "run"), []
    exif = Image.Exif()
    exif.get_ifd(0x8825)[27] = b"SECRET-PLACE"
    (tmp_path / "photos").mkdir()
    for at, path in enumerate(support[0]):
        paths.append(tmp_path / "photos" / f"{at}.jpg")
        Image.open(path).save(paths[-1], exif=exif, comment="SECRET-PLACE")
    classifier = FewShotClassifier(run).fit(paths, support[1])
    classifier.save("c.fewleaf")
    shutil.rmtree(run)
    shutil.rmtree(tmp_path / "photos")
    loaded = FewShotClassifier.load("c.fewleaf")
    assert loaded.diagnose(queries[0]) == classifier.diagnose(queries[0])
    assert clone(loaded).fit(*support).classes_.tolist() == classifier.classes_.tolist()
    assert str(tmp_path.parent).encode() not in Path("c.fewleaf").read_bytes()
    assert not any(b"SECRET" in base64.b64decode(each.thumbnail) for each in loaded.classifier_.examples)


@pytest.mark.parametrize("precision", ["bf16", "fp32"])
def test_precisions_agree(saved, queries, monkeypatch, precision):
    chances = []
    for each in (precision, "fp32" if precision == "bf16" else ""):
        monkeypatch.setenv("FEWLEAF_PRECISION", each)
        chances.append(FewShotClassifier.load(saved).predict_proba(queries[0]))
    assert 0 < np.abs(chances[0] - chances[1]).max() < 0.05


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-9], lambda b: b[:-1] + b"?", lambda b: b.replace(b"rust", b"dust"), lambda b: b""]
)
def test_a_damaged_file_is_refused(saved, damage):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(FewleafError, match="damaged"):
        FewShotClassifier.load(saved)


def test_a_newer_file_is_refused():
    save_file({}, "new", {"fewleaf": json.dumps({"format": "fewleaf-classifier", "format_version": 99})})
    with pytest.raises(FewleafError, match="Upgrade fewleaf"):
        FewShotClassifier.load("new")


def test_bad_input(support):
    paths, labels = support
    classifier = FewShotClassifier(TINY_VIT)
    for photos, names, message in (
        (paths[:2], ["rust", " Unknown"], "can't be named"),
        (paths[:2], ["rust", "rust"], "at least 2 classes"),
        ([paths[0], "gone.jpg"], ["rust", "scab"], "No usable photo of scab.*gone.jpg"),
        (paths[0], ["rust"], r"Write \[photo\]"),
    ):
        with pytest.raises(FewleafError, match=message):
            classifier.fit(photos, names)
    with pytest.warns(UserWarning, match="another label"):
        classifier.fit([*paths, paths[0], paths[1]], [*labels, "rust", labels[1]])
    assert len(classifier.classifier_.examples) == len(paths) - 1


def test_fitted_estimators_pickle_without_their_pretrained_weights(fitted, queries):
    for estimator, method in ((fitted, "predict_proba"), (LeafEmbedder(SMALL).fit(), "transform")):
        expected, pickled = getattr(estimator, method)(queries[0]), pickle.dumps(estimator)
        assert len(pickled) < 2e6
        assert (getattr(pickle.loads(pickled), method)(queries[0]) == expected).all()


@pytest.mark.parametrize("estimator", [FewShotClassifier(TINY_VIT), LeafEmbedder(TINY_VIT)])
@pytest.mark.parametrize(
    "check",  # those that make no table of numbers
    [
        estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_estimator_repr,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_mixin_order,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_set_params,
        estimator_checks.check_valid_tag_types,
    ],
)
def test_scikit_learns_own_checks(estimator, check):
    check(type(estimator).__name__, estimator)


def test_partial_fit_keeps_a_column_for_every_promised_class(support):
    (paths, labels), classes = support, ["blight", "healthy", "rust"]
    classifier = FewShotClassifier(TINY_VIT).partial_fit(paths[10:], labels[10:], classes=classes)
    chances = classifier.partial_fit(paths[:5], labels[:5]).predict_proba(paths[:2])
    assert classifier.classes_.tolist() == classes
    assert (chances[:, 1] == 0).all()
    assert chances.sum(1) == pytest.approx(1)
    with pytest.raises(FewleafError, match="not in `classes`: rust"):
        classifier.partial_fit(paths, labels, classes=classes[:2])


def test_the_embedder_names_its_columns(support):
    table = LeafEmbedder(TINY_VIT).set_output(transform="pandas").fit_transform(support[0])
    assert (table.shape, table.columns[1]) == ((15, 64), "leafembedder1")


@pytest.mark.parametrize("blank", ["", " ", None, float("nan")])
def test_a_missing_label_is_named(support, blank):
    with pytest.raises(FewleafError, match="`y` has no label at position 1"):
        FewShotClassifier(TINY_VIT).fit(support[0][:3], ["a", blank, "b"])


def test_bytes_and_open_files_are_photos(fitted, queries):
    path = queries[0][0]
    with path.open("rb") as file:
        by_path, *others = fitted.diagnose([path, path.read_bytes(), file, file])
        assert len(set(map(tuple, fitted.predict_proba([file] * 20)))) == 1
    assert isinstance(by_path, Diagnosis)
    assert by_path.path == path
    assert others == [replace(by_path, path=None)] * 3


def test_a_photo_is_in_one_class_however_it_was_given(support):
    paths, labels = support
    classifier = FewShotClassifier(TINY_VIT).fit(paths, labels)
    classifier.partial_fit([paths[0].read_bytes(), np.asarray(Image.open(paths[1]).resize((224, 224)))], ["rust"] * 2)
    assert [row["photos"] for row in classifier.trust().classes] == [3, 5, 7]
