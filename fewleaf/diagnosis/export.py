"""One ONNX file that goes from pixels to a label."""

import json
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fewleaf.diagnosis.classifiers import PredictorLike, open_predictor
from fewleaf.files import StrPath, atomic
from fewleaf.model.classifier import UNKNOWN, Classifier
from fewleaf.model.int8 import quantise, sample_images, strays, to_onnx
from fewleaf.model.streaming import as_images
from fewleaf.outputs import ONNX, check_outputs

FORMAT_VERSION = 1


class _Graph(nn.Module):
    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.model = classifier

    def forward(self, photos: Tensor) -> tuple[Tensor, ...]:
        features = self.model(self.model.encoder.normalise(as_images(photos)))
        probabilities, answers, confidence = self.model.decide(features)
        best = torch.where(answers, probabilities, -1).argmax(-1)
        return torch.where(answers.any(-1), best, answers.shape[1]), confidence, probabilities, answers, features


def export_onnx(model: PredictorLike, out: StrPath, *, int8: bool = False, overwrite: bool = False) -> None:
    """Input `photos`: (N, size, size, 3) uint8 RGB. Outputs: `label`, `confidence`, `probabilities`, `answers`."""
    check_outputs({"out": (Path(out), ONNX)}, [], overwrite)
    graph = build_onnx(open_predictor(model, "cpu"), int8)
    with atomic(out) as scratch:
        scratch.write_bytes(graph)


@torch.no_grad()
def build_onnx(classifier: Classifier, int8: bool, *, one_photo: bool = False) -> bytes:
    """With `one_photo` it takes no batch, and so can round as `predict` does. A backbone that strays stays fp32."""
    import onnx

    copy = deepcopy(classifier)
    module, encoder, classes = _Graph(copy).eval(), copy.encoder, [str(name) for name in copy.classes]
    spec, images = encoder.spec, sample_images(encoder.size)
    photos = (255 * images[-1 if one_photo else -2 :]).round().to(torch.uint8).permute(0, 2, 3, 1).contiguous()
    expected = module(photos)[-1]
    if int8:
        quantise(encoder.loaded(), encoder.normalise(images), one_photo=one_photo)
    outputs = ["label_index", "confidence", "probabilities", "answers", "features"]
    shapes = None if one_photo else ({0: "N"},)
    proto = to_onnx(module, photos, input_names=["photos"], output_names=outputs, dynamic_shapes=shapes)
    if int8 and strays(_features(proto, photos), expected, spec.name):
        return build_onnx(classifier, False, one_photo=one_photo)
    graph = proto.graph
    graph.output.pop()  # the features were only for that check
    graph.initializer.append(onnx.numpy_helper.from_array(np.array([*classes, UNKNOWN], object), "label_names"))
    graph.node.append(onnx.helper.make_node("Gather", ["label_names", "label_index"], ["label"]))
    graph.output[0].CopyFrom(
        onnx.helper.make_tensor_value_info("label", onnx.TensorProto.STRING, [1 if one_photo else "N"])
    )
    about = {"format_version": FORMAT_VERSION, "classes": json.dumps(classes), "size": encoder.size}
    onnx.helper.set_model_props(proto, {key: str(value) for key, value in about.items()} | {"crop": spec.crop})
    return proto.SerializeToString()


def _features(proto: Any, photos: Tensor) -> Tensor:
    import onnxruntime

    session = onnxruntime.InferenceSession(proto.SerializeToString(), providers=["CPUExecutionProvider"])
    return torch.from_numpy(session.run(["features"], {"photos": photos.numpy()})[0])
