import pytest
import timm
import torch
from safetensors.torch import save_file

import fewleaf
from fewleaf.cli import main
from fewleaf.data.drawn import MARKER, draw_collection
from tests.support import QUICK, TINY_CNN, TINY_VIT


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    """A cache of its own, and seeded random weights for two tiny timm models."""
    weights = tmp_path_factory.mktemp("weights")
    torch.manual_seed(0)
    for name in (TINY_VIT, TINY_CNN):
        state = timm.create_model(name).state_dict()
        for key, tensor in state.items():
            if key.endswith(("bias", "bn2.weight")):  # timm starts these at zero, which would hide mistakes
                tensor.normal_(0, 0.02)
        save_file(state, weights / f"{name}.safetensors")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEWLEAF_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("FEWLEAF_WEIGHTS", str(weights))
        for name in ("FEWLEAF_CACHE_GB", "FEWLEAF_PRECISION"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def empty_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("FEWLEAF_CACHE", str(folder))
    return folder


@pytest.fixture
def fp32(monkeypatch):
    monkeypatch.setenv("FEWLEAF_PRECISION", "fp32")


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("leaves") / "source"
    draw_collection(folder, ["oval"], ["healthy", "rust", "blight", "mildew"], 14)
    (folder / MARKER).unlink()
    return folder


@pytest.fixture(scope="session")
def target(tmp_path_factory):
    folder = tmp_path_factory.mktemp("leaves") / "target"
    return draw_collection(folder, ["oval"], ["healthy", "rust", "blight"], 8, seed=1)


@pytest.fixture(scope="session")
def meta_run(source, tmp_path_factory):
    return fewleaf.meta_train(source, out=tmp_path_factory.mktemp("runs") / "meta", **QUICK)


@pytest.fixture
def cli(capsys):
    def run(*arguments, status=0):
        returned = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert returned == status, printed.err
        return printed

    return run
