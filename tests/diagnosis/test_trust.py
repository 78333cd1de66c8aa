import json
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from fewleaf import FewleafError, FewShotClassifier, assess, fit_classifier, load_collection, open_predictor, validate
from fewleaf.diagnosis.examples import Example
from fewleaf.diagnosis.expectation import expect
from fewleaf.diagnosis.sittings import find_sittings, same_leaf
from tests.support import REAL, TINY_VIT, needs_real_photos

APART = np.full((15, 15), -2.0)


def examples(name, seconds=None):
    """Five in each of three classes. `name` and `seconds` take the class and the photo's place in it."""
    taken = lambda *at: (datetime(2026, 6, 1) + timedelta(seconds=seconds(*at))).isoformat() if seconds else ""  # noqa: E731
    return [Example(c, name(c, n), "", "", "", "", taken(c, n)) for c in range(3) for n in range(5)]


@pytest.mark.parametrize(
    ("name", "seconds", "one_sitting"),
    [
        (lambda c, n: f"IMG_{1000 * c + n + 50:04}.JPG", None, True),
        (lambda c, n: f"IMG_{1000 * c + 90 * n:04}.JPG", None, False),
        (lambda c, n: f"day {n}/IMG_{100 * c + n + 50}.JPG", None, False),
        (lambda c, n: f"{c}/rust ({n + 1}).jpg", None, False),
        (lambda c, n: f"{c}/{5 * c + n:03}.jpg", None, False),
        (lambda c, n: f"PXL_2026060{c + 1}_10{n:02}30123.jpg", None, True),
        (lambda c, n: f"WhatsApp Image 2026-06-0{n + 1} at 10.15.3{c}.jpeg", None, False),
        (lambda c, n: f"{n + 1}.jpg", lambda c, n: 9000 * c + 40 * n, True),
        (lambda c, n: f"IMG_{100 * c + n + 50}.JPG", lambda c, n: 86400 * n, False),
    ],
)
def test_times_and_names_tell_a_sitting(name, seconds, one_sitting):
    assert find_sittings(examples(name, seconds), APART, lambda: APART).most == one_sitting


def test_likeness_tells_a_sitting_unless_the_times_deny_it():
    alike = APART - 0.6 * np.kron(np.eye(3), np.ones((5, 5)))
    assert find_sittings(examples(lambda c, n: "leaf"), alike, lambda: alike).most
    assert not find_sittings(examples(lambda c, n: "leaf", lambda c, n: 86400 * n), alike, lambda: alike).most


def test_with_no_names_a_shared_scene_tells_a_sitting_and_a_shared_disease_does_not():
    scenes, nameless = APART - 0.25 * np.kron(np.eye(3), np.ones((5, 5))), examples(lambda c, n: "leaf")
    assert find_sittings(nameless, scenes, lambda: (scenes + APART) / 2).most
    assert not find_sittings(nameless, scenes, lambda: scenes).most


def test_shots_of_one_leaf_are_linked():
    names = ["IMG_4082.jpg", "IMG_4082_1.jpg", "IMG_4083.jpg", "IMG_4083.jpg", "IMG_5000.jpg"]
    shots, distances = examples(lambda c, n: f"rust_2026_{n + 1}.jpg" if c else names[n]), APART.copy()
    distances[[5, 9], [9, 5]] = -3.5
    assert {tuple(sorted(pair)) for pair in same_leaf(shots, distances).tolist()} == {(0, 1), (5, 9)}


@pytest.mark.parametrize(("mean", "photos", "widest"), [(0.7, 25, 0.25), (1.3, 25, 0.25), (-0.6, 500, 0.1)])
def test_the_range_holds_the_truth(mean, photos, widest):
    random, truth = np.random.default_rng(0), (np.random.default_rng(1).normal(mean, 1, 100_000) > 0).mean()
    margins = random.normal(mean, 1, (100, photos))
    low, high = np.transpose(
        [expect(each, np.full(photos, truth), np.arange(photos) % 5, photos)[1] for each in margins]
    )
    assert ((low <= truth) & (truth <= high)).mean() >= 0.9
    assert np.median(high - low) < widest


@pytest.mark.parametrize(("minutes", "told"), [(1, False), (600, True)])
def test_fit_reads_capture_times_and_keeps_no_position(support, cli, minutes, told):
    for at, (path, label) in enumerate(zip(*support, strict=True)):
        exif, taken = Image.Exif(), datetime(2026, 6, 1) + timedelta(minutes=minutes * at)
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"{taken:%Y:%m:%d %H:%M:%S}"
        exif.get_ifd(ExifTags.IFD.GPSInfo).update({1: "N", 2: (47.7654, 0.0, 0.0), 3: "E", 4: (8.0, 0.0, 0.0)})
        Path("set", label).mkdir(parents=True, exist_ok=True)
        Image.open(path).save(Path("set", label, path.name), exif=exif)
    printed = cli("fit", "--data", "set", "--out", "c", "--model", TINY_VIT, "--json", "t.json").out
    trust = json.loads(Path("t.json").read_text())
    if told:
        assert trust["expected_range"][0] < trust["expected_accuracy"] < trust["expected_range"][1]
        assert f"about {trust['expected_accuracy']:.0%}" in printed
    else:
        assert trust["expected_accuracy"] is trust["expected_range"] is None
        assert "within minutes" in printed
        assert "Photograph other plants" in printed
    assert assess(open_predictor("c")).advice == trust["advice"]
    assert b"47.765" not in Path("c").read_bytes()


def test_unknown_can_be_turned_off_and_on_again(saved, queries, cli):
    photos, before = [Image.new("RGB", (50, 50), "blue"), queries[0][0]], open_predictor(saved)
    cli("fit", "--add", saved, "--unknown", "off")
    loaded = FewShotClassifier.load(saved)
    assert "unknown" not in [each.label for each in loaded.diagnose(photos)]
    assert [each.label for each in loaded.set_params(unknown="loose").diagnose(photos)] == ["unknown", queries[1][0]]
    assert loaded.set_params(unknown="normal").diagnose(photos) == list(before.diagnose(photos))
    assert "--data" in cli("fit", "--add", saved, status=1).err
    with pytest.raises(FewleafError, match="one of normal, loose, off"):
        loaded.set_params(unknown="never").diagnose(photos)


@needs_real_photos
def test_a_real_sitting_promises_nothing_and_refuses_few():
    classifier = fit_classifier(REAL / "sittings/groundnut", model="builtin-small")
    assert assess(classifier).expected_accuracy is None
    summary = validate(classifier, load_collection(REAL / "tuning/groundnut").subset(range(0, 350, 4))).summary
    assert summary["unknown"] <= 0.12 * summary["photos"]
