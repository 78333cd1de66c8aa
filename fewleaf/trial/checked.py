"""The random sample of a trial's photos that the user has checked."""

import os
import random
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from fewleaf.data.columns import is_our_output, read_columns
from fewleaf.data.loading import load_collection
from fewleaf.data.names import bare_name, folded
from fewleaf.data.photos import digest_of
from fewleaf.data.tables import read_table
from fewleaf.errors import FewleafError, option, some
from fewleaf.files import StrPath
from fewleaf.model.classifier import Classifier
from fewleaf.parallel import thread_map
from fewleaf.progress import note

Checked = StrPath | Mapping[Any, Any]
Said = list[tuple[Path, Sequence[Any]]]
OTHER = "other"


class Sample(dict[Path, frozenset]):
    """Each checked photo's true classes."""


def shuffled(photos: Iterable[Path], seed: int = 0) -> list[Path]:
    """However many are checked from the top, they are a random sample."""
    order = sorted(photos)
    random.Random(seed).shuffle(order)
    return order


def read_sample(
    checked: Checked, photos: Sequence[Path], classifier: Classifier, encoding: str | None = None
) -> Sample:
    """From a table of photos and labels, class folders that hold copies, or a mapping of photos to labels."""
    if isinstance(checked, Sample):
        return checked
    if isinstance(checked, Mapping):
        source = option("checked")
        said: Said = [(Path(photo), _as_list(labels)) for photo, labels in checked.items()]
    else:
        source, path = os.fspath(checked), Path(checked)
        if not path.exists():
            raise FewleafError(f"There is no checked sample at {path}.")
        said = _in_folders(path, photos) if path.is_dir() else _in_table(path, photos, classifier, encoding)
    ours, sample = {os.path.abspath(photo): photo for photo in photos}, Sample()
    classes = _classes_for({label for _, labels in said for label in labels}, classifier.classes, source)
    if strangers := [photo for photo, _ in said if os.path.abspath(photo) not in ours]:
        note(f"{source}: left out what is not among the trial's photos: {some(strangers, 20)}.")
    for given, labels in said:
        truth = frozenset(classes[label] for label in labels if label in classes)
        if (photo := ours.get(os.path.abspath(given))) and sample.setdefault(photo, truth) != truth:
            raise FewleafError(f"{source} labels {photo} twice, and differently. Keep one row, with ; between labels.")
    # On the photos that it learned from, a classifier would seem never to err.
    learned = classifier.provenance.digests
    if taught := [photo for photo in sample if photo.is_file() and digest_of(photo) in learned]:
        note(f"{source}: left out what the classifier learned from: {some(taught)}.")
    for photo in taught:
        del sample[photo]
    if not sample:
        raise FewleafError(
            f"{source} labels none of the trial's photos{', besides those that were taught' * bool(taught)}. "
            "Label a random sample of them."
        )
    return sample


def _as_list(labels: Any) -> list:
    if isinstance(labels, str):
        return [label.strip() for label in labels.split(";")]
    return list(labels) if isinstance(labels, Iterable) else [labels]


def _in_table(path: Path, photos: Sequence[Path], classifier: Classifier, encoding: str | None) -> Said:
    table = read_table(path, encoding)
    if is_our_output(table):
        raise FewleafError(
            f"{path} holds fewleaf's own answers, which check nothing. "
            "Save the photos that you checked and their true labels alone, under the headers `image,label`."
        )
    if table.keys[:2] == ["path", "label"] and "reason" in table.keys:
        raise FewleafError(f"{path} holds suggested photos, which are no random sample. Teach them, and check others.")
    separator = None if classifier.multi_label else ";"
    said = read_columns(table, {"group_column": "none", "label_separator": separator}, photos)
    if not said.label:
        raise FewleafError(f"{path} has no labels. Add a column headed `label`.")
    if said.missing:
        note(f"{path}: no such photo: {some((each.path for each in said.missing), 20)}.")
    return [(row.photo, row.labels) for row in said.rows if row.labels is not None]


def _in_folders(folder: Path, photos: Sequence[Path]) -> Said:
    copies = load_collection(folder, min_classes=1).photos
    sizes = {copy.path.stat().st_size for copy in copies}
    alike = [photo for photo in photos if photo.is_file() and photo.stat().st_size in sizes]
    originals = dict(zip(thread_map(digest_of, alike), alike, strict=True))
    return [(originals.get(copy.digest, copy.path), copy.labels) for copy in copies]


def _classes_for(labels: set[Any], classes: Sequence[Any], source: str) -> dict[Any, Any]:
    """The class that each label means, whatever its letter case. A misspelt one would count against its own class."""
    found: dict[Any, Any] = {}
    for spell in (bare_name, folded, str):  # the closest spelling has the last word
        known = {spell(str(name)): name for name in classes}
        found |= {label: known[key] for label in labels if (key := spell(str(label))) and key in known}
    if strange := sorted(repr(label) for label in labels - found.keys() if folded(str(label)) != OTHER):
        raise FewleafError(
            f"{source} has the label {some(strange)}, and the classes are {some(classes, 20)}. "
            f"Correct it, or write `{OTHER}` for a photo that shows none of them."
        )
    return found
