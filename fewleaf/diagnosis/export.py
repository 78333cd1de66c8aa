"""One ONNX file that goes from pixels to a label."""

import json
from copy import deepcopy
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from fewleaf.diagnosis.classifiers import open_predictor
from fewleaf.files import StrPath, atomic
from fewleaf.model.classifier import UNKNOWN, Classifier
from fewleaf.model.int8 import quantise, sample_images, to_onnx
from fewleaf.model.run import Run
from fewleaf.model.streaming import as_images
from fewleaf.outputs import ONNX, check_file

FORMAT_VERSION = 1


class _Graph(nn.Module):
    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.model = classifier

    def forward(self, photos: Tensor) -> tuple[Tensor, ...]:
        images = self.model.encoder.normalise(as_images(photos))
        probabilities, answers, confidence = self.model.decide(self.model(images))
        best = torch.where(answers, probabilities, -1).argmax(-1)
        return torch.where(answers.any(-1), best, answers.shape[1]), confidence, probabilities, answers


def export_onnx(
    model: StrPath | Run | Classifier, out: StrPath, *, int8: bool = False, overwrite: bool = False
) -> None:
    """Input `photos`: (N, size, size, 3) uint8 RGB. Outputs: `label`, `confidence`, `probabilities`, `answers`."""
    import onnx

    check_file(Path(out), ONNX, "out", overwrite=overwrite)
    classifier = deepcopy(model) if isinstance(model, Classifier) else open_predictor(model, "cpu")
    encoder, classes = classifier.encoder, [str(name) for name in classifier.classes]
    size, crop, backbone = encoder.size, encoder.spec.crop, encoder.loaded()
    if int8:
        quantise(backbone, encoder.normalise(sample_images(size)), one_photo=False)
    proto = to_onnx(
        _Graph(classifier),
        torch.zeros(2, size, size, 3, dtype=torch.uint8),
        input_names=["photos"],
        output_names=["label_index", "confidence", "probabilities", "answers"],
        dynamic_shapes=({0: "N"},),
    )
    graph = proto.graph
    graph.initializer.append(onnx.numpy_helper.from_array(np.array([*classes, UNKNOWN], object), "label_names"))
    graph.node.append(onnx.helper.make_node("Gather", ["label_names", "label_index"], ["label"]))
    graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("label", onnx.TensorProto.STRING, ["N"]))
    about = {"format_version": FORMAT_VERSION, "classes": json.dumps(classes), "size": size, "crop": crop}
    onnx.helper.set_model_props(proto, {key: str(value) for key, value in about.items()})
    with atomic(out) as scratch:
        scratch.write_bytes(proto.SerializeToString())
