"""Severity by gradient boosting on each pixel's colour, at fewleaf's working size."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.ensemble import HistGradientBoostingClassifier


def pixels(path: Path, resampling: int = Image.Resampling.BICUBIC) -> np.ndarray:
    return np.asarray(Image.open(path).convert("RGB").resize((384, 192), resampling)).reshape(-1, 3)


support, folder = map(Path, sys.argv[1:])
colours = np.concatenate([pixels(path) for path in sorted((support / "images").iterdir())])
masks = np.concatenate([pixels(path, Image.Resampling.NEAREST) for path in sorted((support / "masks").iterdir())])
model = HistGradientBoostingClassifier().fit(colours, np.where(masks[:, 0] > 127, 2, masks[:, 1] > 127))
for path in sorted(folder.iterdir()):
    marked = model.predict(pixels(path))
    print((marked == 2).sum() / max(1, (marked > 0).sum()))
