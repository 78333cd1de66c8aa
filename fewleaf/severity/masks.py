"""Reading a support folder of images/ and masks/."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import binary_erosion

from fewleaf.data.photos import decode, exif_turn, read_photo
from fewleaf.data.walk import children, photos_under
from fewleaf.errors import FewleafError, option, require_one_of, some
from fewleaf.files import StrPath

BACKGROUND, LEAF, SYMPTOM = 0, 1, 2
LEAF_VALUES = ("1", "2", "green", "red")
_SWAP = np.array([BACKGROUND, SYMPTOM, LEAF], np.uint8)
_CLEAR_LEAD = 0.05
_HOW = "Use black for background, green for leaf and red for symptom, or the values 0, 1 and 2."


def support_pairs(folder: StrPath) -> list[tuple[Path, Path]]:
    """Each photo with the mask of the same name."""
    inside = {path.name.lower(): path for path in children(Path(folder))[0]} if Path(folder).is_dir() else {}
    if not {"images", "masks"} <= inside.keys():
        raise FewleafError(f"{folder} must hold the folders images/ and masks/.")
    masks = defaultdict(list)
    for path in photos_under(inside["masks"]):
        masks[path.stem.casefold()].append(path)
    pairs = []
    for photo in photos_under(inside["images"]):
        names = (photo.stem, photo.name, f"{photo.stem}_mask", f"{photo.stem}-mask")
        found = [mask for name in names for mask in masks[name.casefold()]]
        if len(found) != 1:
            raise FewleafError(f"{photo} needs one mask of the same name, and has {some(found) or 'none'}.")
        pairs.append((photo, found[0]))
    if len({mask for _, mask in pairs}) < len(pairs) or not pairs:
        raise FewleafError(f"{inside['images']} must hold photos, each with a name of its own.")
    return pairs


def read_mask(path: Path, photo: Path, leaf_value: int | str | None = None) -> np.ndarray:
    """(height, width) of BACKGROUND, LEAF and SYMPTOM. `leaf_value` says which value or colour is the leaf."""
    readings = _readings(decode(path))
    if not readings:
        raise FewleafError(f"{path} has colours or values whose meaning is not clear. {_HOW}")
    if leaf_value is not None:
        require_one_of(LEAF_VALUES, leaf_value=str(leaf_value))
        if str(leaf_value) not in readings:
            raise FewleafError(
                f"{path} has no {option('leaf_value', leaf_value)}: its leaf is {' or '.join(readings)}."
            )
        return _aligned(readings[str(leaf_value)], path, photo)
    # Some tools paint their first class red, and some users number the symptom first. Then the leaf's edge tells.
    usual = [readings[value] for value in ("green", "1") if value in readings]
    sound = [mask for mask in usual if _edge(mask, SYMPTOM) <= 3 * _edge(mask, LEAF)]
    if not sound or not np.array_equal(sound[0], sound[-1]):
        doubt = "colours and indices that disagree" if sound else "symptom all round the leaf's edge"
        shares = (
            f"{option('leaf_value', value)} ({(mask == SYMPTOM).sum() / (mask != BACKGROUND).sum():.0%} diseased)"
            for value, mask in readings.items()
        )
        raise FewleafError(
            f"{path} has {doubt}, so leaf and symptom may be swapped or the leaf unmarked. "
            f"Say which is the leaf: {' or '.join(shares)}."
        )
    return _aligned(sound[0], path, photo)


def _readings(image: Image.Image) -> dict[str, np.ndarray]:
    """The mask for each value or colour that could be the leaf."""
    if image.mode.startswith("I"):
        image = Image.fromarray(np.asarray(image).clip(0, 255).astype(np.uint8))
    rgba = np.asarray(image.convert("RGBA"))
    colours = np.where(rgba[..., 3:] > 0, rgba[..., :3], 0)
    if colours.max() <= SYMPTOM and (colours == colours[..., :1]).all():
        return {"1": colours[..., 0], "2": _SWAP[colours[..., 0]]}
    coloured, indices = _by_colour(colours), np.asarray(image)
    readings = {} if coloured is None else {"green": coloured, "red": _SWAP[coloured]}
    if image.mode == "P" and indices.max() <= SYMPTOM and (coloured is None or not coloured[indices == 0].any()):
        readings |= {"1": indices, "2": _SWAP[indices]}
    return readings


def _aligned(mask: np.ndarray, path: Path, photo: Path) -> np.ndarray:
    """Some tools show a photo upright and others ignore its EXIF turn, so the mask may be drawn on either."""
    picture, turn = read_photo(photo), exif_turn(photo)
    turned = [] if turn is None else [np.asarray(Image.fromarray(mask).transpose(turn))]
    fitting = [each for each in (mask, *turned) if each.shape[::-1] == picture.size]
    if not fitting:
        size = f"{picture.width}×{picture.height}"
        raise FewleafError(f"{path} is {mask.shape[1]}×{mask.shape[0]}, but its photo is {size} upright.")
    if np.array_equal(fitting[0], fitting[-1]):
        return fitting[0]
    upright, stored = (_contrast(picture, each) for each in fitting)
    if abs(upright - stored) < _CLEAR_LEAD:
        raise FewleafError(
            f"{path} could be drawn on {photo.name} upright, or as it is stored before its EXIF turn. "
            "Save the photo again from an editor, turned as the mask is."
        )
    return fitting[0] if upright > stored else fitting[1]


def _contrast(picture: Image.Image, mask: np.ndarray) -> float:
    """The share of the colour's variance that the leaf's outline explains, plus the symptoms' within the leaf."""
    size = (256, 256)
    colours = np.asarray(picture.resize(size), float)
    mask = np.asarray(Image.fromarray(mask).resize(size, Image.Resampling.NEAREST))
    leaf, total = mask != BACKGROUND, 0.0
    for pixels, marked in ((colours.reshape(-1, 3), leaf.ravel()), (colours[leaf], mask[leaf] == SYMPTOM)):
        if marked.any() and not marked.all():
            gap = pixels[marked].mean(0) - pixels[~marked].mean(0)
            total += marked.var() * (gap @ gap) / (pixels.var(0).sum() + 1)
    return total


def _by_colour(colours: np.ndarray) -> np.ndarray | None:
    red, green, blue = colours.astype(np.int16).transpose(2, 0, 1)
    marked = colours.max(-1) >= 64
    stray = marked & (red <= 2 * np.maximum(green, blue)) & (green <= 1.5 * np.maximum(red, blue))
    # A soft brush or JPEG leaves thin lines of mixed colour; a solid patch of it is a class that we don't know.
    if not marked.any() or binary_erosion(stray, np.ones((4, 4))).any() or stray.sum() > 0.1 * marked.sum():
        return None
    return (marked * np.where(red > green, SYMPTOM, LEAF)).astype(np.uint8)


def _edge(mask: np.ndarray, value: int) -> int:
    """How many pixels of that value touch the background."""
    region, outside = mask == value, np.pad(mask == BACKGROUND, 1)
    return int((region & (outside[:-2, 1:-1] | outside[2:, 1:-1] | outside[1:-1, :-2] | outside[1:-1, 2:])).sum())
