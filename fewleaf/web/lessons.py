"""Editing what is taught, and undoing an edit without touching what was taught since."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from torch import Tensor

from fewleaf.data.names import folded
from fewleaf.diagnosis.examples import Example, name_of, replaced_by
from fewleaf.diagnosis.taught import TaughtClassifier, require_room
from fewleaf.errors import FewleafError, some
from fewleaf.model.classifier import UNKNOWN

MAX_CLASS_NAME = 200


class Lesson(NamedTuple):
    example: Example
    embedding: Tensor

    def labelled(self, label: Any) -> "Lesson":
        return self._replace(example=self.example._replace(label=label))


@dataclass
class Change:
    """The two sides hold only the photos that it touched, by digest; None is a photo that is not taught."""

    text: str
    before: dict[str, Lesson | None]
    after: dict[str, Lesson | None]
    classes_before: list[Any]
    classes_after: list[Any]
    listed: dict[int, bool]
    is_undo: bool = False

    def then(self, later: Self) -> Self:
        before, after = later.before | self.before, self.after | later.after
        return replace(later, before=before, after=after, classes_before=self.classes_before)


@dataclass
class Draft:
    """What is taught, free to edit. `classes` is in the page's order, and includes those with no photo yet."""

    lessons: dict[str, Lesson]
    classes: list[Any]
    listed: dict[int, bool] = field(default_factory=dict)  # rows that leave or rejoin the review list
    text: str = ""  # what was done, in words

    @classmethod
    def of(cls, classifier: TaughtClassifier, names: Sequence[str]) -> Self:
        pairs = zip(classifier.examples, classifier.embeddings, strict=True)
        return cls({example.digest: Lesson(example, row) for example, row in pairs}, page_classes(classifier, names))

    def since(self, earlier: Self) -> Change:
        both = earlier.lessons.keys() | self.lessons.keys()
        touched = [digest for digest in both if _label(earlier.lessons.get(digest)) != _label(self.lessons.get(digest))]
        before, after = ({digest: draft.lessons.get(digest) for digest in touched} for draft in (earlier, self))
        return Change(self.text, before, after, earlier.classes, self.classes, self.listed)

    def add_class(self, name: str) -> Any:
        """The class that a typed name means, which is made if there is none."""
        if (label := self._find(name)) is None:
            self.classes.append(label := self._new_label(name))
            self.text = f"Added the class {label}"
        return label

    def teach(self, lessons: Iterable[Lesson]) -> list[Example]:
        """Gives the examples that gave way, as copies of these photos under another label."""
        new = {lesson.example.digest: lesson for lesson in lessons}
        held = [lesson.example for digest, lesson in self.lessons.items() if digest not in new]
        examples = [lesson.example for lesson in new.values()]
        copies = [example for example, gone in zip(held, replaced_by(examples, held), strict=True) if gone]
        self.forget([example.digest for example in copies])
        self.lessons |= new
        require_room(len(self.lessons))
        self.text = f"Taught {counted([e.name for e in examples])} as {some(dict.fromkeys(e.label for e in examples))}"
        if copies:
            self.text += f", and dropped a copy with another label ({some(example.name for example in copies)})"
        return copies

    def teach_part(self, lessons: Iterable[Lesson], earlier: Change | None) -> list[str]:
        """A part of an upload, with its labels as typed. Gives what the user must hear of photos labelled two ways."""
        labels = {digest: _label(lesson) for digest, lesson in earlier.after.items() if lesson} if earlier else {}
        agreed, problems = [], []
        for lesson in lessons:
            label = self.add_class(lesson.example.label)
            if (first := labels.setdefault(lesson.example.digest, label)) == label:
                agreed.append(lesson.labelled(label))
            else:
                problems.append(f"{lesson.example.name}: not taught as {label}, since the same photo came as {first}")
        for copy in self.teach(agreed):
            problems.append(f"{copy.name}: no longer taught as {copy.label}, since a copy came with another label")
        if earlier:
            self.text = f"Taught {len(labels.keys() & self.lessons.keys()):,} photos"
        return problems

    def forget(self, digests: Iterable[str]) -> None:
        gone = [self.lessons.pop(digest).example.name for digest in digests if digest in self.lessons]
        self.text = f"No longer teaching {counted(gone)}"

    def rename(self, old: str, new: str) -> None:
        """Onto another class's name, it merges the two."""
        label, target = self._existing(old), self._find(new)
        if target in (None, label):
            target = self.classes[self.classes.index(label)] = self._new_label(new)
            self.text = f"Renamed {label} to {target}"
        else:
            self.classes.remove(label)
            self.text = f"Merged {label} into {target}"
        self.lessons |= {digest: self.lessons[digest].labelled(target) for digest in self._taught_as(label)}

    def delete_class(self, name: str) -> None:
        self.classes.remove(label := self._existing(name))
        self.forget(self._taught_as(label))
        self.text = f"Deleted the class {label}"

    def revert(self, change: Change) -> None:
        self.classes = [
            each for each in self.classes if each in change.classes_before or each not in change.classes_after
        ]
        for at, label in enumerate(change.classes_before):
            if label not in self.classes and label not in change.classes_after:
                self.classes.insert(at, label)
        for digest, earlier in change.before.items():
            if _label(self.lessons.get(digest)) == _label(change.after[digest]):  # a later lesson stands
                self.lessons.pop(digest, None)
                self.lessons |= {digest: earlier} if earlier else {}
        self.listed, self.text = {number: not listed for number, listed in change.listed.items()}, change.text

    def _find(self, name: str) -> Any:
        alike = [label for label in self.classes if folded(name_of(as_text(label))) == folded(name_of(name))]
        return min(alike, key=lambda label: as_text(label) != name, default=None)

    def _existing(self, name: str) -> Any:
        if (label := self._find(name)) is None:
            raise FewleafError(f"There is no longer a class {name}.")
        return label

    def _new_label(self, typed: str) -> Any:
        name = name_of(typed)
        if not 0 < len(name) <= MAX_CLASS_NAME:
            raise FewleafError(f"Give the class a name, of at most {MAX_CLASS_NAME} letters.")
        if name.casefold() == UNKNOWN:
            raise FewleafError(f"“{name}” is the answer for a photo that fits no class. Choose another name.")
        if all(isinstance(lesson.example.label, str) for lesson in self.lessons.values()):
            return name
        if not name.isdecimal():
            raise FewleafError("This classifier's classes are numbers, so a new one must be a number too.")
        return int(name)

    def _taught_as(self, label: Any) -> list[str]:
        return [digest for digest, lesson in self.lessons.items() if lesson.example.label == label]


def page_classes(classifier: TaughtClassifier, names: Sequence[str]) -> list[Any]:
    """In the order in which they were made, so that a class keeps its place and its key."""
    taught = {as_text(label): label for label in classifier.classes}
    spelled = {folded(name): name for name in taught}
    numbered = not all(isinstance(label, str) for label in taught.values())
    ordered = dict.fromkeys([*(name if name in taught else spelled.get(folded(name), name) for name in names), *taught])
    return [taught.get(name, int(name) if numbered and name.isdecimal() else name) for name in ordered]


def as_text(label: Any) -> str:
    """A class may be a number, or a folder's name that is not UTF-8, which neither SQLite nor a form can carry."""
    return str(label).encode(errors="backslashreplace").decode()


def counted(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{len(names):,} photos"


def _label(lesson: Lesson | None) -> Any:
    return lesson and lesson.example.label
