"""The page for `predict --explain`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from torch import Tensor

from fewleaf.data.framing import thumbnail
from fewleaf.data.photos import PhotoLike, UnreadablePhoto
from fewleaf.diagnosis.heat_map import heat_map, overlay
from fewleaf.diagnosis.taught import TaughtClassifier
from fewleaf.files import StrPath
from fewleaf.model.classifier import Classifier, Diagnosis
from fewleaf.progress import track
from fewleaf.report.page import Block, Picture, gallery, heading, text, write_page
from fewleaf.report.tables import percent


def in_words(diagnosis: Diagnosis) -> str:
    if diagnosis.error:
        return f"Unreadable: {diagnosis.error}"
    following = "" if diagnosis.runner_up is None else f"; next most likely: {diagnosis.runner_up}"
    return f"{diagnosis.label} ({percent(diagnosis.confidence)}){following}"


def evidence(classifier: Classifier, photo: PhotoLike, output: Tensor) -> list[Picture]:
    """The photo as the model saw it, its heat map and, for a few-shot classifier, the nearest examples."""
    pixels = classifier.encoder.read(photo)
    heated = overlay(pixels, heat_map(classifier, pixels))
    nearest = classifier.nearest(output) if isinstance(classifier, TaughtClassifier) else []
    return [
        Picture(thumbnail(pixels, 224), "The photo"),
        Picture(thumbnail(heated, 224), "Evidence for the likeliest class"),
        *(Picture(example.thumbnail, f"Near: {example.label} ({example.name})") for example in nearest),
    ]


def write_explanations(classifier: Classifier, paths: Sequence[Path], folder: StrPath) -> Path:
    def blocks() -> Iterator[Block]:
        outputs = track(classifier.stream(paths, cached=True), "Explaining", len(paths))
        for path, output in zip(paths, outputs, strict=True):
            yield heading(str(path))
            yield text(in_words(classifier.diagnosis_of(output)))
            if not isinstance(output, UnreadablePhoto):
                yield gallery(evidence(classifier, path, output))

    return write_page(folder, "What decided each diagnosis", blocks())
