from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

from fewleaf import FewleafError, FewShotClassifier, export_onnx
from fewleaf.backbones import EncoderSpec
from fewleaf.model import int8
from fewleaf.model.encoder import Encoder
from fewleaf.model.supervised import Labels, SupervisedClassifier
from tests.support import TINY_VIT


def test_in_int8_no_answer_depends_on_its_batch(support, queries):
    tiny = FewShotClassifier(TINY_VIT).fit(*support)
    export_onnx(tiny, "m.onnx", int8=True)
    assert b"MatMulIntegerToFloat" in Path("m.onnx").read_bytes()
    session = onnxruntime.InferenceSession("m.onnx")
    assert [each.name for each in session.get_outputs()] == ["label", "confidence", "probabilities", "answers"]
    photos = np.stack([tiny.classifier_.encoder.read(path) for path in queries[0]])
    harsh = 255 * np.random.default_rng(0).integers(0, 2, photos.shape, np.uint8)  # would stretch a shared scale
    alone = [session.run(["label", "probabilities"], {"photos": photo[None]}) for photo in photos]
    labels, chances = map(np.concatenate, zip(*alone, strict=True))
    for before in (photos[:0], harsh, 0 * photos[:3]):
        together = session.run(["label", "probabilities"], {"photos": np.concatenate([before, photos])})
        assert together[0][len(before) :].tolist() == labels.tolist()
        assert together[1][len(before) :] == pytest.approx(chances, abs=1e-5)


def test_an_export_follows_a_change_of_unknown_since_the_fit(support):
    tiny, blue = FewShotClassifier(TINY_VIT).fit(*support), Image.new("RGB", (50, 50), "blue")
    assert tiny.diagnose([blue])[0].label == "unknown"
    export_onnx(tiny.set_params(unknown="off"), "m.onnx")
    photos = tiny.classifier_.encoder.read(blue)[None]
    assert onnxruntime.InferenceSession("m.onnx").run(["label"], {"photos": photos})[0] == tiny.predict([blue])


def test_a_backbone_that_strays_in_int8_is_exported_in_fp32(monkeypatch, caplog):
    def spoil(module, images, one_photo):
        int8.quantise(module, images, one_photo=one_photo)
        for layer in module.modules():
            if isinstance(layer, int8.Int8Linear):
                layer.scales.mul_(-50)

    monkeypatch.setattr("fewleaf.diagnosis.export.quantise", spoil)
    tiny = SupervisedClassifier(Encoder(EncoderSpec("lenet", None, 64)), "linear", Labels(["healthy", "rust"]))
    weights = {name: tensor.clone() for name, tensor in tiny.state_dict().items()}
    with caplog.at_level("INFO", "fewleaf"):
        export_onnx(tiny, "m.onnx", int8=True)
    assert "stray in int8" in caplog.text
    assert b"MatMulIntegerToFloat" not in Path("m.onnx").read_bytes()
    torch.testing.assert_close(tiny.state_dict(), weights, atol=0, rtol=0)


def test_mistakes_are_named(cli, tmp_path):
    assert "--web DIR" in cli("export", "any.fewleaf", status=1).err
    with pytest.raises(FewleafError, match="fitted classifier"):
        export_onnx(FewShotClassifier(), "m.onnx")
    with pytest.raises(FewleafError, match="is a folder"):
        export_onnx("any.fewleaf", tmp_path)
