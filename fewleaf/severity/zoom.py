"""A second, closer look at leaves that are much smaller in their photo than those in the masks."""

from collections.abc import Callable, Iterable

import numpy as np
from PIL import Image
from scipy.ndimage import find_objects, maximum_filter

MOST_ZOOM = 4
_MARGIN = 1.15


def look_closer(
    image: Image.Image,
    parts: np.ndarray,
    usual_share: float,
    zoom: float,
    mark: Callable[[Iterable[Image.Image]], Iterable[np.ndarray]],
) -> np.ndarray:
    """The mask again, `zoom` times as wide as `parts`, in which each leaf has a number. Each is marked in a crop that
    it fills as the masks' leaves fill their photos."""
    small, frames = np.array(parts.shape[::-1]), {}
    for number, box in enumerate(find_objects(parts), 1):
        low, high = np.array([(side.start, side.stop) for side in box[::-1]]).T
        room = max(_MARGIN, ((parts[box] == number).mean() / usual_share) ** 0.5)
        frames[number] = ((low + high + [[-room], [room]] * (high - low)) / 2 / small).clip(0, 1)
    size = (zoom * small).round().astype(int)
    # The first look's outline is coarse, so each leaf may reach a little past it.
    owners, whole = _resized(np.where(parts, parts, maximum_filter(parts, 5)), size), np.zeros(size[::-1], np.uint8)
    crops = (image.crop((frame * image.size).round().ravel().tolist()) for frame in frames.values())
    for (number, frame), mask in zip(frames.items(), mark(crops), strict=True):
        low, high = (frame * size).round().astype(int)
        place = np.s_[low[1] : high[1], low[0] : high[0]]
        np.copyto(whole[place], _resized(mask, high - low), where=owners[place] == number)
    return whole


def _resized(mask: np.ndarray, size: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(mask).resize(size.tolist(), Image.Resampling.NEAREST))
