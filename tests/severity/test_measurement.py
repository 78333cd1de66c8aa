import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fewleaf import FewleafError, SeverityEstimator
from fewleaf.data.drawn import draw_leaf
from fewleaf.data.walk import find_photos
from fewleaf.severity.edges import redraw_edges
from fewleaf.severity.measurement import Measurement


def leaf(seed):
    return draw_leaf("oval", "blight", np.random.default_rng(seed))


def rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


@pytest.fixture(scope="module")
def masked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("masked")
    for seed in range(3):
        for part, image in zip(("images", "masks"), leaf(seed), strict=True):
            (folder / part).mkdir(exist_ok=True)
            Image.fromarray(np.asarray(image)).save(folder / part / f"{seed}.png")
    return folder


def test_leaves_lesions_and_areas():
    mask = np.zeros((200, 200), np.uint8)
    mask[14:54, 10:60] = mask[10:50, 100:200] = mask[100:150, 50:90] = mask[190:193, :3] = 1
    mask[20:30, 20:30] = mask[20:30, 40:50] = mask[30:40, 50:60] = mask[110, 60] = 2
    found = Measurement.of(mask, photo_cm2=400, least_lesion=0.002)
    expected = [(0.15, 2, 20, 3), (0, 0, 40, 0), (0.0005, 0, 20, 0.01)]
    assert np.allclose([(each.severity, each.lesions, *each[-2:]) for each in found.leaves], expected)
    assert (found.severity, found.leaf_cm2, found.symptom_cm2) == pytest.approx((301 / 8000, 80, 3.01))
    assert (found.leaves[1].leaf_x, found.leaves[1].leaf_y) == (0.75, 0.15)
    assert not found.mask[190:].any()


@pytest.mark.parametrize(("contrast", "first_guess"), [(3.0, np.s_[18:42]), (0.3, np.s_[22:38])])
def test_a_lesion_ends_halfway_whatever_its_contrast(contrast, first_guess):
    truth, guess = np.ones((2, 60, 60), np.uint8)
    truth[20:40, 20:40] = guess[first_guess, first_guess] = 2
    colours = np.repeat(contrast * (truth == 2)[None], 3, 0)
    assert np.array_equal(redraw_edges(guess, colours), truth)
    assert (redraw_edges(np.full_like(guess, 2), colours) == 2).all()  # with no healthy leaf to compare


def test_small_leaves_are_measured_as_closely_as_large_ones(masked):
    pictures, masks = zip(*map(leaf, range(7, 16)), strict=True)
    scan = np.vstack([np.hstack(pictures[at : at + 3]) for at in (0, 3, 6)])
    (found,) = SeverityEstimator().fit(masked).measure([scan], pixels_per_cm=1)
    assert found.mask.size > 4 * 74_000
    shares = [(mask == 2).sum() / (mask > 0).sum() for mask in masks]
    assert [each.severity for each in found.leaves] == pytest.approx(shares, abs=0.025)
    assert [each.leaf_cm2 for each in found.leaves] == pytest.approx([(mask > 0).sum() for mask in masks], rel=0.05)


def test_the_scale_is_in_the_files_own_pixels_and_neighbours_change_nothing(masked):
    (picture, mask), estimator = leaf(7), SeverityEstimator().fit(masked)
    picture.resize((2560, 2560)).save("large.jpg")  # which is decoded at a reduced size
    small, broken, large = estimator.measure([np.asarray(picture), b"text", "large.jpg"], dpi=254)
    assert (100 * small.leaf_cm2, large.leaf_cm2) == pytest.approx([(mask > 0).sum() / 100] * 2, rel=0.03)
    assert (broken.severity, broken.error[:10]) == (None, "not a JPEG")
    assert np.array_equal(next(estimator.measure(["large.jpg"])).mask, large.mask)
    for scale in ({"dpi": 0}, {"pixels_per_cm": float("nan")}, {"dpi": 300, "pixels_per_cm": 118}):
        with pytest.raises(FewleafError, match=next(iter(scale))):
            estimator.measure([], **scale)


def test_a_row_for_each_leaf_and_for_each_plot(masked, cli):
    Path("card/01").mkdir(parents=True)
    pictures, masks = zip(*map(leaf, (7, 8, 9)), strict=True)
    Image.fromarray(np.hstack(pictures[:2])).save("card/01/a.png")
    pictures[2].save("card/01/b.png")
    Image.new("RGB", (64, 64), "grey").save("card/01/c.png")
    Path("plots.csv").write_text("plot,severity\n01,high\n")
    outputs = "--csv", "o.csv", "--json", "o.json", "--summary", "s.csv"
    command = "severity", "--support", masked, "card", *outputs
    cli(*command, "--plots", "plots.csv", "--per-leaf", "--pixels-per-cm", 10, "--overlays", "overlays")
    *leaves, blank = rows("o.csv")
    assert [(row["leaf_number"], row["sheet_severity"]) for row in leaves] == [(number, "high") for number in "121"]
    shares = [(mask == 2).sum() / (mask > 0).sum() for mask in masks]
    assert [float(row["severity"]) for row in leaves] == pytest.approx(shares, abs=0.025)
    assert [float(row["leaf_cm2"]) for row in leaves] == pytest.approx([(m > 0).sum() / 100 for m in masks], rel=0.05)
    assert (blank["error"], blank["plot"]) == ("no leaf found", "01")
    (summary,) = rows("s.csv")
    assert [summary[key] for key in ("plot", "photos", "leaves", "no_leaf", "unreadable")] == ["01", *"2310"]
    assert float(summary["severity"]) == pytest.approx((np.mean(shares[:2]) + shares[2]) / 2, abs=0.025)
    assert "fewleaf's own" in cli("fit", "--data", "o.csv", "--out", "c", status=1).err
    cli(*command, "--overwrite")  # which drops the sheet's columns
    assert list(rows("o.csv")[0]) == ["path", "severity", "leaf_share", "error"]


def test_overlays_replace_only_their_own_and_are_never_taken_for_photos(masked, cli):
    for seed in (7, 8):
        Path(f"plot{seed}").mkdir()
        leaf(seed)[0].save(f"plot{seed}/a.jpg")
    command = "severity", "--support", masked, "--overlays", "plot7/overlays"
    cli(*command, "plot7")
    first = (place := Path("plot7/overlays/a.jpg.overlay.jpg")).read_bytes()
    assert "--overwrite" in cli(*command, "plot8", status=1).err
    assert place.read_bytes() == first
    assert len(cli(*command, "plot7").out.splitlines()) == 1
    shutil.copy(place, "plot7")
    assert find_photos(["plot7"]) == find_photos(Path("plot7").glob("*.jpg")) == [Path("plot7/a.jpg")]
