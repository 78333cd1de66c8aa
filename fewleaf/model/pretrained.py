"""Finding pretrained timm weights, as safetensors only, and building the network around them."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from fewleaf.backbones import Preprocessing
from fewleaf.cache import Cache
from fewleaf.data.inspection import stamp_of
from fewleaf.data.photos import digest_of
from fewleaf.errors import FewleafError
from fewleaf.progress import note

T = TypeVar("T")
_LARGEST_NATIVE_SIZE = 384  # DINOv2's own 518² costs five times as much as 224²


class PretrainedSource:
    """Builds timm networks, and records each one's full name and the SHA-256 of its weights."""

    def __init__(self, expected: dict[str, str] | None = None) -> None:
        self.expected = expected or {}
        self.used: dict[str, str] = {}

    def __call__(self, name: str, size: int | None) -> Any:
        import timm

        name, config = _configuration(next((n for n in self.expected if n.split(".")[0] == name), name))
        file = self._checked_file(name, config.hf_hub_id)
        native = config.input_size[-1]
        size = size or (native if native <= _LARGEST_NATIVE_SIZE else 224)
        options: dict[str, Any] = {"img_size": size} if config.fixed_input_size and size != native else {}
        if timm.models.model_entrypoint(name).__module__ == "timm.models.vision_transformer":
            options["weight_init"] = "skip"
        source = {"file": str(file), "custom_load": False}
        try:
            network: Any = timm.create_model(name, True, pretrained_cfg_overlay=source, **options)
        except (RuntimeError, SafetensorError) as error:
            raise FewleafError(f"{file} does not hold weights for {name} at {size}²: {str(error)[:200]}") from None
        network.reset_classifier(0)  # only now: told to drop it while loading, timm would accept any file at all
        network.preprocessing = Preprocessing(size, tuple(config.mean), tuple(config.std))
        return network

    def around(self, name: str, build: Callable[[dict[str, Tensor]], T]) -> T:
        file = self._checked_file(name, f"timm/{name}")
        try:
            return build(load_file(file))
        except (KeyError, RuntimeError, SafetensorError) as error:
            raise FewleafError(f"{file} does not hold weights for {name}: {str(error)[:200]}") from None

    def _checked_file(self, name: str, repository: str) -> Path:
        file = weights_file(name, repository)
        self.used[name] = _digest(file)
        if self.expected.get(name, self.used[name]) != self.used[name]:
            raise FewleafError(
                f"{file} is not the {name} that this model was made with (SHA-256 {self.expected[name]}). "
                "Set FEWLEAF_WEIGHTS to that file."
            )
        return file


def weights_file(name: str, repository: str) -> Path:
    """From $FEWLEAF_WEIGHTS, else Hugging Face's cache, else a download."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if setting := os.environ.get("FEWLEAF_WEIGHTS"):
        local = Path(setting).expanduser()
        if local.is_file() and local.suffix == ".safetensors":
            return local
        if not local.is_dir():
            raise FewleafError(f"FEWLEAF_WEIGHTS must be a .safetensors file or a folder of them, not {setting}.")
        if (local / f"{name}.safetensors").exists():
            return local / f"{name}.safetensors"
    if isinstance(cached := try_to_load_from_cache(repository, "model.safetensors"), str):
        return Path(cached)
    note(f"Downloading the weights of {name}.")
    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # the hub's client raises its own errors and its HTTP library's
        raise FewleafError(
            f"The weights of {name} are not cached and could not be downloaded ({type(error).__name__}). With no "
            f"network, fetch https://huggingface.co/{repository}/resolve/main/model.safetensors on another machine "
            "and set FEWLEAF_WEIGHTS to that file."
        ) from error


def _configuration(name: str) -> tuple[str, Any]:
    import timm

    try:
        config = timm.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:  # an unknown tag
        config = None
    if config is None or not config.hf_hub_id:
        raise FewleafError(f"{name!r} is not a run's folder, `builtin`, or a timm model with weights on the hub.")
    return f"{name.split('.')[0]}.{config.tag}" if config.tag else name, config


def _digest(file: Path) -> str:
    cache, key = Cache("photos"), b"weights" + stamp_of(file)
    digest = cache.get([key]).get(key)
    if digest is None:
        cache.put({key: (digest := digest_of(file).encode())})
    return digest.decode()
