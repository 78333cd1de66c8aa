"""Times each feature as a whole process, beside what a user would otherwise write, with peak memory.

DATA holds plantvillage/, targets/, tuning/ and coffee-severity/. The plain embedding script runs on one photo and on
a sample, and its time for more photos is extrapolated. benchmarks/meta_train.py times meta-training.
"""

import argparse
import os
import shutil
import tempfile
import timeit
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import Timing, compare, comparison_header, time_fewleaf, time_plain, time_python
from fewleaf.data.framing import read_square

IN_PYTHON = """
import sys; from pathlib import Path; from fewleaf import FewShotClassifier
FewShotClassifier.load(sys.argv[1]).diagnose(sorted(Path(sys.argv[2]).iterdir()))
"""


class Bench:
    def __init__(self, data: Path, run: str, scratch: Path) -> None:
        self.data, self.run, self.scratch = data, run, scratch
        self.small = sorted((data / "plantvillage").glob("*/*"))

    def ours(self, *arguments: object, cache: str = "cache", **environment: object) -> Timing:
        return time_fewleaf(*arguments, FEWLEAF_CACHE=self.scratch / cache, **environment)

    def folder(self, photos: list[Path], count: int) -> Path:
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        for number in range(count):
            (folder / f"{number}.jpg").symlink_to(photos[number % len(photos)])
        return folder

    def plain(self, photos: list[Path], sample: int, **environment: object) -> Callable[[int], float]:
        one, many = (time_plain("embed", self.folder(photos, count), **environment).seconds for count in (1, sample))
        return lambda count: one + (many - one) * (count - 1) / (sample - 1)

    @cached_property
    def plain_small(self) -> Callable[[int], float]:
        return self.plain(self.small, 96)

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
    def classifier(self) -> Path:
        for label in (self.data / "tuning" / "beans").iterdir():
            (self.scratch / "support" / label.name).mkdir(parents=True)
            for photo in sorted(label.iterdir())[:5]:
                shutil.copy(photo, self.scratch / "support" / label.name)
        path = self.scratch / "classifier"
        compare(
            "`fit`, 15 photos",
            self.ours("fit", "--data", self.scratch / "support", "--out", path),
            self.plain_small(15),
        )
        return path

    def evaluation(self) -> None:
        targets = sorted((self.data / "targets").iterdir())
        plain = self.plain_small(sum(len(list(folder.glob("*/*"))) for folder in targets))
        command = ("eval", "--model", self.run, "--data", *targets)
        compare("`eval`, empty cache", self.ours(*command), plain)
        compare("`eval` again", self.ours(*command), plain)
        compare("`eval`, other shots and head", self.ours(*command, "--shots", 2, 3, 10, "--head", "ridge"), plain)
        compare("`eval` again, with `--report`", self.ours(*command, "--report", self.scratch / "report"))

    def prediction(self) -> None:
        classifier = self.classifier
        for name, photos, plain in (
            ("256²", self.small, self.plain_small),
            ("24 MP", self.large, self.plain(self.large, 24)),
        ):
            for count in (1, 1000):
                folder = self.folder(photos, count)
                timing = self.ours("predict", classifier, folder, "--csv", self.scratch / "out.csv")
                compare(f"`predict`, {count:,} at {name}", timing, plain(count))
                timing = time_python("-c", IN_PYTHON, classifier, folder, FEWLEAF_CACHE=self.scratch / "cache")
                compare("the same in Python", timing, plain(count))
        self.ours(
            "fit", "--data", self.scratch / "support", "--out", self.scratch / "small", "--model", "builtin-small"
        )
        timing = self.ours("predict", self.scratch / "small", self.folder(self.small, 1000))
        compare("`predict`, 1,000 at 256², `builtin-small`", timing, self.plain_small(1000))
        capped = {"ONEDNN_MAX_CPU_ISA": "AVX2"}
        timing = self.ours("predict", classifier, self.folder(self.small, 48), **capped)
        compare("`predict`, 48 at 256², no bf16", timing, self.plain(self.small, 48, **capped)(48))

    def decoding(self) -> None:
        ours = min(timeit.repeat(lambda: read_square(self.large[0], 224), number=1, repeat=5))
        full = min(timeit.repeat(lambda: Image.open(self.large[0]).resize((224, 224)), number=1, repeat=5))
        size = self.large[0].stat().st_size / 1e6
        compare(f"100 decodes of a 24 MP, {size:.1f} MB JPEG to 224²", Timing(100 * ours, None, ""), 100 * full)

    def listing(self) -> None:
        tenfold = self.scratch / "tenfold"
        for photo in self.small:
            (tenfold / photo.parent.name).mkdir(parents=True, exist_ok=True)
            for copy in range(10):  # distinct files of one picture: the hard case for finding copies
                (tenfold / photo.parent.name / f"{copy}{photo.name}").write_bytes(photo.read_bytes() + bytes(copy))
        for folder, count in ((self.data / "plantvillage", len(self.small)), (tenfold, 10 * len(self.small))):
            plain, load = (
                time_plain("folders", folder).seconds,
                "import sys, fewleaf; fewleaf.load_collection(sys.argv[1])",
            )
            for state in ("empty cache", "cached"):
                timing = time_python("-c", load, folder, FEWLEAF_CACHE=self.scratch / "listing")
                compare(f"listing and checking {count:,} photos, {state}", timing, plain)
            compare(
                "`data audit --model none`, cached",
                self.ours("data", "audit", folder, "--model", "none", cache="listing"),
                plain,
            )

    def training(self) -> None:
        data, run = self.data / "tuning" / "beans", self.scratch / "probe"
        trained, tested = self.ours("train", "--data", data, "--out", run), self.ours("test", run, "--data", data)
        plain = time_plain("probe", data, "vit_base_patch14_dinov2.lvd142m").seconds
        compare(
            "`train` (`probe`) and `test`, 210 photos",
            trained._replace(seconds=trained.seconds + tested.seconds),
            plain,
        )
        for recipe in ("finetune", "qst"):
            ours, plain = map(float, time_python("-m", "benchmarks.steps", data, recipe).output.split())
            compare(f"one step of `{recipe}`", Timing(ours, None, ""), plain)

    def others(self) -> None:
        beans, severity = self.data / "tuning" / "beans", self.data / "coffee-severity"
        compare(
            "`test`, a classifier on 195 photos",
            self.ours("test", self.classifier, "--data", beans),
            self.plain_small(195),
        )
        compare("`export`", self.ours("export", self.classifier, "--out", self.scratch / "model.onnx"))
        for part in ("images", "masks"):
            (self.scratch / "five" / part).mkdir(parents=True)
            for path in sorted((severity / "support" / part).iterdir())[-5:]:
                shutil.copy(path, self.scratch / "five" / part)
        timing = self.ours("severity", "--support", self.scratch / "five", severity / "check" / "images")
        compare("`severity`, 5 masks and 50 photos", timing)


PARTS = ["evaluation", "prediction", "decoding", "listing", "training", "others"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("run", help="a vitrelnet run")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    os.environ.pop("FEWLEAF_CACHE_GB", None)
    comparison_header()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.data.resolve(), options.run, Path(scratch))
        for part in options.parts:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
