"""Times each feature as a whole process, from the command line and from Python, beside what a user would write.

Each runs at two sizes, from a cache that holds only the int8 graphs. DATA is laid out as docs/accuracy.md says.
benchmarks/meta_train.py times the whole default meta-train.
"""

import argparse
import os
import tempfile
import timeit
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from benchmarks.harness import (
    Timing,
    compare,
    comparison_header,
    print_header,
    print_row,
    time_fewleaf,
    time_plain,
    time_python,
)
from benchmarks.workloads import Workloads
from fewleaf.data.framing import read_square

_GRAPHS, _DINO = "graphs-1.sqlite", "vit_base_patch14_dinov2.lvd142m"
PRELUDE = """
import sys; from pathlib import Path; import fewleaf
data, out, model = sys.argv[1:]; photos = sorted(Path(data).rglob("*.[jJ][pP][gG]"))
"""


class Work(NamedTuple):
    """In `commands`, {data}, {out} and {model} stand for what `python` knows by those names."""

    data: Path
    commands: Sequence[str]
    python: str | None
    plain: float
    model: object = ""


class Bench:
    def __init__(self, inputs: Workloads, run: str) -> None:
        self.inputs, self.run = inputs, run

    def empty_cache(self) -> dict[str, Path]:
        (folder := self.inputs.new()).joinpath(_GRAPHS).symlink_to(self.inputs.scratch / _GRAPHS)
        return {"FEWLEAF_CACHE": folder}

    def timings(self, work: Work) -> tuple[Timing, Timing | None]:
        names, cache = {"data": work.data, "out": self.inputs.new() / "out", "model": work.model}, self.empty_cache()
        parts = [time_python("-m", *(w.format(**names) for w in line.split()), **cache) for line in work.commands]
        command_line = Timing(sum(part.seconds for part in parts), max(part.peak_gb for part in parts), "")
        if not work.python:
            return command_line, None
        arguments = work.data, self.inputs.new() / "out", work.model
        return command_line, time_python("-c", PRELUDE + work.python, *arguments, **self.empty_cache())

    def plain_embedding(self, photos: list[Path], sample: int) -> Callable[[int], float]:
        """Timed on one photo and on a sample, and extrapolated."""
        one = min(time_plain("embed", self.inputs.card(photos, 1)).seconds for _ in range(2))
        many = time_plain("embed", self.inputs.card(photos, sample)).seconds
        return lambda count: one + (many - one) * (count - 1) / (sample - 1)

    @cached_property
    def embedding(self) -> Callable[[int], float]:
        return self.plain_embedding(self.inputs.small, 96)

    @cached_property
    def large_embedding(self) -> Callable[[int], float]:
        return self.plain_embedding(self.inputs.large, 24)

    @cached_property
    def plain_episodes(self) -> Callable[[int], float]:
        timing = time_plain("meta_train", self.inputs.data / "plantvillage", 1)  # runs one more, to warm up
        return lambda count: timing.seconds + float(timing.output) * (count - 2)

    @cached_property
    def plain_probe(self) -> Callable[[int], float]:
        few, more = (time_plain("probe", self.inputs.labelled(count), _DINO).seconds for count in (20, 80))
        return lambda count: few + (more - few) * (count - 20) / 60

    def plain_scoring(self, count: int, report: bool) -> float:
        return self.embedding(count) + (time_plain("report", count, self.inputs.new()).seconds if report else 0)

    def taught(self, count: int, model: str = "builtin") -> Path:
        path = self.inputs.scratch / f"{model}-{count}"
        if not path.exists():
            support = self.inputs.labelled(count, skip=100 - count // 5)
            time_fewleaf("fit", "--data", support, "--model", model, "--out", path, **self.empty_cache())
        return path

    def meta_train(self, episodes: int) -> Work:
        command = f"fewleaf meta-train --data {{data}} --out {{out}} --episodes {episodes}"
        python = f"fewleaf.meta_train(data, out=out, episodes={episodes})"
        return Work(self.inputs.labelled(110, 10), [command], python, self.plain_episodes(episodes))

    def evaluate(self, count: int, report: bool = False) -> Work:
        command = "fewleaf eval --model {model} --data {data} --shots 1 3 --queries 3" + " --report {out}" * report
        python = None if report else "fewleaf.evaluate(model, data, shots=[1, 3], queries=3)"
        return Work(self.inputs.labelled(count), [command], python, self.plain_scoring(count, report), self.run)

    def fit(self, count: int) -> Work:
        python = "fewleaf.FewShotClassifier().fit(photos, [photo.parent.name for photo in photos]).save(out)"
        return Work(
            self.inputs.labelled(count), ["fewleaf fit --data {data} --out {out}"], python, self.embedding(count)
        )

    def predict(self, count: int, large: bool = False, model: str = "builtin") -> Work:
        photos, plain = (self.inputs.large, self.large_embedding) if large else (self.inputs.small, self.embedding)
        command = "fewleaf predict {model} {data} --csv {out}"
        python = "list(fewleaf.open_predictor(model).diagnose(photos))"
        return Work(self.inputs.card(photos, count), [command], python, plain(count), self.taught(25, model))

    def estimator(self, count: int) -> Work:
        return self.predict(count)._replace(python="fewleaf.FewShotClassifier.load(model).predict(photos)")

    def test(self, count: int, report: bool = False) -> Work:
        command = "fewleaf test {model} --data {data}" + " --report {out}" * report
        python = None if report else "fewleaf.validate(model, data)"
        return Work(self.inputs.labelled(count), [command], python, self.plain_scoring(count, report), self.taught(25))

    def train(self, count: int, backbone: str = "builtin-large") -> Work:
        data = self.inputs.labelled(count)
        commands = ["fewleaf train --data {data} --backbone {model} --out {out}", "fewleaf test {out} --data {data}"]
        python = "fewleaf.validate(fewleaf.train(data, backbone=model, out=out), data)"
        return Work(data, commands, python, self.plain_probe(count), backbone)

    def suggest(self, count: int) -> Work:
        command, python = "fewleaf suggest {data} --csv {out}", "fewleaf.suggest(data)"
        return Work(self.inputs.card(self.inputs.small, count), [command], python, self.embedding(count))

    def trial(self, count: int) -> Work:
        command, python = "fewleaf predict {model} {data} --summary {out}", "fewleaf.Trial(data).incidence(model)"
        return self.predict(count)._replace(commands=[command], python=python)

    def audit(self, count: int) -> Work:
        data = self.inputs.copied(count // len(self.inputs.small))
        command, python = "fewleaf data audit {data} --model none", "fewleaf.audit(data, model=None)"
        return Work(data, [command], python, time_plain("folders", data).seconds)

    def export(self, count: int) -> Work:
        out = self.inputs.new()
        command, python = "fewleaf export {model} --out {out}", "fewleaf.export_onnx(model, out)"
        return Work(out, [command], python, time_plain("export", out / "plain.onnx").seconds, self.taught(count))

    def severity(self, count: int) -> Work:
        data = self.inputs.card(sorted((self.inputs.data / "coffee-severity/check/images").iterdir()), count)
        command = "fewleaf severity --support {model} {data} --csv {out}"
        python = "list(fewleaf.SeverityEstimator().fit(model).measure(photos))"
        return Work(
            data, [command], python, time_plain("severity", self.inputs.masked, data).seconds, self.inputs.masked
        )

    def page(self, count: int) -> Work:
        data = self.inputs.card(self.inputs.small, count)
        return Work(data, ["benchmarks.page {model} {data}"], None, self.embedding(count), self.taught(25))

    def listing(self) -> None:
        for copies in (1, 10):
            data, cache = self.inputs.copied(copies), self.empty_cache()
            plain, load = (
                time_plain("folders", data).seconds,
                "import sys, fewleaf; fewleaf.load_collection(sys.argv[1])",
            )
            for state in ("empty cache", "cached"):
                work = f"listing and checking {copies * len(self.inputs.small):,} photos, {state}"
                compare(work, time_python("-c", load, data, **cache), plain)

    def extras(self) -> None:
        comparison_header()
        targets, cache = sorted((self.inputs.data / "targets").iterdir()), self.empty_cache()
        plain = self.embedding(sum(len(list(folder.glob("*/*"))) for folder in targets))
        command = ("eval", "--model", self.run, "--data", *targets)
        compare("`eval` on the targets, empty cache", time_fewleaf(*command, **cache), plain)
        compare("`eval` again", time_fewleaf(*command, **cache), plain)
        other = time_fewleaf(*command, "--shots", 2, 3, 10, "--head", "ridge", **cache)
        compare("`eval`, other shots and head", other, plain)

        self.listing()

        for recipe in ("finetune", "qst"):
            steps = time_python("-m", "benchmarks.steps", self.inputs.data / "tuning" / "beans", recipe, **cache)
            ours, plain = map(float, steps.output.split())
            compare(f"one step of `{recipe}`", Timing(ours, None, ""), plain)

        photo = self.inputs.large[0]
        ours = min(timeit.repeat(lambda: read_square(photo, 224), number=1, repeat=5))
        full = min(timeit.repeat(lambda: Image.open(photo).resize((224, 224)), number=1, repeat=5))
        compare("100 decodes of a 24 MP JPEG to 224²", Timing(100 * ours, None, ""), 100 * full)


# name: (what the size counts, two sizes, the work at a size)
FEATURES: dict[str, tuple[str, tuple[int, int], Callable[[Bench, int], Work]]] = {
    "meta-train": ("episodes", (4, 40), Bench.meta_train),
    "eval": ("photos", (40, 400), Bench.evaluate),
    "eval-report": ("photos", (40, 400), lambda bench, count: bench.evaluate(count, report=True)),
    "fit": ("photos", (25, 250), Bench.fit),
    "predict": ("photos", (1, 500), Bench.predict),
    "predict-estimator": ("photos", (1, 10), Bench.estimator),
    "predict-24mp": ("photos", (1, 100), lambda bench, count: bench.predict(count, large=True)),
    "predict-small": ("photos", (1, 500), lambda bench, count: bench.predict(count, model="builtin-small")),
    "predict-large": ("photos", (1, 100), lambda bench, count: bench.predict(count, model="builtin-large")),
    "suggest": ("photos", (20, 200), Bench.suggest),
    "trial": ("photos", (20, 200), Bench.trial),
    "test": ("photos", (25, 250), Bench.test),
    "test-report": ("photos", (25, 250), lambda bench, count: bench.test(count, report=True)),
    "train": ("photos", (40, 200), Bench.train),
    "train-dino": ("photos", (40, 400), lambda bench, count: bench.train(count, _DINO)),
    "audit": ("photos", (3400, 34000), Bench.audit),
    "export": ("examples", (25, 250), Bench.export),
    "severity": ("photos", (10, 100), Bench.severity),
    "page": ("photos", (20, 200), Bench.page),
}


def time_feature(bench: Bench, name: str, in_python: bool) -> None:
    (unit, sizes, work_at), cells = FEATURES[name], []
    for count in sizes:
        work, graphs = work_at(bench, count), bench.inputs.scratch / _GRAPHS
        work = work if in_python else work._replace(python=None)
        before = graphs.exists() and graphs.stat().st_size
        ours, python = bench.timings(work)
        if graphs.exists() and graphs.stat().st_size != before:  # that run also built a graph
            ours = bench.timings(work._replace(python=None))[0]
        ratios = [f"{work.plain / each.seconds:.1f}x" if each else "-" for each in (ours, python)]
        cells.append([f"{count:,}", f"{ours.seconds:.1f}", f"{work.plain:,.1f}", *ratios, f"{ours.peak_gb:.1f}"])
    counts, *rest = map(" → ".join, zip(*cells, strict=True))
    print_row(f"`{name}`", f"{counts} {unit}", *rest)


def main() -> None:
    parser, parts = argparse.ArgumentParser(description=__doc__), [*FEATURES, "extras"]
    parser.add_argument("data", type=Path)
    parser.add_argument("run", help="a vitrelnet run")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--python", action=argparse.BooleanOptionalAction, default=True, help="time the API too")
    options = parser.parse_args()
    os.environ.pop("FEWLEAF_CACHE_GB", None)
    print_header("work", "size", "command line, s", "plain, s", "ratio", "ratio in Python", "peak GB")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Workloads(options.data.resolve(), Path(scratch)), options.run)
        for part in options.parts:
            bench.extras() if part == "extras" else time_feature(bench, part, options.python)


if __name__ == "__main__":
    main()
