"""The one place where folders, tables and file names meet. Each disagreement is refused or reported."""

import os
from collections import defaultdict
from pathlib import Path

from fewleaf.data.collection import LeftOut, Listing, Photo
from fewleaf.data.columns import Columns, Labels, Row
from fewleaf.data.names import bare_name, copy_groups, could_be_class
from fewleaf.data.reading import Reading
from fewleaf.data.sources import Sources, gather
from fewleaf.errors import FewleafError, option, some

_NEEDED = "Put each class's photos in a folder of its own, or add a table with the columns `image,label`."


def list_photos(path: Path, reading: Reading) -> tuple[Path, Listing]:
    """The folder that photos are named from, and what it holds."""
    sources = gather(path, reading)
    return sources.root, _Join(sources, reading).listing()


class _Join:
    def __init__(self, sources: Sources, reading: Reading) -> None:
        self.sources, self.reading, self.folders, self.tables = sources, reading, sources.folders, sources.tables
        for name, role in (("label_column", "label"), ("group_column", "group")):
            asked = reading.get(name)
            if asked not in (None, "none") and not any(getattr(said, role) for said in self.tables):
                found = some((header for said in self.tables for header in said.table.header), 20) or "no table"
                raise FewleafError(f"{option(name, asked)} names no column in {sources.root}. Found: {found}.")
        self.rows: dict[Path, list[tuple[Columns, Row]]] = defaultdict(list)
        for said in self.tables:
            for row in said.rows:
                self.rows[row.photo].append((said, row))
        self.photos = list(self.rows) if sources.table_given else list(dict.fromkeys([*sources.photos, *self.rows]))
        self.label_tables = [said for said in self.tables if said.label]
        self.listed = {row.photo: row.labels for said in self.tables for row in said.rows if row.labels is not None}
        self.known = {bare_name(label) for labels in set(self.listed.values()) for label in labels}
        self.table_chosen = bool(self.label_tables and (sources.table_given or reading.get("label_column")))
        self.level = self._level()
        self.classes = self.folders.classes(self.level)
        self.ignored = list(sources.ignored)

    def listing(self) -> Listing:
        by_folder = self._labelled_by_folders()
        by_table = {photo: self._table_labels(photo) for photo in self.listed if photo not in by_folder}
        labels = by_table | {photo: (name,) for photo, name in by_folder.items() if name}
        folder_splits = {self.folders.places[photo.parent].split for photo in labels}
        photos = [
            Photo(photo, labels[photo], split, group_name=self._group(photo))
            for photo in labels
            for split in self._splits(photo, folder_splits)
        ]
        if not by_folder and len({photo.split for photo in photos}) == 1 and self._lone_table():
            photos = [photo._replace(split=None) for photo in photos]
        copies = copy_groups(photos)
        photos = [photo._replace(group=copy) if copy else photo for photo, copy in zip(photos, copies, strict=True)]
        listing = Listing(photos, self._left_out(labels, bool(by_table)), ignored=self.ignored)
        if by_folder and not by_table and not self.sources.table_given:
            listing.class_folders = {name: folder for folder, name in reversed(self.classes.items())}
        dividing = [said for said in self.tables if said.split or said.table.path in self.sources.table_splits]
        listing.sources = {
            "classes": [said.cite(said.label) for said in self.label_tables if by_table]
            + [f"folder level {self.level}"] * bool(by_folder),
            "splits": ["folders"] * any(folder_splits) + [said.cite(said.split) for said in dividing],
            "groups": [said.cite(said.group) for said in self.tables if said.group] + ["file names"] * any(copies),
        }
        for said in self.tables:
            if unused := said.unused + ([] if by_table else said.label):
                listing.ignored.append(said.cite(unused))
            if said.table.guessed_encoding:
                listing.guessed.append(f"{said.table.path.name} is in {said.table.guessed_encoding}")
        return listing

    def _level(self) -> int | str:
        """The level of folders that holds the classes. A table's labels can tell which."""
        if (asked := self.reading.get("class_level")) is not None:
            return asked
        names = {level: sorted(set(self.folders.classes(level).values())) for level in self.folders.levels()}
        if len(names) > 1 and not (self.known or self.table_chosen):
            readings = (f"{option('class_level', level)} for {some(each, 4)}" for level, each in names.items())
            raise FewleafError(
                f"In {self.sources.root}, more than one level of folders could hold the classes. "
                f"Say which: {'; '.join(readings)}."
            )
        return max(names, key=lambda level: len(self.known & set(map(bare_name, names[level]))))

    def _labelled_by_folders(self) -> dict[Path, str | None]:
        """The photos for which the folders speak and no table does. Each split has a source of its own."""
        filed = {photo: self.classes.get(photo.parent) for photo in self.photos}
        if not self.known:
            return filed if self._folders_will_do(set(filter(None, filed.values()))) else {}
        splits: dict[str, dict[Path, str | None]] = defaultdict(dict)
        for photo, name in filed.items():
            splits[self._splits(photo, set())[0] or "train"][photo] = name
        plain = all(said.plainly_labels for said in self.label_tables)
        by_folder: dict[Path, str | None] = {}
        doubts = []
        for members in splits.values():
            names, listed = set(filter(None, members.values())), not members.keys().isdisjoint(self.listed)
            shared = not self.known.isdisjoint(map(bare_name, names))
            rival = len(names) > 1 and any(map(could_be_class, names))
            chosen = self.reading.get("class_level") and not (listed and self.reading.get("label_column"))
            if (chosen and (shared or rival or len(splits) == 1)) or (shared and not listed):
                by_folder |= members
            elif shared or (rival and not (plain and listed)):  # north/ and south/ are no rival to a `label` column
                doubts += self._disagreements({photo: name for photo, name in members.items() if name})
        if doubts and not self.table_chosen:
            raise FewleafError(
                f"In {self.sources.root}, the folders and {some(said.table.path.name for said in self.label_tables)} "
                f"disagree: {'; '.join(doubts)}. Say which holds the labels: "
                f"{option('class_level', self.level)} for {some(sorted(set(self.classes.values())))}, or "
                f"{option('label_column', ','.join(self.label_tables[0].label))} for "
                f"{some(sorted({label for labels in self.listed.values() for label in labels}))}."
            )
        self.ignored += [f"the folders, although {' and '.join(doubts)}"] * bool(doubts)
        return by_folder

    def _folders_will_do(self, names: set[str]) -> bool:
        """Where no table gives a label: whether the folders are meant to, or a table is yet to be filled in."""
        level, has_classes = self.reading.get("class_level"), any(map(could_be_class, names))
        for said in self.tables if not level else ():
            if said.label and (self.table_chosen or not has_classes):
                return False
            meant = self.sources.table_given or said.table.path.stem.lower() in ("train", "labels")
            if said.why_no_labels and (not has_classes or (meant and said.unused)):
                raise FewleafError(said.why_no_labels)
        if not names:
            lacking = f"no folders at {option('class_level', level)}" if level else "no classes"
            raise FewleafError(f"{self.sources.root} holds {len(self.photos)} loose photos and {lacking}. {_NEEDED}")
        return True

    def _disagreements(self, filed: dict[Path, str]) -> list[str]:
        wrong = [
            f"{self._name(photo)} is listed as {'+'.join(labels) or 'none'}"
            for photo, name in filed.items()
            if photo in self.listed and bare_name(name) not in map(bare_name, labels := self._table_labels(photo))
        ]
        rowless = sorted(set(filed.values()) - {name for photo, name in filed.items() if photo in self.rows})
        return [some(wrong, 2)] * bool(wrong) + [f"no rows for {some(f'{name}/' for name in rowless)}"] * bool(rowless)

    def _table_labels(self, photo: Path) -> Labels:
        said = {frozenset(map(str.casefold, row.labels)): row for _, row in self.rows[photo] if row.labels is not None}
        if len(said) > 1 and not self.reading.get("multi_label_rows"):
            both = " and ".join(f"{'+'.join(row.labels or ['none'])} in {row.where}" for row in said.values())
            raise FewleafError(
                f"{self._name(photo)} is labelled {both}. If it has all those labels, give "
                f"{option('multi_label_rows', True)}; if one is wrong, correct it, or give the right table's path."
            )
        return tuple(label for row in said.values() for label in row.labels or ())

    def _lone_table(self) -> bool:
        """Kaggle's train.csv and train_images/ divide nothing."""
        first, *others = self.label_tables
        return not (
            others or any(said.split for said in self.tables) or self.folders.places[first.table.path.parent].split
        )

    def _splits(self, photo: Path, folder_splits: set[str | None]) -> list[str | None]:
        """One split; or several for a photo that two tables list, which `check` then reports as a leak."""
        filed = self.folders.places[photo.parent].split
        said = {row.split or self.sources.table_splits.get(of.table.path): row for of, row in self.rows.get(photo, ())}
        said.pop(None, None)
        for split, row in said.items():
            # A table may cut a validation set out of train/, but not contradict the folder that holds one.
            clash = split != filed and split in folder_splits if filed == "train" else filed not in (None, split)
            if clash and not self.sources.table_given:
                raise FewleafError(
                    f"{self._name(photo)} lies in a {filed} folder, but {row.where} puts it in {split}. "
                    "Move the photo or correct the row, or give the table's own path to follow the table."
                )
        return list(said) or [filed]

    def _group(self, photo: Path) -> str:
        said = {row.group: row.where for _, row in self.rows.get(photo, ()) if row.group}
        if len(said) > 1:
            both = " and ".join(f"{group!r} in {where}" for group, where in said.items())
            raise FewleafError(
                f"{self._name(photo)} has the groups {both}. Correct one, or choose with {option('group_column')}."
            )
        return next(iter(said), "")

    def _left_out(self, labels: dict[Path, Labels], by_table: bool) -> list[LeftOut]:
        left_out = [item for said in self.tables if said.label or said.group for item in said.missing]
        cause = "not in the table" if by_table or self.sources.table_given else "not in a class folder"
        idle = self.folders.counts.keys() - {photo.parent for photo in (*labels, *self.rows)}
        idle = {folder for folder in idle if by_table or self.folders.places[folder].excluded}
        for photo in dict.fromkeys([*self.rows, *self.sources.photos]):
            if photo not in labels and photo.parent not in idle:
                blank = (f"{row.where}: no label" for said, row in self.rows.get(photo, ()) if said.label)
                left_out.append(LeftOut(photo, "unlabelled", next(blank, cause)))
        for folder in sorted(idle):  # such as Kaggle's test_images/: named once, not photo by photo
            why = self.folders.places[folder].excluded or cause
            self.ignored.append(f"{self.folders.counts[folder]:,} in {self._name(folder)}/ ({why})")
        return left_out

    def _name(self, photo: Path) -> str:
        return os.path.relpath(photo, self.sources.root).replace(os.sep, "/")
