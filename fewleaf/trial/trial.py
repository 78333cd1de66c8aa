"""A card of photos and a sheet of plots, as tidy rows."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, TypeVar

from fewleaf.data.exif import capture_time, gps_position
from fewleaf.data.walk import find_photos
from fewleaf.diagnosis.classifiers import PredictorLike, open_predictor
from fewleaf.errors import FewleafError, some
from fewleaf.files import StrPath
from fewleaf.model.classifier import UNKNOWN, Diagnosis
from fewleaf.progress import note, track
from fewleaf.severity.measurement import NO_LEAF, Measurement
from fewleaf.trial.checked import Checked, read_sample, shuffled
from fewleaf.trial.columns import EXIF, SEVERITY
from fewleaf.trial.dates import photo_days
from fewleaf.trial.incidence import incidence_rows
from fewleaf.trial.intervals import student
from fewleaf.trial.sheet import Sheet

Record = dict[str, Any]
Result = TypeVar("Result", Diagnosis, Measurement)


class Plot(NamedTuple):
    """On one date."""

    cells: Record
    photos: list[Path]


class Trial:
    """`photos` are photos or folders. `plots` is a table with a column of photos, folders or plots, and any others.

    Its summaries are lists of rows, which `pandas.DataFrame` takes as they are.
    """

    def __init__(
        self, photos: StrPath | Iterable[StrPath], plots: StrPath | None = None, *, encoding: str | None = None
    ) -> None:
        self.photos = find_photos(photos)
        self._times = {photo: capture_time(photo) for photo in track(self.photos, "Reading dates", len(self.photos))}
        self._days, self.encoding = photo_days(self._times), encoding
        self._sheet = None if plots is None else Sheet(Path(plots), self._days, encoding)
        self.columns = [*(self._sheet.columns if self._sheet else ["folder"]), *EXIF]

    def describe(self, photo: StrPath) -> Record:
        """A photo's row of the sheet, and when and where it was taken."""
        if (photo := Path(photo)) not in self._times:
            raise FewleafError(f"{photo} is not one of the trial's `photos`.")
        time, (latitude, longitude) = self._times[photo], gps_position(photo) or (None, None)
        return self._cells(photo) | dict(zip(EXIF[1:], (time and str(time), latitude, longitude), strict=True))

    def texts(self) -> set[object]:
        """All the text that `describe` can give."""
        return {*self.columns, *(cell for photo in self.photos for cell in self._cells(photo).values())}

    def sample(self, seed: int = 0) -> list[Path]:
        """The plots' photos in a random order. Check as many as there is time for, from the first on."""
        return shuffled(self._sheet.rows if self._sheet else self.photos, seed)

    def incidence(
        self,
        classifier: PredictorLike,
        checked: Checked | None = None,
        diagnoses: Iterable[Diagnosis] | None = None,
    ) -> list[Record]:
        """A row for each plot, date and class.

        `checked`, the true labels of a random sample, corrects for the classifier's errors. It is a table, class
        folders, or a mapping of photos to labels. `diagnoses`, in the order of `photos`, saves making them again.
        """
        model = open_predictor(classifier)
        truths = None if checked is None else read_sample(checked, self.photos, model, self.encoding)
        if diagnoses is None:
            diagnoses = track(model.diagnose(self.photos, cached=True), "Diagnosing", len(self.photos))
        answers = {photo: _named(each, model.multi_label) for photo, each in self._with(diagnoses) if not each.error}
        counted = incidence_rows([plot.photos for plot in self.plots], model.classes, answers, truths)
        return [plot.cells | row for plot, rows in zip(self.plots, counted, strict=True) for row in rows]

    def severity(self, measurements: Iterable[Measurement]) -> list[Record]:
        """A row for each plot and date, from measurements in the order of `photos`."""
        found = {photo: each.without_mask() for photo, each in self._with(measurements)}
        return [plot.cells | _mean_severity([found[photo] for photo in plot.photos]) for plot in self.plots]

    @cached_property
    def plots(self) -> list[Plot]:
        """In the sheet's order, and then by date. A column is kept if it has one value in each plot."""
        sheet, groups = self._sheet, defaultdict[tuple, dict[Any, list[Path]]](lambda: defaultdict(list))
        for photo in sorted(sheet.rows, key=sheet.rows.__getitem__) if sheet else self.photos:
            groups[sheet.plot_of(photo) if sheet else (photo.parent,)][self._cells(photo)["date"]].append(photo)
        members = [days[day] for days in groups.values() for day in sorted(days, key=lambda day: day or "")]
        mixed = {
            name: None
            for photos in members
            for first in [self._cells(photos[0])]
            for photo in photos
            for name, cell in self._cells(photo).items()
            if cell != first[name]
        }
        if mixed:
            note(f"Left out of the summary, since it varies within a plot: {some(mixed, 20)}.")
        plots = []
        for photos in members:
            cells = {name: cell for name, cell in self._cells(photos[0]).items() if name not in mixed}
            if sheet and sheet.is_nameless:
                cells = {"folder": sheet.plot_of(photos[0])[0]} | cells
            plots.append(Plot(cells, photos))
        undated = [each.photos for each in plots if not each.cells["date"]]
        if pooled := [photos[0].parent for photos in undated if len({photo.parent for photo in photos}) > 1]:
            note(f"Without dates, a plot's folders count as one visit ({some(pooled)}). Name them as 2026-06-03.")
        return plots

    def _with(self, results: Iterable[Result]) -> Iterator[tuple[Path, Result]]:
        for photo, result in zip_longest(self.photos, results):
            if (
                photo is None
                or result is None
                or (result.path and os.path.abspath(result.path) != os.path.abspath(photo))
            ):
                raise FewleafError("Expected a result for each photo, in the order of `photos`.")
            yield photo, result

    def _cells(self, photo: Path) -> Record:
        day, sheet = self._days[photo].date, self._sheet
        if not sheet:
            return {"folder": str(photo.parent), "date": day and day.isoformat()}
        row = sheet.rows.get(photo)
        cells = {name: (row and row.cells[at]) or None for name, at in sheet.columns.items()}
        return cells | {"date": (row and sheet.day_of(row)[0]) or (day and day.isoformat())}


def _named(diagnosis: Diagnosis, multi_label: bool) -> frozenset | None:
    """With several labels, none at all is an answer too: no to each."""
    if diagnosis.label == UNKNOWN:
        return frozenset() if multi_label else None
    return frozenset(diagnosis.label.split(";") if multi_label else [diagnosis.label])


def _mean_severity(found: list[Measurement]) -> Record:
    """The photo is the unit, since the leaves in one share its light."""
    shares, errors = [each.severity for each in found if each.severity is not None], Counter(m.error for m in found)
    leaves = [leaf for each in found for leaf in each.leaves]
    means = (
        fmean(values) if (values := [getattr(leaf, key) for leaf in leaves]) and None not in values else None
        for key in ("lesions", "leaf_cm2", "symptom_cm2")
    )
    apart = errors[NO_LEAF], len(found) - len(shares) - errors[NO_LEAF]
    return dict(zip(SEVERITY, (len(shares), len(leaves), *student(shares), *means, *apart), strict=True))
