"""Reading a support folder of images/ and masks/."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import binary_erosion

from fewleaf.data.photos import decode, read_photo
from fewleaf.data.walk import children, photos_under
from fewleaf.errors import FewleafError, some
from fewleaf.files import StrPath

BACKGROUND, LEAF, SYMPTOM = 0, 1, 2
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


def read_mask(path: Path, photo: Path) -> np.ndarray:
    """(height, width) of BACKGROUND, LEAF and SYMPTOM."""
    image, size = decode(path), read_photo(photo).size
    if image.size != size:
        raise FewleafError(f"{path} is {image.width}×{image.height}, but its photo is {size[0]}×{size[1]} upright.")
    if image.mode.startswith("I"):
        image = Image.fromarray(np.asarray(image).clip(0, 255).astype(np.uint8))
    rgba = np.asarray(image.convert("RGBA"))
    colours = np.where(rgba[..., 3:] > 0, rgba[..., :3], 0)
    if colours.max() <= SYMPTOM and (colours == colours[..., :1]).all():
        return colours[..., 0]
    mask = _by_colour(colours)
    if mask is None and image.mode == "P" and np.asarray(image).max() <= SYMPTOM:
        mask = np.asarray(image)
    if mask is None:
        raise FewleafError(f"{path} has colours or values whose meaning is not clear. {_HOW}")
    # Some tools paint their first class red and their second green, which would swap leaf and symptom.
    if _borders_background(mask == SYMPTOM, mask) > 3 * _borders_background(mask == LEAF, mask):
        raise FewleafError(
            f"{path} has symptom all round the leaf's edge, so leaf and symptom may be swapped or the leaf unmarked. "
            f"{_HOW} If the mask is right, teach with a leaf that has a healthy edge instead."
        )
    return mask


def _by_colour(colours: np.ndarray) -> np.ndarray | None:
    red, green, blue = colours.astype(np.int16).transpose(2, 0, 1)
    marked = colours.max(-1) >= 64
    stray = marked & (red <= 2 * np.maximum(green, blue)) & (green <= 1.5 * np.maximum(red, blue))
    # A soft brush or JPEG leaves thin lines of mixed colour; a solid patch of it is a class that we don't know.
    if not marked.any() or binary_erosion(stray, np.ones((4, 4))).any() or stray.sum() > 0.1 * marked.sum():
        return None
    return (marked * np.where(red > green, SYMPTOM, LEAF)).astype(np.uint8)


def _borders_background(region: np.ndarray, mask: np.ndarray) -> int:
    outside = np.pad(mask == BACKGROUND, 1)
    return int((region & (outside[:-2, 1:-1] | outside[2:, 1:-1] | outside[1:-1, :-2] | outside[1:-1, 2:])).sum())
