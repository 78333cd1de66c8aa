"""Diagnosing a card full of photos, on one process or several, and counting the answers by folder."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from fewleaf.distributed import Distributed
from fewleaf.model.classifier import Classifier, Diagnosis
from fewleaf.parallel import batched
from fewleaf.progress import track


class BatchDiagnosis:
    """Iterating gives each photo with its diagnosis, in order, and fills `counts`."""

    def __init__(self, classifier: Classifier, paths: Sequence[Path], *, cached: bool = False) -> None:
        self.cached = cached
        self.classifier, self.paths, self.processes = classifier, paths, Distributed()
        self.counts: dict[str, Counter[str]] = defaultdict(Counter)
        self.totals: Counter[str] = Counter()
        self.unreadable: Counter[str] = Counter()

    def __iter__(self) -> Iterator[tuple[Path, Diagnosis]]:
        for path, diagnosis in zip(self.paths, track(self._diagnoses(), "Diagnosing", len(self.paths)), strict=True):
            folder = str(path.parent)
            self.totals[folder] += 1
            if diagnosis.error:
                self.unreadable[folder] += 1
            else:
                label = str(diagnosis.label)
                self.counts[folder].update(label.split(";") if self.classifier.multi_label else [label])
            yield path, diagnosis

    def folders(self) -> list[dict]:
        return [
            {"folder": folder, "photos": total, "unreadable": self.unreadable[folder], "counts": self.counts[folder]}
            for folder, total in self.totals.items()
        ]

    def _diagnoses(self) -> Iterator[Diagnosis]:
        if self.processes.size == 1:
            yield from self.classifier.diagnose(self.paths, cached=self.cached)
            return
        for batch in batched(self.paths, 400 * self.processes.size):
            own = list(self.classifier.diagnose(batch[self.processes.share(len(batch))], cached=self.cached))
            yield from chain.from_iterable(self.processes.all_gather(own))
