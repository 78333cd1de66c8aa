"""Few-shot accuracy beside the peers, and under the conditions that the paper leaves open.

DATA holds tuning/, targets/ and plantdoc/. Needs `pip install easyfsl`.
A model is a name, a run, or a folder of runs from `rebuild_builtin`, which `builtin-large` needs for the tuning crops.
"""

import argparse
import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from skimage.filters import threshold_otsu
from skimage.morphology import convex_hull_image
from torch import Tensor

from benchmarks.contenders import Contender, contenders, strangers_to
from benchmarks.harness import print_header, print_row
from fewleaf import EpisodeSampler, load_collection
from fewleaf.data.collection import Collection
from fewleaf.data.episodes import Episode, bounded_pool
from fewleaf.data.framing import read_square
from fewleaf.data.inspection import inspect_photo
from fewleaf.data.transforms import blur, expose
from fewleaf.evaluation.scoring import background_accuracy, corner_features, interval95
from fewleaf.model.streaming import as_images, embed_together

Methods = dict[str, list[Contender]]
SHOTS = (1, 5, 15)
SPOILERS = {
    "over-exposed": lambda images: expose(images, torch.tensor([1.6])),
    "dark": lambda images: expose(images, torch.tensor([0.4])),
    "blurred": lambda images: blur(images, torch.tensor([2.0])),
}


def episodes_of(collection: Collection, shots: int = 5, ways: int | None = None) -> list[Episode]:
    return list(EpisodeSampler(collection, shots=shots, ways=ways).episodes())


def crops(data: Path, group: str) -> list[Collection]:
    return [load_collection(folder) for folder in sorted((data / group).iterdir())]


def embedded(methods: dict[str, Contender], photos: Sequence) -> dict[str, Tensor]:
    return dict(zip(methods, embed_together([each.encoder for each in methods.values()], photos), strict=True))


def table(data: Path, methods: Methods, group: str) -> None:
    sets = crops(data, group)
    found = defaultdict(list)
    for crop in sets:
        models, plans = strangers_to(crop, methods), [episodes_of(crop, shots) for shots in SHOTS]
        for name, embeddings in embedded(models, crop.photos).items():
            found[name].append([models[name].accuracies(embeddings, plan) for plan in plans])
    print_header("method", *(each.name for each in sets), "mean", "the first's paired lead at 5")
    first = np.array(next(iter(found.values())))
    for name, scores in zip(found, map(np.array, found.values()), strict=True):
        lead = (first - scores)[:, 1].mean(0)
        cells = [" / ".join(f"{value:.1f}" for value in row) for row in (*scores.mean(2), scores.mean((0, 2)))]
        print_row(name, *cells, f"{lead.mean():.1f} ± {interval95(lead):.1f}" if lead.any() else "")


def many_ways(data: Path, methods: Methods) -> None:
    pool, counts = bounded_pool(load_collection(data / "plantdoc" / "train"), 25, 0), (2, 5, 10, 20)
    plans = [episodes_of(pool, ways=ways) for ways in counts]
    print_header("method", *(f"{ways} ways" for ways in counts))
    models = strangers_to(pool, methods)
    for name, embeddings in embedded(models, pool.photos).items():
        print_row(name, *(f"{models[name].accuracies(embeddings, plan).mean():.1f}" for plan in plans))


def spoiled_queries(data: Path, methods: Methods, *kinds: str) -> None:
    """The queries are one fixed 15 photos a class, and the supports are drawn from the rest."""
    scores = defaultdict(list)
    for crop in crops(data, "tuning"):
        models, queries = strangers_to(crop, methods), episodes_of(crop)[0].queries
        rest = np.flatnonzero(~np.isin(crop.groups, crop.groups[queries]))
        plan = [Episode(rest[each.support], queries) for each in episodes_of(crop.subset(rest))]
        clean = as_images(torch.tensor(np.stack([read_square(crop.paths[at], 224) for at in queries.flat])))
        pictures = ((SPOILERS[kind](clean) * 255).round().byte().permute(0, 2, 3, 1).numpy() for kind in kinds)
        spoiled, rows = [embedded(models, list(each)) for each in pictures], torch.tensor(queries.ravel())
        for name, embeddings in embedded(models, crop.photos).items():
            asked = [embeddings, *(embeddings.index_copy(0, rows, each[name]) for each in spoiled)]
            scores[name].append([models[name].accuracies(embeddings, plan, each).mean() for each in asked])
    print_header("method", "clean", *kinds)
    for name, values in scores.items():
        print_row(name, *(f"{value:.1f}" for value in np.mean(values, 0)))


def on_one_background(pixels: np.ndarray) -> np.ndarray:
    """The convex hull of the largest region that is yellower than the rig's blue-grey cloth, on flat grey."""
    yellowness = ndimage.gaussian_filter(pixels @ np.array([0.5, 0.5, -1]), 1)
    regions, _ = ndimage.label(ndimage.binary_closing(yellowness > threshold_otsu(yellowness), iterations=3))
    leaf = convex_hull_image(regions == np.bincount(regions.ravel())[1:].argmax() + 1)  # glare would leave bites
    return np.where(leaf[..., None], pixels, 64).astype(np.uint8)


def backgrounds(data: Path, methods: Methods) -> None:
    places = ("tuning/mango", "tuning/pomegranate", "targets/guava", "targets/jamun")
    cells = defaultdict(list)
    for place in places:
        pool = bounded_pool(load_collection(data / place), 40, 0)
        plan, photos = episodes_of(pool), [read_square(path, 224) for path in pool.paths]
        alike = list(map(on_one_background, photos))
        corners = [corner_features(list(map(inspect_photo, each))) for each in (photos, alike)]
        cells["the corners' colour"].append([100 * background_accuracy(each, plan) for each in corners])
        for name, method in strangers_to(pool, methods).items():
            cells[name].append([method.accuracies(method.encoder.embed(e), plan).mean() for e in (pool.photos, alike)])
    print_header("method", *(place.split("/")[1] for place in places))
    for name, pairs in cells.items():
        print_row(name, *(f"{before:.1f} → {after:.1f}" for before, after in pairs))


PARTS = {
    "tuning": lambda data, methods: table(data, methods, "tuning"),
    "targets": lambda data, methods: table(data, methods, "targets"),
    "blur": lambda data, methods: spoiled_queries(data, methods, "blurred"),
    "light": lambda data, methods: spoiled_queries(data, methods, "over-exposed", "dark"),
    "background": backgrounds,
    "ways": many_ways,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", nargs="+", default=["builtin", "builtin-small"], help="leads are the first's")
    parser.add_argument("--peers", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "The number of unique classes")  # scikit-learn, at one shot
    methods = contenders(options.models, options.peers)
    for part in options.parts:
        PARTS[part](options.data, methods)


if __name__ == "__main__":
    main()
