"""One ONNX file that goes from pixels to a label."""

import contextlib
import io
import json
import logging
import warnings
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fewleaf.diagnosis.classifiers import open_predictor
from fewleaf.errors import FewleafError
from fewleaf.files import StrPath, atomic
from fewleaf.model.classifier import UNKNOWN, Classifier
from fewleaf.model.run import Run
from fewleaf.model.streaming import as_images

FORMAT_VERSION = 1


class _Graph(nn.Module):
    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.model = deepcopy(classifier)
        self.model.encoder.loaded()

    def forward(self, photos: Tensor) -> tuple[Tensor, ...]:
        images = self.model.encoder.normalise(as_images(photos))
        probabilities, answers, confidence = self.model.decide(self.model(images))
        best = torch.where(answers, probabilities, -1).argmax(-1)
        return torch.where(answers.any(-1), best, answers.shape[1]), confidence, probabilities, answers


def export_onnx(model: StrPath | Run | Classifier, out: StrPath, *, int8: bool = False) -> None:
    """Input `photos`: (N, size, size, 3) uint8 RGB. Outputs: `label`, `confidence`, `probabilities`, `answers`."""
    try:
        import onnx
        import onnxscript  # noqa: F401
    except ImportError:
        raise FewleafError('Exporting needs an extra. In the checkout, run: pip install ".[export]"') from None
    classifier = model if isinstance(model, Classifier) else open_predictor(model, "cpu")
    size, crop = classifier.encoder.size, classifier.encoder.spec.crop
    with _quiet(), torch.no_grad():
        program: Any = torch.onnx.export(
            _Graph(classifier).eval(),
            (torch.zeros(2, size, size, 3, dtype=torch.uint8),),
            input_names=["photos"],
            output_names=["label_index", "confidence", "probabilities", "answers"],
            dynamic_shapes=({0: "N"},),
            dynamo=True,
            verbose=False,
        )
        proto = _quantised(program.model_proto) if int8 else program.model_proto
    graph, classes = proto.graph, [str(name) for name in classifier.classes]
    for part in [graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer]:
        part.ClearField("metadata_props")  # stack traces, which hold this machine's paths
    graph.initializer.append(onnx.numpy_helper.from_array(np.array([*classes, UNKNOWN], object), "label_names"))
    graph.node.append(onnx.helper.make_node("Gather", ["label_names", "label_index"], ["label"]))
    graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("label", onnx.TensorProto.STRING, ["N"]))
    about = {"format_version": FORMAT_VERSION, "classes": json.dumps(classes), "size": size, "crop": crop}
    onnx.helper.set_model_props(proto, {key: str(value) for key, value in about.items()})
    with atomic(out) as scratch:
        scratch.write_bytes(proto.SerializeToString())


def _quantised(proto: Any) -> Any:
    """Activations get a scale for each block of each token, so no photo's rounding depends on another's."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    head_nodes = [node.name for node in proto.graph.node if "backbone" not in str(node.metadata_props)]
    quantiser = MatMulNBitsQuantizer(
        proto, bits=8, block_size=64, is_symmetric=True, accuracy_level=4, nodes_to_exclude=head_nodes
    )
    quantiser.process()
    return quantiser.model.model


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporter reports on its own internals."""
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(disabled)
