"""The page for `predict --explain`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import ImageOps
from torch import Tensor

from fewleaf.data.framing import crop_box, thumbnail
from fewleaf.data.photos import PhotoLike, UnreadablePhoto, read_photo
from fewleaf.diagnosis.heat_map import colour_key, heat_map, overlay
from fewleaf.diagnosis.taught import TaughtClassifier
from fewleaf.files import StrPath
from fewleaf.model.classifier import UNKNOWN, Classifier
from fewleaf.progress import track
from fewleaf.report.page import Block, Picture, gallery, heading, text, write_page
from fewleaf.report.tables import percent

_SIDE = 320


def in_words(classifier: Classifier, output: Tensor | UnreadablePhoto) -> str:
    diagnosis = classifier.diagnosis_of(output)
    if diagnosis.error:
        return f"Unreadable: {diagnosis.error}"
    if diagnosis.label == UNKNOWN:
        reason = "no label is likely enough"
        if (
            isinstance(classifier, TaughtClassifier)
            and isinstance(output, Tensor)
            and classifier.strangeness(output[None]) > 0
        ):
            reason = (
                "it is less like any example than the examples are like each other. It may show another crop or no "
                "leaf, or be taken in another way"
            )
        return f"Unknown, because {reason}. The closest class is {diagnosis.runner_up}."
    following = "" if diagnosis.runner_up is None else f"; next most likely: {diagnosis.runner_up}"
    return f"{diagnosis.label} ({percent(diagnosis.confidence)}){following}"


def evidence(classifier: Classifier, photo: PhotoLike, output: Tensor) -> list[Picture]:
    """The part of the photo that the model saw, its heat map and, for a few-shot classifier, the nearest examples."""
    whole = read_photo(photo, _SIDE)
    seen = whole.crop(crop_box(whole, classifier.encoder.spec.crop))
    pixels = np.asarray(ImageOps.contain(seen, (_SIDE, _SIDE)))
    heated = overlay(pixels, heat_map(classifier, classifier.encoder.read(photo)))
    nearest = classifier.nearest(output) if isinstance(classifier, TaughtClassifier) else []
    return [
        Picture(thumbnail(pixels, _SIDE), "The photo"),
        Picture(thumbnail(heated, _SIDE), "Evidence for the likeliest class"),
        *(Picture(example.thumbnail, f"Near: {example.label} ({example.name})") for example in nearest),
    ]


def write_explanations(classifier: Classifier, paths: Sequence[Path], folder: StrPath) -> Path:
    def blocks() -> Iterator[Block]:
        key = "The key: from no evidence, at the left, to the strongest in each photo, at the right."
        yield gallery([Picture(thumbnail(colour_key(), _SIDE), key)])
        outputs = track(classifier.stream(paths, cached=True), "Explaining", len(paths))
        for path, output in zip(paths, outputs, strict=True):
            yield heading(str(path))
            yield text(in_words(classifier, output))
            if not isinstance(output, UnreadablePhoto):
                yield gallery(evidence(classifier, path, output))

    return write_page(folder, "What decided each diagnosis", blocks())
