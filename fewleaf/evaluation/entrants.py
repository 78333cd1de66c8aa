"""The models of an evaluation, and the heads that each is scored under."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fewleaf.errors import FewleafError, option
from fewleaf.evaluation.comparison import Method
from fewleaf.heads import FewShotHead
from fewleaf.model.classifier import Classifier, NeedsTraining
from fewleaf.model.opening import ModelLike, find_run, open_model
from fewleaf.model.run import Run, newest_run
from fewleaf.progress import note


@dataclass(frozen=True)
class Entrant:
    name: str
    model: Classifier
    run: Run | None
    heads: dict[str, FewShotHead]

    def about(self) -> dict[str, Any]:
        run = self.run
        return {
            "model": self.name,
            "backbone": self.model.encoder.spec.name,
            "recipe": run and run.recipe["name"],
            "mode": run and run.mode,
            "photos_used": run and run.photos_used,
            "precision": self.model.encoder.precision,
        }


def open_entrants(models: Sequence[ModelLike], heads: Sequence[str], device: str | None) -> list[Entrant]:
    """A head that needs training is scored on the models that have it, and is an error if none does."""
    if not models:
        if (newest := newest_run("meta-train", finished=True)) is None:
            raise FewleafError(f"No run was finished here. Meta-train first, or use {option('model', 'builtin')}.")
        models = [newest]
    entrants, lacking = [], []
    for name, each in {str(each.folder if isinstance(each, Run) else each): each for each in models}.items():
        entrant = Entrant(name, model := open_model(each, device), find_run(each), {})
        for head in heads or [model.head_name]:
            try:
                entrant.heads[head] = model.head_named(head)
            except NeedsTraining as error:
                lacking.append((entrant, head, error))
        entrants.append(entrant)
    for entrant, head, refusal in lacking:
        if not entrant.heads or not any(head in other.heads for other in entrants):
            raise FewleafError(f"{entrant.name}: {refusal}")
        note(f"{entrant.name} has no trained {head} head, and is not scored under it.")
    return entrants


def methods_of(entrants: Sequence[Entrant]) -> list[Method]:
    """Runs that differ only in their seed are one method."""
    families: dict[tuple, list[Entrant]] = defaultdict(list)
    seen: set[tuple] = set()
    for entrant in entrants:
        run, key = entrant.run, (entrant.name,)
        if run:
            photos = [each["fingerprint"] for each in (run.data, run.data.get("val")) if each]
            settings = (json.dumps([run.recipe | {"chunk": None}, run.model["encoder"]["version"], photos]),)
            key = key if (settings, run.seed) in seen else settings  # a repeated seed would shrink the spread
            seen.add((settings, run.seed))
        families[key].append(entrant)
    return [
        Method(tuple(each.name for each in family), name, head.is_transductive, head.has_weights and not own)
        for family in families.values()
        for name, head in family[0].heads.items()
        for own in [name == family[0].model.head_name]
    ]
