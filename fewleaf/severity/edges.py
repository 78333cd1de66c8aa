"""Where a lesion ends.

A classifier draws a lesion too wide where it stands out more than those in the masks, and too narrow where it stands
out less. People draw its edge halfway between its own colour and that of the leaf around it, whatever the two are.
"""

import numpy as np
from scipy.ndimage import maximum_filter, minimum_filter, uniform_filter

from fewleaf.severity.masks import BACKGROUND, LEAF, SYMPTOM

_WEIGHTS = np.array([0.6, 1, 0.5], np.float32)[:, None, None]  # lightness, redness, blueness
_NEAR, _CORE, _LESION, _AROUND = 5, 11, 25, 31  # windows, in pixels


def redraw_edges(mask: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """`colours` are (3, height, width)."""
    marked, colours = mask == SYMPTOM, colours * _WEIGHTS
    near = maximum_filter(marked, _NEAR)
    healthy = (mask == LEAF) & ~near
    rim = near & (mask != BACKGROUND) & ~minimum_filter(marked, _CORE) & maximum_filter(healthy, _AROUND)

    def local_mean(where: np.ndarray, window: int) -> np.ndarray:
        sums = uniform_filter(np.concatenate([colours * where, where[None]]), (1, window, window))[:, rim]
        return sums[:3] / sums[3]

    to_lesion, to_leaf = (
        np.square(colours[:, rim] - local_mean(*each)).sum(0) for each in ((marked, _LESION), (healthy, _AROUND))
    )
    redrawn = mask.copy()
    redrawn[rim] = np.where(to_lesion < to_leaf, SYMPTOM, LEAF)
    return redrawn


def without_lines(mask: np.ndarray) -> np.ndarray:
    """Symptoms under three pixels wide become leaf."""
    marked = mask == SYMPTOM
    return np.where(marked & ~maximum_filter(minimum_filter(marked, 3), 3), np.uint8(LEAF), mask)
