"""The scikit-learn faces of a classifier and of its embeddings."""

import os
import warnings
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from fewleaf.diagnosis.classifier import Classifier
from fewleaf.diagnosis.predictor import Diagnosis
from fewleaf.diagnosis.trust import Trust, assess
from fewleaf.errors import FewleafError, some
from fewleaf.files import StrPath
from fewleaf.model.choice import ModelLike, choose_model
from fewleaf.model.device import choose_device
from fewleaf.model.embedding import Embedder


class FewShotClassifier(ClassifierMixin, BaseEstimator):
    """Learns classes from a few photos each: paths, PIL images or (height, width, 3) arrays.

    `model` is "builtin", "builtin-small", a run or a backbone's name. `head` is the model's own by default.
    """

    def __init__(self, model: ModelLike = "builtin", head: str | None = None, device: str | None = None) -> None:
        self.model, self.head, self.device = model, head, device

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """`groups` (leaf, plant or plot) are left out together when the classifier checks itself."""
        return self._teach(Classifier(choose_model(self.model).model, self.head, self.device), X, y, groups)

    def partial_fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Adds photos or classes. Only the new photos are embedded."""
        return self._teach(self.classifier_, X, y, groups) if hasattr(self, "classifier_") else self.fit(X, y, groups)

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        with torch.no_grad():
            rows = [self.classifier_.scores(row[None]) for row in self.classifier_.embedder.embed(_photos(X))]
        return torch.cat(rows).double().softmax(-1).numpy()

    def predict(self, X: Any) -> np.ndarray:
        """Always one of `classes_`, as scikit-learn requires. `diagnose` can also answer "unknown"."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def diagnose(self, X: Any) -> list[Diagnosis]:
        check_is_fitted(self)
        return list(self.classifier_.diagnose(_photos(X)))

    def trust(self) -> Trust:
        check_is_fitted(self)
        return assess(self.classifier_)

    def save(self, path: StrPath) -> None:
        check_is_fitted(self)
        self.classifier_.save(path)

    @classmethod
    def load(cls, path: StrPath, device: str | None = None) -> Self:
        classifier = Classifier.load(path, device)
        return cls(os.fspath(path), classifier.head_name, device)._adopt(classifier)

    def _teach(self, classifier: Classifier, X: Any, y: Any, groups: Any) -> Self:
        photos, labels = _photos(X), column_or_1d(y)
        check_consistent_length(photos, labels, groups)
        check_classification_targets(np.unique(labels).repeat(3))  # one photo a class is not a regression
        self.left_out_ = classifier.teach(photos, labels.tolist(), None if groups is None else list(groups))
        classifier.require_classes()
        if self.left_out_:
            warnings.warn(f"Left out {some(self.left_out_)}", stacklevel=3)
        return self._adopt(classifier)

    def _adopt(self, classifier: Classifier) -> Self:
        self.classifier_, self.classes_ = classifier, np.array(classifier.classes)
        return self


class LeafEmbedder(TransformerMixin, BaseEstimator):
    """Photos -> a (photos, dim) array, for a `Pipeline`. It learns nothing from them."""

    def __init__(self, model: ModelLike = "builtin", device: str | None = None) -> None:
        self.model, self.device = model, device

    def fit(self, X: Any = None, y: Any = None) -> Self:
        self.embedder_ = Embedder(choose_model(self.model).model, choose_device(self.device))
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.embedder_.embed(_photos(X)).numpy()


def _photos(X: Any) -> list:
    if isinstance(X, str | os.PathLike | Image.Image) or (isinstance(X, np.ndarray) and _is_one_photo(X)):
        raise FewleafError("Expected a list of photos, and got one. Write [photo].")
    column = np.asarray(X) if hasattr(X, "columns") else X
    if isinstance(column, np.ndarray) and column.ndim == 2:
        column = column_or_1d(column)
    photos = list(column)
    if not photos:
        raise FewleafError("Expected at least one photo, and got none.")
    if odd := [photo for photo in photos if not isinstance(photo, str | os.PathLike | Image.Image | np.ndarray)]:
        raise FewleafError(f"Expected paths, PIL images or NumPy arrays, and got {type(odd[0]).__name__}.")
    return photos


def _is_one_photo(array: np.ndarray) -> bool:
    return array.dtype.kind in "uif" and (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3, 4)))
