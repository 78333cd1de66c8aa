"""Procedurally drawn leaves, for the demo and for tests. They are drawings, and say nothing about real crops."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

MARKER = ".drawn"
_CANVAS = 256
# Each symptom's colour, the radius of its spots, and how many there are.
SYMPTOMS = {
    "healthy": ((0, 0, 0), 0, 0),
    "rust": ((215, 115, 25), 4, 45),
    "blight": ((75, 45, 20), 24, 4),
    "mildew": ((235, 235, 225), 13, 12),
    "mosaic": ((205, 215, 70), 9, 30),
    "scab": ((30, 30, 25), 6, 20),
}
# Each crop's half-width, number of lobes and green.
CROPS = {
    "oval": (62, 0, (60, 135, 55)),
    "lance": (38, 0, (45, 110, 60)),
    "lobed": (66, 7, (85, 150, 50)),
    "toothed": (54, 19, (55, 125, 85)),
}


def draw_leaf(crop: str, symptom: str, random: np.random.Generator) -> tuple[Image.Image, np.ndarray]:
    """A picture, and its mask: 0 background, 1 leaf, 2 symptom."""
    width, lobes, green = CROPS[crop]
    colour, radius, spots = SYMPTOMS[symptom]
    along = np.linspace(0, 1, 120)
    half = (
        width
        * random.uniform(0.85, 1.15)
        * np.sin(np.pi * along) ** 0.8
        * (1 + 0.13 * np.sin(2 * np.pi * lobes * along))
    )
    x, middle = 18 + along * (_CANVAS - 36), _CANVAS / 2
    outline, marks, veins = (Image.new("L", (_CANVAS, _CANVAS)) for _ in range(3))
    ImageDraw.Draw(outline).polygon(np.r_[np.c_[x, middle + half], np.c_[x, middle - half][::-1]].ravel().tolist(), 1)
    ImageDraw.Draw(veins).line([x[0], middle, x[-1], middle], 1, 2)
    for at in range(15, 100, 14):
        ImageDraw.Draw(veins).line([x[at + 15], middle - half[at], x[at], middle, x[at + 15], middle + half[at]], 1)
    for at in random.integers(15, 105, round(spots * random.uniform(0.6, 1.3))):
        ImageDraw.Draw(marks).circle(
            (x[at], middle + half[at] * random.uniform(-1, 1)), radius * random.uniform(0.6, 1.3), 1
        )
    angle, shift = random.uniform(0, 360), tuple(random.integers(-14, 15, 2).tolist())
    leaf, spotted, veined = (np.asarray(layer.rotate(angle, translate=shift)) for layer in (outline, marks, veins))
    mask = leaf + leaf * spotted
    palette = np.array([random.uniform(120, 200) + random.normal(0, 10, 3), green, colour]) + random.normal(
        0, 7, (3, 3)
    )
    pixels = palette[mask] + 25 * (veined * (mask == 1))[..., None] + random.normal(0, 6, (*mask.shape, 1))
    picture = Image.fromarray((pixels * random.uniform(0.8, 1.15)).clip(0, 255).astype(np.uint8))
    return picture.filter(ImageFilter.GaussianBlur(0.8)), mask


def draw_collection(folder: Path, crops: list[str], symptoms: list[str], per_class: int, seed: int = 0) -> Path:
    random = np.random.default_rng(seed)
    for crop in crops:
        for symptom in symptoms:
            place = folder / (f"{crop}___{symptom}" if len(crops) > 1 else symptom)
            place.mkdir(parents=True, exist_ok=True)
            for number in range(per_class):
                draw_leaf(crop, symptom, random)[0].save(place / f"{number:03}.jpg", quality=90)
    (folder / MARKER).touch()
    return folder
