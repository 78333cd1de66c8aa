"""What a photo's mask says: severity, and each separate leaf's lesions and area."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.ndimage import find_objects, label

from fewleaf.files import StrPath
from fewleaf.severity.masks import BACKGROUND, SYMPTOM

NO_LEAF = "no leaf found"
_TOUCHING = np.ones((3, 3), bool)
_LEAST_LEAF = 0.002  # of the photo
_LEAST_PART = 0.05  # of the largest leaf. Anything smaller is a crumb, a shadow or a loose stalk.
_SURE_LESION = 24  # pixels. A smaller spot is a lesion only if the masks have such.


class Leaf(NamedTuple):
    severity: float
    leaf_share: float  # of the photo
    lesions: int  # those that touch count as one
    leaf_x: float  # its centre, as a share of the photo's width from the left
    leaf_y: float
    leaf_cm2: float | None = None  # with its symptoms
    symptom_cm2: float | None = None


@dataclass(frozen=True)
class Measurement:
    severity: float | None = None  # symptom over leaf and symptom; None with an `error`
    leaf_share: float | None = None  # of the photo
    error: str | None = None
    mask: np.ndarray | None = field(default=None, repr=False)  # about 74,000 pixels, or more for small leaves
    leaves: tuple[Leaf, ...] = ()  # in reading order
    leaf_cm2: float | None = None  # of all the leaves
    symptom_cm2: float | None = None
    path: StrPath | None = None  # None if the photo was not given as one

    @classmethod
    def of(cls, mask: np.ndarray, photo_cm2: float | None = None, least_lesion: float = 0) -> Self:
        """`least_lesion` is a share of its leaf. Crumbs are cleared, so that the leaves add up to the whole."""
        parts = leaf_parts(mask)
        if not parts.any():
            return cls(error=NO_LEAF)
        mask, order = mask * (parts > 0), _reading_order(dict(enumerate(find_objects(parts), 1)))
        leaves = tuple(_leaf(mask * (parts == number), photo_cm2, least_lesion) for number in order)
        whole = leaves[0] if len(leaves) == 1 else _leaf(mask, photo_cm2, least_lesion)
        return cls(whole.severity, whole.leaf_share, None, mask, leaves, whole.leaf_cm2, whole.symptom_cm2)

    def rows(self, per_leaf: bool) -> list[dict[str, Any]]:
        """One for the photo, or one for each leaf. A photo without a leaf keeps its row."""
        if per_leaf and self.leaves:
            return [{"leaf_number": number} | leaf._asdict() for number, leaf in enumerate(self.leaves, 1)]
        return [{key: value for key, value in vars(self).items() if key not in ("mask", "leaves", "path")}]

    def without_mask(self) -> Self:
        return replace(self, mask=None)


def leaf_parts(mask: np.ndarray) -> np.ndarray:
    """Each separate leaf's pixels hold its number, from 1."""
    parts, _ = label(mask != BACKGROUND, _TOUCHING)
    areas = np.bincount(parts.ravel())[1:]
    kept = areas >= max(_LEAST_LEAF * mask.size, _LEAST_PART * areas.max(initial=0))
    return np.r_[0, kept * kept.cumsum()].astype(np.int32)[parts]


def leaf_shares(parts: np.ndarray) -> np.ndarray:
    return np.bincount(parts.ravel())[1:] / parts.size


def lesion_parts(mask: np.ndarray) -> np.ndarray:
    return label(mask == SYMPTOM, _TOUCHING)[0]


def lesion_sizes(mask: np.ndarray) -> np.ndarray:
    return np.bincount(lesion_parts(mask).ravel())[1:]


def _leaf(mask: np.ndarray, photo_cm2: float | None, least_lesion: float) -> Leaf:
    rows, columns = np.nonzero(mask)
    spots = lesion_sizes(mask)
    lesions = int((spots >= min(_SURE_LESION, least_lesion * len(rows))).sum())
    shares = len(rows) / mask.size, int(spots.sum()) / mask.size
    centre = float(columns.mean() + 0.5) / mask.shape[1], float(rows.mean() + 0.5) / mask.shape[0]
    areas = [share * photo_cm2 for share in shares] if photo_cm2 else []
    return Leaf(shares[1] / shares[0], shares[0], lesions, *centre, *areas)


def _reading_order(boxes: dict[int, tuple[slice, slice]]) -> list[int]:
    """Row by row. A leaf starts a row if its middle lies below the first leaf of the last row."""
    places, foot = {}, -1
    for number, (rows, columns) in sorted(boxes.items(), key=lambda each: each[1][0].start):
        foot = rows.stop if rows.start + rows.stop > 2 * foot else foot
        places[number] = foot, columns.start + columns.stop
    return sorted(places, key=places.__getitem__)
