import os
import shutil
from dataclasses import replace
from pathlib import Path

import huggingface_hub
import pytest
import torch

from fewleaf import FewleafError
from fewleaf.backbones import BackboneSpec
from fewleaf.model.device import choose_device
from fewleaf.model.embedding import Embedder
from fewleaf.model.model import Model
from tests.support import TINY_CNN, TINY_VIT


def embedder(name=TINY_VIT, blocks=0):
    return Embedder(Model(BackboneSpec(name, blocks, 64), "ridge"), choose_device())


@pytest.mark.parametrize("name", [TINY_VIT, TINY_CNN, "lesion-vit-small"])
def test_an_embedding_is_the_same_in_any_batch_and_from_the_cache(name, target, empty_cache):
    paths, made = sorted(target.glob("*/*.jpg"))[:7], embedder(name)
    alone = torch.stack([next(made.stream([path], cached=False)) for path in paths])
    assert torch.equal(made.embed(paths[2:4]), alone[2:4])
    assert torch.equal(made.embed(paths[::-1]).flip(0), alone)
    made.run = None
    assert torch.equal(made.embed(paths), alone)


def test_builtins_fast_path_stays_close_to_fp32(target):
    made, paths = embedder("lesion-vit-small"), sorted(target.glob("*/*.jpg"))[:3]
    exact = Embedder(made.model, replace(made.device, precision="fp32"))
    assert torch.cosine_similarity(made.embed(paths), exact.embed(paths)).min() > 0.995


def test_cache_keys_cover_all_that_goes_into_an_entry():
    made = embedder(blocks=2)
    keys, frozen = [made.key()], made.key(frozen_only=True)
    made.model.backbone.network.norm.bias.data += 1
    keys.append(made.key())
    assert made.key(frozen_only=True) == frozen != embedder(blocks=3).key(frozen_only=True)
    made.model.preprocessing = replace(made.model.preprocessing, mean=(0, 0, 0))
    keys.append(made.key())
    made.device = replace(made.device, precision="fp16")
    assert len({*keys, made.key(), frozen}) == 5


def test_a_batch_that_does_not_fit_is_split():
    def small_memory(images):
        if len(images) > 1:
            raise torch.OutOfMemoryError
        return images.mean((1, 2, 3))

    made, images = embedder(), torch.rand(5, 3, 64, 64)
    torch.testing.assert_close(
        made.run(images, small_memory), made.model.preprocessing.normalise(images).mean((1, 2, 3))
    )


def test_offline_with_no_weights_says_how_to_point_at_a_file(monkeypatch):
    def offline(*_):
        raise ConnectionError

    local = Path(os.environ["FEWLEAF_WEIGHTS"]) / f"{TINY_VIT}.safetensors"
    monkeypatch.delenv("FEWLEAF_WEIGHTS")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    with pytest.raises(FewleafError, match=r"no network.*FEWLEAF_WEIGHTS"):
        embedder()
    monkeypatch.setenv("FEWLEAF_WEIGHTS", str(local))
    assert list(embedder().model.pretrained) == [TINY_VIT]
    for other in (TINY_CNN, "lesion-vit"):
        with pytest.raises(FewleafError, match="does not hold weights"):
            embedder(other)


def test_a_run_refuses_other_pretrained_weights(meta_run, monkeypatch):
    shutil.copy(Path(os.environ["FEWLEAF_WEIGHTS"]) / f"{TINY_CNN}.safetensors", "other.safetensors")
    monkeypatch.setenv("FEWLEAF_WEIGHTS", "other.safetensors")
    with pytest.raises(FewleafError, match="that this model was made with"):
        meta_run.load_model()


def test_without_bf16_hardware_the_cpu_uses_fp32(monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    assert choose_device("cpu").precision == "fp32"
