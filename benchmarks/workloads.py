"""The inputs that the speed benchmark runs on, laid out in a scratch folder."""

import shutil
import tempfile
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image


class Workloads:
    def __init__(self, data: Path, scratch: Path) -> None:
        self.data, self.scratch = data, scratch
        self.small = sorted((data / "plantvillage").glob("*/*"))

    def new(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def card(self, photos: list[Path], count: int) -> Path:
        folder = self.new()
        for number in range(count):
            (folder / f"{number}.jpg").symlink_to(photos[number % len(photos)])
        return folder

    def labelled(self, count: int, classes: int = 5, skip: int = 0) -> Path:
        """`count` photos of PlantDoc's largest classes, which no model here has learned from."""
        every = sorted((self.data / "plantdoc" / "train").iterdir())
        folder, labels = self.new(), sorted(every, key=lambda label: -len(list(label.iterdir())))[:classes]
        for label in labels:
            (folder / label.name).mkdir()
            for photo in sorted(label.iterdir())[skip : skip + count // len(labels)]:
                (folder / label.name / photo.name).symlink_to(photo)
        return folder

    def copied(self, copies: int) -> Path:
        """All of PlantVillage, with distinct files of each picture: the hard case for finding copies."""
        folder = self.new()
        for photo in self.small:
            (folder / photo.parent.name).mkdir(exist_ok=True)
            for copy in range(copies):
                (folder / photo.parent.name / f"{copy}{photo.name}").write_bytes(photo.read_bytes() + bytes(copy))
        return folder

    @cached_property
    def large(self) -> list[Path]:
        """24-megapixel JPEGs: real photos enlarged, with sensor-like noise so that they weigh what a camera's do."""
        noise, paths = np.random.default_rng(0).integers(-4, 5, (4000, 6000, 1), np.int16), []
        for photo in sorted((self.data / "tuning" / "beans").glob("*/*"))[:2]:
            pixels = (np.asarray(Image.open(photo).resize((6000, 4000))) + noise).clip(0, 255).astype(np.uint8)
            paths.append(self.scratch / f"large-{photo.name}")
            Image.fromarray(pixels).save(paths[-1], quality=85)
        return paths

    @cached_property
    def masked(self) -> Path:
        folder = self.new()
        for part in ("images", "masks"):
            (folder / part).mkdir()
            for path in sorted((self.data / "coffee-severity" / "support" / part).iterdir())[-5:]:
                shutil.copy(path, folder / part)
        return folder
