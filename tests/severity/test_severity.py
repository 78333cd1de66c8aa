import csv
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from PIL import Image

from fewleaf import FewleafError
from fewleaf.data.drawn import draw_leaf
from fewleaf.severity.masks import read_mask

COLOURS = np.array([[0, 0, 0], [0, 176, 0], [255, 0, 0]], np.uint8)
LABELME = [[0, 0, 0], [128, 0, 0], [0, 128, 0]]
SWAP = np.array([0, 2, 1], np.uint8)


def leaf(seed, folder="."):
    picture, mask = draw_leaf("oval", "blight", np.random.default_rng(seed))
    Path(folder).mkdir(parents=True, exist_ok=True)
    picture.save(f"{folder}/{seed}.jpg")
    return mask


def paletted(mask, colours):
    image = Image.fromarray(mask).convert("P")
    image.putpalette(np.array(colours, np.uint8).tobytes())
    return image


@pytest.mark.parametrize(
    "save",
    [
        lambda mask: Image.fromarray(mask),
        lambda mask: Image.fromarray(mask).convert("RGB"),
        lambda mask: Image.fromarray(mask.astype(np.uint16)),
        lambda mask: Image.fromarray(COLOURS[mask]),
        lambda mask: Image.fromarray(np.dstack([COLOURS[mask], (mask > 0) * np.uint8(128)])),
        lambda mask: paletted(2 - mask, COLOURS[::-1]),
        lambda mask: paletted(mask, [[68, 1, 84], [33, 145, 140], [253, 231, 37]]),
        lambda mask: paletted(mask, LABELME),
        lambda mask: paletted(SWAP[mask], LABELME),
    ],
)
def test_masks_as_tools_save_them(save):
    mask = leaf(0)
    save(mask).save("mask.png")
    assert (read_mask(Path("mask.png"), Path("0.jpg")) == mask).all()


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda mask: Image.fromarray(mask * 127), "not clear"),
        (lambda mask: Image.fromarray(mask > 1), "not clear"),
        (lambda mask: Image.fromarray(np.array([[0, 0, 0], [0, 176, 0], [0, 0, 255]], np.uint8)[mask]), "not clear"),
        (lambda mask: Image.fromarray(mask[:200]), "256×200, but its photo is 256×256"),
    ],
)
def test_a_doubtful_mask_is_named(save, message):
    save(leaf(0)).save("mask.png")
    with pytest.raises(FewleafError, match=f"mask.png.*{message}"):
        read_mask(Path("mask.png"), Path("0.jpg"))


@pytest.mark.parametrize(
    ("save", "value"),
    [
        (Image.fromarray, 2),
        (lambda mask: Image.fromarray(mask.astype(np.uint16)), 2),
        (lambda mask: Image.fromarray(mask).convert("RGB"), 2),
        (lambda mask: paletted(mask, [[68, 1, 84], [33, 145, 140], [253, 231, 37]]), 2),
        (lambda mask: Image.fromarray(COLOURS[mask]), "red"),
    ],
)
def test_a_swapped_mask_asks_which_is_the_leaf(save, value):
    mask = leaf(0)
    save(SWAP[mask]).save("mask.png")
    with pytest.raises(FewleafError, match=f"mask.png.*swapped.*leaf_value='{value}'"):
        read_mask(Path("mask.png"), Path("0.jpg"))
    assert (read_mask(Path("mask.png"), Path("0.jpg"), value) == mask).all()


@pytest.mark.parametrize("height", [256, 200])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_a_mask_is_drawn_upright_or_on_the_stored_pixels(orientation, turns, height):
    picture, mask = draw_leaf("oval", "blight", np.random.default_rng(0))
    exif, mask = Image.Exif(), mask[:height]
    exif[0x0112] = orientation
    Image.fromarray(np.rot90(np.asarray(picture)[:height], turns)).save("photo.jpg", exif=exif)
    for drawn in (mask, np.rot90(mask, turns)):
        Image.fromarray(drawn).save("mask.png")
        assert (read_mask(Path("mask.png"), Path("photo.jpg")) == mask).all()


def test_a_mask_that_fits_a_turned_photo_either_way_is_refused():
    exif = Image.Exif()
    exif[0x0112] = 3
    Image.fromarray(leaf(0)).save("mask.png")
    Image.new("RGB", (256, 256), "green").save("photo.jpg", exif=exif)
    with pytest.raises(FewleafError, match="EXIF turn"):
        read_mask(Path("mask.png"), Path("photo.jpg"))


def test_the_command(cli):
    Path("support/masks").mkdir(parents=True)
    for seed in range(3):
        Image.fromarray(leaf(seed, "support/images")).save(f"support/masks/{seed}.png")
    masks = [leaf(seed, "new") for seed in (7, 8)]
    Image.new("RGB", (200, 200), "grey").save("new/blank.jpg")
    Image.fromarray(skimage.data.rocket()).save("new/rocket.jpg")
    cli("severity", "--support", "support", "new", "--csv", "o.csv", "--overlays", "new")
    rows = list(csv.DictReader(Path("o.csv").read_text().splitlines()))
    assert list(rows[0])[:2] == ["path", "severity"]
    expected = [(mask == 2).sum() / (mask > 0).sum() for mask in masks]
    assert [float(row["severity"]) for row in rows[:2]] == pytest.approx(expected, abs=0.025)
    assert [(row["severity"], row["error"]) for row in rows[2:]] == [("", "no leaf found")] * 2
    assert sorted(path.name for path in Path("new").glob("*overlay*")) == ["7.jpg.overlay.jpg", "8.jpg.overlay.jpg"]
    Path("support/masks/1.png").unlink()
    assert "1.jpg needs one mask" in cli("severity", "--support", "support", "new", status=1).err
