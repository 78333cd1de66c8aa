"""Finding photos that are resized, re-saved, flipped or quarter-turned copies of each other."""

from collections.abc import Hashable, Sequence

import numpy as np
import scipy  # its parts load on first use, which `predict` never comes to

from fewleaf.data.inspection import HASH_SIZE

_NEIGHBOURS = 8
_RADIUS = 0.06
_DETAIL_FROM = 8  # leaves shot on one rig share their coarse shape, so only finer detail counts
_MIN_CORRELATION = 0.95


def near_duplicates(hashes: Sequence[bytes]) -> np.ndarray:
    """(pairs, 2) indices of copies."""
    pixels = np.frombuffer(b"".join(hashes), np.uint8).reshape(-1, HASH_SIZE, HASH_SIZE)
    if len(pixels) < 2:
        return np.empty((0, 2), int)
    # A flip only changes the signs of a cosine transform, and a quarter turn also transposes it.
    coarse = np.concatenate([np.abs(_spectra(part)[:, :5, :5]) for part in _chunks(pixels)])
    rows, columns = np.triu_indices(5)
    invariant = _unit((coarse + coarse.swapaxes(1, 2))[:, rows[1:], columns[1:]])
    textured = np.flatnonzero(invariant.any(1))
    tree = scipy.spatial.KDTree(invariant[textured])
    _, near = tree.query(invariant[textured], _NEIGHBOURS + 1, distance_upper_bound=_RADIUS)
    first, rank = np.nonzero(near < len(textured))
    pairs = np.unique(np.sort(textured[np.c_[first, near[first, rank]]], axis=1), axis=0)
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    alike = [_correlation(pixels[part[:, 0]], pixels[part[:, 1]]) > _MIN_CORRELATION for part in _chunks(pairs)]
    return pairs[np.concatenate(alike)]


def merged_groups(copies: np.ndarray, *columns: Sequence[Hashable]) -> np.ndarray:
    """A group number for each photo, shared by copies and by photos that agree in any column's non-empty value."""
    links = [copies]
    for column in columns:
        first: dict[Hashable, int] = {}
        links.append(np.array([(at, at if v == "" else first.setdefault(v, at)) for at, v in enumerate(column)], int))
    pairs, count = np.concatenate(links), len(columns[0])
    graph = scipy.sparse.coo_array((np.ones(len(pairs)), pairs.T), shape=(count, count))
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1]


def _correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The best match of fine detail over the eight flips and turns."""
    frequency = np.add.outer(np.arange(HASH_SIZE), np.arange(HASH_SIZE))
    band = (frequency >= _DETAIL_FROM) & (frequency < HASH_SIZE)
    ours, theirs = (_unit(_spectra(side) * band) for side in (first, second))
    signs = np.stack([np.ones(HASH_SIZE), (-1.0) ** np.arange(HASH_SIZE)]).astype(np.float32)
    return np.max([signs @ (ours * turned) @ signs.T for turned in (theirs, theirs.swapaxes(1, 2))], axis=(0, 2, 3))


def _spectra(pixels: np.ndarray) -> np.ndarray:
    return scipy.fft.dctn(pixels.astype(np.float32), axes=(1, 2), norm="ortho")


def _unit(values: np.ndarray) -> np.ndarray:
    length = np.sqrt(np.square(values).sum(tuple(range(1, values.ndim)), keepdims=True))
    return np.where(length > 1, values / np.maximum(length, 1), 0)


def _chunks(values: np.ndarray) -> list[np.ndarray]:
    return np.array_split(values, len(values) // 2048 + 1)
