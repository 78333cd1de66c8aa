"""Finding pretrained timm weights, as safetensors only, and building the network around them."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from fewleaf.backbones import Preprocessing, Weights
from fewleaf.cache import Cache
from fewleaf.data.inspection import stamp_of
from fewleaf.data.photos import digest_of
from fewleaf.errors import FewleafError
from fewleaf.progress import note

_LARGEST_NATIVE_SIZE = 384  # DINOv2's own 518² costs five times as much as 224²
_HUB, _FILE = "hf-hub:", "model.safetensors"
# The commits of the weights that fewleaf's own recipes name. Any others are pinned when they are first used.
REVISIONS = {
    "vit_base_patch16_224.augreg2_in21k_ft_in1k": "063c6c38a5d8510b2e57df480445e94b231dad2c",
    "vit_small_patch16_224.augreg_in21k_ft_in1k": "7e2c55630205e1266030f18370f4c6ed1a514b52",
    "vit_tiny_patch16_224.augreg_in21k_ft_in1k": "7d3afdd0cf93ad84d986eb2d6bcc5812ebd0b106",
    "vit_base_patch14_dinov2.lvd142m": "4685c99dabffe5affac90bd99dbffd25801ae58d",
    "convnext_tiny.fb_in22k": "342f2588bb2ea79d793d0712c9be16ec6ae0149a",
    "swin_tiny_patch4_window7_224.ms_in1k": "4cc3a7275b50b53a7bec45f32c236ebe64227cff",
}


class PretrainedSource:
    """A backbone's `pretrained`. It records the weights that were used, and refuses any but the `expected`."""

    def __init__(self, expected: Sequence[Weights] = ()) -> None:
        self.expected = expected
        self.used: list[Weights] = []

    def __call__(self, name: str, size: int | None) -> Callable[[], Any]:
        wanted = next((each for each in self.expected if name in (each.name, each.name.split(".")[0])), None)
        if wanted and wanted.revision:  # the file is looked for only if torch must run it: a cached graph needs none
            self.used.append(wanted)
            return lambda: _build(*_find(name, wanted), size)
        weights, file = _find(name, wanted)
        self.used.append(weights)
        return partial(_build, weights, file, size)


def _find(name: str, wanted: Weights | None) -> tuple[Weights, Path]:
    name, repository = _locate(wanted.name if wanted else name)
    pinned, file = (wanted and wanted.revision) or REVISIONS.get(name, "main"), None
    for file in weights_files(name, repository, pinned):
        if not wanted or _digest(file) == wanted.sha256:
            revision = file.parent.name if file.parent.parent.name == "snapshots" else pinned
            return Weights(name, _digest(file), repository, revision), file
    if file and wanted:
        raise FewleafError(
            f"{file} is not the {name} that this model was made with (SHA-256 {wanted.sha256}). "
            "Set FEWLEAF_WEIGHTS to that file."
        )
    raise FewleafError(
        f"The weights of {name} are not cached and could not be downloaded. With no network, fetch "
        f"https://huggingface.co/{repository}/resolve/{pinned}/{_FILE} on another machine and set FEWLEAF_WEIGHTS "
        "to that file."
    )


def weights_files(name: str, repository: str, revision: str) -> Iterator[Path]:
    """From $FEWLEAF_WEIGHTS; else the revision, cached or downloaded; else `main`, for mirrors that have no other."""
    if setting := os.environ.get("FEWLEAF_WEIGHTS"):
        local = Path(setting).expanduser()
        if not (local.is_dir() or (local.is_file() and local.suffix == ".safetensors")):
            raise FewleafError(f"FEWLEAF_WEIGHTS must be a .safetensors file or a folder of them, not {setting}.")
        if (file := local / f"{name}.safetensors" if local.is_dir() else local).exists():
            yield file
            return
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    for each in dict.fromkeys([revision, "main"]):
        found = try_to_load_from_cache(repository, _FILE, revision=each)
        if not isinstance(found, str):
            note(f"Downloading the weights of {name}.")
            with suppress(Exception):  # the hub's client raises its own errors and its HTTP library's
                found = hf_hub_download(repository, _FILE, revision=each)
        if isinstance(found, str):
            yield Path(found)


def _locate(name: str) -> tuple[str, str]:
    """The name with its tag, and its repository. fewleaf's own models are found without importing timm."""
    if name in REVISIONS or name.startswith(_HUB):
        return name, name.removeprefix(_HUB) if name.startswith(_HUB) else f"timm/{name}"
    import timm

    with suppress(RuntimeError):  # an unknown tag
        if timm.is_model(name) and (config := timm.get_pretrained_cfg(name)) and config.hf_hub_id:
            return f"{name.split('.')[0]}.{config.tag}" if config.tag else name, config.hf_hub_id
    raise FewleafError(f"{name!r} is not a run's folder, `builtin`, or a timm model with weights on the hub.")


def _build(weights: Weights, file: Path, size: int | None) -> Any:
    import timm

    if weights.name.startswith(_HUB):
        config, name, options = timm.models.load_model_config_from_hf(f"{weights.repository}@{weights.revision}")
    else:
        config, name, options = timm.get_pretrained_cfg(weights.name).to_dict(), weights.name, {}  # type: ignore[union-attr]
    native = config["input_size"][-1]
    size = size or (native if native <= _LARGEST_NATIVE_SIZE else 224)
    if config.get("fixed_input_size") and size != native:
        options["img_size"] = size
    if timm.models.model_entrypoint(name).__module__ == "timm.models.vision_transformer":
        options["weight_init"] = "skip"
    config |= {"file": str(file), "custom_load": False, "source": None}
    try:
        network: Any = timm.create_model(name, True, pretrained_cfg=config, **options)
    except (RuntimeError, SafetensorError) as error:
        raise FewleafError(f"{file} does not hold weights for {weights.name} at {size}²: {str(error)[:200]}") from None
    network.reset_classifier(0)  # only now: told to drop it while loading, timm would accept any file at all
    network.preprocessing = Preprocessing(size, tuple(config["mean"]), tuple(config["std"]))
    return network


def _digest(file: Path) -> str:
    cache, key = Cache("graphs"), b"weights" + stamp_of(file)
    digest = cache.get([key]).get(key)
    if digest is None:
        cache.put({key: (digest := digest_of(file).encode())})
    return digest.decode()
