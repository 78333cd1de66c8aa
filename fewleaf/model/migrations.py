"""Earlier versions of the stored formats, read as the present one. The files themselves are left as they are."""

from collections.abc import Callable
from typing import Any

Stored = dict[str, Any]


def _model_1(old: Stored) -> Stored:
    weights = [{"name": name, "sha256": digest} for name, digest in old["pretrained"].items()]
    encoder = old["backbone"] | old["preprocessing"] | {"version": 1, "weights": weights}
    return {"encoder": encoder, "head": old["head"]} | ({"labels": old["labels"]} if old["labels"]["classes"] else {})


def _run_1(old: Stored) -> Stored:
    data, model = dict(old["data"]), _model_1(old["model"])
    data["reading"] = {"label_separator": data.pop("label_separator")}
    if "labels" in model:
        model["labels"]["commonest_answer"] = old["commonest_answer"]
    recipe = old["recipe"] | ({"split": "all"} if old["command"] == "meta-train" else {})
    kept = {key: value for key, value in old.items() if key != "commonest_answer"}
    return kept | {"data": data, "model": model, "recipe": recipe, "seen_classes": data["classes"]}


def _classifier_1(old: Stored) -> Stored:
    names = {"sharpness": "inverse_temperature", "reach": "ood_threshold", "spread": "ood_spread"}
    calibration = {names[key]: value for key, value in old["tuning"].items()} or None
    examples = [{key.replace("likeness", "perceptual_hash"): each[key] for key in each} for each in old["examples"]]
    added = {"unknown": "normal", "multi_label": False, "unlabelled": [], "guesses": None}
    return old | added | {"model": _model_1(old["model"]), "calibration": calibration, "examples": examples}


# For each kind of file, the step from version 1 to 2, from 2 to 3, and so on.
MIGRATIONS: dict[str, list[Callable[[Stored], Stored]]] = {
    "run": [_run_1],
    "weights": [_model_1],
    "checkpoint": [],
    "classifier": [_classifier_1],
}
