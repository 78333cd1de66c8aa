"""Finding photos that are resized, re-saved, flipped or quarter-turned copies of each other."""

from base64 import b64decode, b64encode
from collections.abc import Hashable, Sequence

import numpy as np
import scipy  # its parts load on first use, which `predict` never comes to

from fewleaf.data.inspection import HASH_SIZE

_NEIGHBOURS = 8
_RADIUS = 0.06
_DETAIL_FROM = 8  # leaves shot on one rig share their coarse shape, so only finer detail counts
_MIN_CORRELATION = 0.95
_SIGNS, _MIN_AGREEMENT = 16, 0.7  # a short hash has the signs of this many frequencies a side


def near_duplicates(hashes: Sequence[bytes]) -> np.ndarray:
    """(pairs, 2) indices of copies."""
    pixels = _pictures(hashes)
    if len(pixels) < 2:
        return np.empty((0, 2), int)
    invariant = _outlines(pixels)
    textured = np.flatnonzero(invariant.any(1))
    tree = scipy.spatial.KDTree(invariant[textured])
    _, near = tree.query(invariant[textured], _NEIGHBOURS + 1, distance_upper_bound=_RADIUS)
    first, rank = np.nonzero(near < len(textured))
    pairs = np.unique(np.sort(textured[np.c_[first, near[first, rank]]], axis=1), axis=0)
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    alike = [_correlation(*(_spectra(pixels[side]) * _detail(HASH_SIZE) for side in part.T)) for part in _chunks(pairs)]
    return pairs[np.concatenate(alike) > _MIN_CORRELATION]


def short_hashes(hashes: Sequence[bytes]) -> list[str]:
    """A picture's outline and the signs of its detail: enough to know a copy by, and too little to show the picture."""
    pixels = _pictures(hashes)
    outlines = _outlines(pixels).astype("<f2")
    signs = np.concatenate([_spectra(part)[:, :_SIGNS, :_SIGNS] > 0 for part in _chunks(pixels)])
    return [
        b64encode(outline.tobytes() + np.packbits(bits).tobytes()).decode() if outline.any() else ""
        for outline, bits in zip(outlines, signs, strict=True)
    ]


def matches(asked: Sequence[str], known: Sequence[str]) -> np.ndarray:
    """For each short hash that is asked, whether it is a copy of a known one."""
    rows, found = np.flatnonzero([bool(each) for each in asked]), np.zeros(len(asked), bool)
    (ours, our_signs), (theirs, their_signs) = _unpacked(list(filter(None, asked))), _unpacked(known)
    _, near = scipy.spatial.KDTree(theirs).query(ours, _NEIGHBOURS, distance_upper_bound=_RADIUS)
    for part in _chunks(np.argwhere(near < len(known))):
        signs = our_signs[part[:, 0]], their_signs[near[*part.T]]
        found[rows[part[_correlation(*(each * _detail(_SIGNS) for each in signs)) > _MIN_AGREEMENT, 0]]] = True
    return found


def merged_groups(copies: np.ndarray, *columns: Sequence[Hashable]) -> np.ndarray:
    """A group number for each photo, shared by copies and by photos that agree in any column's non-empty value."""
    links = [copies]
    for column in columns:
        first: dict[Hashable, int] = {}
        links.append(np.array([(at, at if v == "" else first.setdefault(v, at)) for at, v in enumerate(column)], int))
    pairs, count = np.concatenate(links), len(columns[0])
    graph = scipy.sparse.coo_array((np.ones(len(pairs)), pairs.T), shape=(count, count))
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1]


def _pictures(hashes: Sequence[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(hashes), np.uint8).reshape(-1, HASH_SIZE, HASH_SIZE)


def _unpacked(hashes: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    packed = np.frombuffer(b"".join(map(b64decode, hashes)), [("outline", "<f2", 14), ("signs", "u1", _SIGNS**2 // 8)])
    return packed["outline"], np.unpackbits(packed["signs"], 1).reshape(-1, _SIGNS, _SIGNS).astype(np.int8) * 2 - 1


def _outlines(pixels: np.ndarray) -> np.ndarray:
    """(pictures, 14). A flip only changes the signs of a cosine transform, and a quarter turn also transposes it."""
    coarse = np.concatenate([np.abs(_spectra(part)[:, :5, :5]) for part in _chunks(pixels)])
    rows, columns = np.triu_indices(5)
    return _unit((coarse + coarse.swapaxes(1, 2))[:, rows[1:], columns[1:]])


def _detail(side: int) -> np.ndarray:
    frequency = np.add.outer(np.arange(side), np.arange(side))
    return ((frequency >= _DETAIL_FROM) & (frequency < HASH_SIZE)).astype(np.float32)


def _correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The best match of two spectra over the eight flips and turns."""
    ours, theirs, side = _unit(first), _unit(second), first.shape[-1]
    signs = np.stack([np.ones(side), (-1.0) ** np.arange(side)]).astype(np.float32)
    return np.max([signs @ (ours * turned) @ signs.T for turned in (theirs, theirs.swapaxes(1, 2))], axis=(0, 2, 3))


def _spectra(pixels: np.ndarray) -> np.ndarray:
    return scipy.fft.dctn(pixels.astype(np.float32), axes=(1, 2), norm="ortho")


def _unit(values: np.ndarray) -> np.ndarray:
    length = np.sqrt(np.square(values).sum(tuple(range(1, values.ndim)), keepdims=True))
    return np.where(length > 1, values / np.maximum(length, 1), 0)


def _chunks(values: np.ndarray) -> list[np.ndarray]:
    return np.array_split(values, len(values) // 2048 + 1)
