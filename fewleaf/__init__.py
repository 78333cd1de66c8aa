"""Learn a new leaf disease from a few photos."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from fewleaf.data.episodes import EpisodeSampler as EpisodeSampler
    from fewleaf.data.loading import load_collection as load_collection
    from fewleaf.diagnosis.classifiers import fit_classifier as fit_classifier
    from fewleaf.diagnosis.classifiers import open_predictor as open_predictor
    from fewleaf.diagnosis.estimator import FewShotClassifier as FewShotClassifier
    from fewleaf.diagnosis.estimator import LeafEmbedder as LeafEmbedder
    from fewleaf.diagnosis.export import export_onnx as export_onnx
    from fewleaf.diagnosis.folds import cross_validate as cross_validate
    from fewleaf.diagnosis.site.export import export_web as export_web
    from fewleaf.diagnosis.suggestion import suggest as suggest
    from fewleaf.diagnosis.trust import assess as assess
    from fewleaf.diagnosis.validation import validate as validate
    from fewleaf.errors import FewleafError as FewleafError
    from fewleaf.evaluation.audit import audit as audit
    from fewleaf.evaluation.episodic import evaluate as evaluate
    from fewleaf.model.classifier import Diagnosis as Diagnosis
    from fewleaf.progress import show_progress as show_progress
    from fewleaf.severity.segmenter import SeverityEstimator as SeverityEstimator
    from fewleaf.training.episodic import meta_train as meta_train
    from fewleaf.training.supervised import train as train
    from fewleaf.trial.trial import Trial as Trial

# Imported on first use, so that `import fewleaf` and `fewleaf --help` don't wait for torch.
_HOMES = {
    "Diagnosis": "model.classifier",
    "EpisodeSampler": "data.episodes",
    "FewShotClassifier": "diagnosis.estimator",
    "FewleafError": "errors",
    "LeafEmbedder": "diagnosis.estimator",
    "SeverityEstimator": "severity.segmenter",
    "Trial": "trial.trial",
    "assess": "diagnosis.trust",
    "audit": "evaluation.audit",
    "cross_validate": "diagnosis.folds",
    "evaluate": "evaluation.episodic",
    "export_onnx": "diagnosis.export",
    "export_web": "diagnosis.site.export",
    "fit_classifier": "diagnosis.classifiers",
    "load_collection": "data.loading",
    "meta_train": "training.episodic",
    "open_predictor": "diagnosis.classifiers",
    "show_progress": "progress",
    "suggest": "diagnosis.suggestion",
    "train": "training.supervised",
    "validate": "diagnosis.validation",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:  # a type checker that saw this would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'fewleaf' has no attribute {name!r}")
        return getattr(import_module(f"fewleaf.{_HOMES[name]}"), name)
