"""The scikit-learn faces of a classifier and of its embeddings."""

import io
import os
import warnings
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from PIL import Image
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from fewleaf.data.photos import as_bytes
from fewleaf.data.walk import find_photos
from fewleaf.diagnosis.examples import name_of
from fewleaf.diagnosis.suggestion import Suggestion, suggest
from fewleaf.diagnosis.taught import TaughtClassifier
from fewleaf.diagnosis.trust import Trust, assess
from fewleaf.errors import FewleafError, some
from fewleaf.files import StrPath
from fewleaf.model.classifier import Diagnosis
from fewleaf.model.opening import ModelLike, open_model

_ONE_PHOTO = str | bytes | os.PathLike | io.IOBase | Image.Image

if TYPE_CHECKING:  # scikit-learn has no types, and a class with an untyped base accepts any misspelt method

    class BaseEstimator:
        def get_params(self, deep: bool = True) -> dict[str, Any]: ...
        def set_params(self, **params: Any) -> Self: ...

    class ClassifierMixin:
        def score(self, X: Any, y: Any, sample_weight: Any = None) -> float: ...

    class TransformerMixin:
        def fit_transform(self, X: Any, y: Any = None) -> Any: ...
        def set_output(self, *, transform: str | None = None) -> Self: ...

else:
    from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin


class FewShotClassifier(ClassifierMixin, BaseEstimator):
    """Learns classes from a few photos each: paths, bytes, open files, PIL images or (height, width, 3) arrays.

    `model` is "builtin", "builtin-small", a run or a backbone's name. `head` is the model's own by default.
    `unknown` is how readily `diagnose` calls a strange photo that: "normal", "loose" or "off".
    """

    def __init__(
        self, model: ModelLike = "builtin", head: str | None = None, device: str | None = None, unknown: str = "normal"
    ) -> None:
        self.model, self.head, self.device, self.unknown = model, head, device, unknown

    def fit(self, X: Any, y: Any, groups: Any = None, *, unlabelled: Any = None) -> Self:
        """`groups` (leaf, plant or plot) are left out together when the classifier checks itself.

        `unlabelled` are photos to learn from as well, or a folder of them.
        """
        classifier = self._new()
        self._teach(classifier, X, y, groups)
        classifier.require_classes()
        if unlabelled is not None:
            is_folder = isinstance(unlabelled, str | os.PathLike)
            classifier.learn_from(find_photos(unlabelled) if is_folder else _photos(unlabelled))
        return self._adopt(classifier)

    def partial_fit(self, X: Any, y: Any, groups: Any = None, *, classes: Any = None) -> Self:
        """Adds photos or classes, and embeds only the new ones. `classes` are columns to keep even with no photos."""
        if classes is not None and (strange := set(_labels(y)) - set(_labels(classes))):
            raise FewleafError(f"`y` holds labels that are not in `classes`: {some(strange)}.")
        classifier = getattr(self, "classifier_", None) or self._new()
        self._teach(classifier, X, y, groups)
        return self._adopt(classifier, *_labels([] if classes is None else classes), *getattr(self, "classes_", ()))

    @torch.no_grad()
    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        if self.classifier_.multi_label:
            raise FewleafError("This classifier gives several labels a photo. Use `diagnose`.")
        scores = torch.cat([self.classifier_.scores(row[None]) for row in self.classifier_.encoder.embed(_photos(X))])
        chances = np.zeros((len(scores), len(self.classes_)))
        chances[:, np.isin(self.classes_, self.classifier_.classes)] = scores.double().softmax(-1)
        return chances

    def predict(self, X: Any) -> np.ndarray:
        """Always one of `classes_`, as scikit-learn requires. `diagnose` can also answer "unknown"."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def diagnose(self, X: Any) -> list[Diagnosis]:
        return list(self.fitted().diagnose(_photos(X)))

    def suggest(self, X: Any, count: int = 15) -> list[Suggestion]:
        """Which of the photos in a folder, or of a list of paths, to label next."""
        return suggest(X, self.fitted(), count)

    def trust(self) -> Trust:
        return assess(self.fitted())

    def save(self, path: StrPath, *, overwrite: bool = False) -> None:
        self.fitted().save(path, overwrite=overwrite)

    @classmethod
    def load(cls, path: StrPath, device: str | None = None) -> Self:
        classifier = TaughtClassifier.load(path, device)
        return cls(os.fspath(path), classifier.head_name, device, classifier.unknown)._adopt(classifier)

    def fitted(self) -> TaughtClassifier:
        """`classifier_`, with the present `unknown`, which can change with no new `fit`."""
        check_is_fitted(self)
        self.classifier_.set_unknown(self.unknown)
        return self.classifier_

    def _new(self) -> TaughtClassifier:
        return TaughtClassifier(open_model(self.model, self.device), self.head, self.unknown)

    def _teach(self, classifier: TaughtClassifier, X: Any, y: Any, groups: Any) -> None:
        photos, labels = _photos(X), _labels(y)
        check_consistent_length(photos, labels, groups)
        check_classification_targets(np.unique(labels).repeat(3))  # one photo a class is not a regression
        self.left_out_ = classifier.teach(photos, labels, None if groups is None else list(groups))
        if self.left_out_:
            warnings.warn(f"Left out {some(self.left_out_)}", stacklevel=3)

    def _adopt(self, classifier: TaughtClassifier, *more_classes: Any) -> Self:
        self.classifier_, self.classes_ = classifier, np.unique([*classifier.classes, *more_classes])
        return self


class LeafEmbedder(TransformerMixin, BaseEstimator):
    """Photos -> a (photos, dim) array, for a `Pipeline`. It learns nothing from them."""

    def __init__(self, model: ModelLike = "builtin", device: str | None = None) -> None:
        self.model, self.device = model, device

    def fit(self, X: Any = None, y: Any = None) -> Self:
        self.encoder_ = open_model(self.model, self.device).encoder
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.encoder_.embed(_photos(X)).numpy()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array([f"leafembedder{at}" for at in range(self.encoder_.dim)], object)


def _labels(y: Any) -> list:
    cells = np.asarray(y, object)
    if (cells.ndim == 2 and cells.shape[1] > 1) or any(isinstance(each, list | tuple | set) for each in cells.flat):
        raise FewleafError("`y` must hold one label a photo. For several, give `fewleaf.fit_classifier` a table.")
    labels = column_or_1d(cells, warn=True).tolist()
    if blank := [at for at, label in enumerate(labels) if not name_of(label)]:
        raise FewleafError(f"`y` has no label at position {some(blank)}. Label those photos, or leave them out.")
    return np.array(labels).tolist()


def _photos(X: Any) -> list:
    if isinstance(X, _ONE_PHOTO) or (isinstance(X, np.ndarray) and _is_one_photo(X)):
        raise FewleafError("Expected a list of photos, and got one. Write [photo].")
    column = np.asarray(X) if hasattr(X, "columns") else X
    if isinstance(column, np.ndarray) and column.ndim == 2:
        column = column_or_1d(column)
    photos = list(map(as_bytes, column))
    if not photos:
        raise FewleafError("Expected at least one photo, and got none.")
    if odd := [photo for photo in photos if not isinstance(photo, _ONE_PHOTO | np.ndarray)]:
        raise FewleafError(f"Expected paths, bytes, open files, PIL images or arrays, not {type(odd[0]).__name__}.")
    return photos


def _is_one_photo(array: np.ndarray) -> bool:
    return array.dtype.kind in "uif" and (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3, 4)))
