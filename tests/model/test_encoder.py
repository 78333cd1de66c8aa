import os
import shutil
from pathlib import Path

import huggingface_hub
import pytest
import torch

from fewleaf import FewleafError
from fewleaf.backbones import EncoderSpec
from fewleaf.model.encoder import Encoder
from fewleaf.model.runtime import CPU, Runtime, choose_runtime
from tests.support import TINY_CNN, TINY_VIT


def encoder(name=TINY_VIT, blocks=0, precision=None, **settings):
    return Encoder(EncoderSpec(name, blocks, 64, **settings), precision and Runtime(CPU, precision))


@pytest.mark.parametrize("name", [TINY_VIT, TINY_CNN, "lesion-vit-small"])
def test_an_embedding_is_the_same_in_any_batch_and_from_the_cache(name, target, empty_cache):
    paths, made = sorted(target.glob("*/*.jpg"))[:7], encoder(name)
    alone = torch.stack([next(made.stream([path], cached=False)) for path in paths])
    assert torch.equal(made.embed(paths[2:4]), alone[2:4])
    assert torch.equal(made.embed(paths[::-1]).flip(0), alone)
    made.infer = None
    assert torch.equal(made.embed(paths), alone)


def test_builtin_in_bf16_stays_close_to_fp32(target):
    paths = sorted(target.glob("*/*.jpg"))[:3]
    fast, exact = (encoder("lesion-vit-small", precision=each).embed(paths) for each in ("bf16", "fp32"))
    assert not torch.equal(fast, exact)
    assert torch.cosine_similarity(fast, exact).min() > 0.995


def test_cache_keys_cover_all_that_goes_into_an_entry():
    made = encoder(blocks=2)
    keys, frozen = [made.key("pooled")], made.key("tokens")
    made.backbone.network.norm.bias.data += 1
    assert made.key("tokens") == frozen != encoder(blocks=3).key("tokens")
    others = [made, encoder(blocks=2, mean=(0, 0, 0)), encoder(blocks=2, precision="fp16")]
    assert len({*keys, *(each.key("pooled") for each in others), frozen}) == 5


def test_a_batch_that_does_not_fit_is_split():
    def small_memory(maps):
        if len(maps[-1]) > 1:
            raise torch.OutOfMemoryError
        return maps[-1]

    made, images = encoder(precision="fp32"), torch.rand(5, 3, 64, 64)
    whole = made.infer(images, "maps", lambda maps: maps[-1])
    torch.testing.assert_close(made.infer(images, "maps", small_memory), whole)


def test_offline_with_no_weights_says_how_to_point_at_a_file(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError

    local = Path(os.environ["FEWLEAF_WEIGHTS"]) / f"{TINY_VIT}.safetensors"
    monkeypatch.delenv("FEWLEAF_WEIGHTS")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    with pytest.raises(FewleafError, match=r"no network.*FEWLEAF_WEIGHTS"):
        encoder()
    monkeypatch.setenv("FEWLEAF_WEIGHTS", str(local))
    assert [each.name for each in encoder().spec.weights] == [TINY_VIT]
    for other in (TINY_CNN, "lesion-vit"):
        with pytest.raises(FewleafError, match="does not hold weights"):
            encoder(other).loaded()


def test_a_run_refuses_other_pretrained_weights(meta_run, monkeypatch):
    shutil.copy(Path(os.environ["FEWLEAF_WEIGHTS"]) / f"{TINY_CNN}.safetensors", "other.safetensors")
    monkeypatch.setenv("FEWLEAF_WEIGHTS", "other.safetensors")
    with pytest.raises(FewleafError, match="that this model was made with"):
        meta_run.load_model()


def test_without_bf16_hardware_the_cpu_uses_fp32(monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    assert choose_runtime("cpu").precision == "fp32"
