"""Learn a new leaf disease from a few photos."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from fewleaf.data.episodes import EpisodeSampler as EpisodeSampler
    from fewleaf.data.loading import load_collection as load_collection
    from fewleaf.errors import FewleafError as FewleafError
    from fewleaf.evaluation.episodic import evaluate as evaluate
    from fewleaf.progress import show_progress as show_progress
    from fewleaf.training.episodic import meta_train as meta_train

# Imported on first use, so that `import fewleaf` and `fewleaf --help` don't wait for torch.
_HOMES = {
    "EpisodeSampler": "data.episodes",
    "FewleafError": "errors",
    "evaluate": "evaluation.episodic",
    "load_collection": "data.loading",
    "meta_train": "training.episodic",
    "show_progress": "progress",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fewleaf' has no attribute {name!r}")
    return getattr(import_module(f"fewleaf.{_HOMES[name]}"), name)
