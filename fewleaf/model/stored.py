"""Tensors with a JSON description and a checksum, in one versioned safetensors file."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from fewleaf.errors import FewleafError
from fewleaf.files import StrPath, atomic
from fewleaf.model.model import tensor_bytes

FORMAT_VERSIONS = {"run": 1, "weights": 1, "checkpoint": 1, "classifier": 1}


def stamp(kind: str) -> dict[str, Any]:
    return {"format": f"fewleaf-{kind}", "format_version": FORMAT_VERSIONS[kind]}


def check_stamp(path: StrPath, kind: str, found: Mapping[str, Any]) -> None:
    if found.get("format") != f"fewleaf-{kind}":
        raise FewleafError(f"{path} is not a fewleaf {kind} file.")
    if found["format_version"] > FORMAT_VERSIONS[kind]:
        raise FewleafError(
            f"{path} has format version {found['format_version']}, and this fewleaf reads up to "
            f"{FORMAT_VERSIONS[kind]}. Upgrade fewleaf."
        )


def write_tensors(path: StrPath, kind: str, tensors: Mapping[str, Tensor], description: Mapping[str, Any]) -> None:
    packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    text = json.dumps(description)
    header = stamp(kind) | {"description": text, "sha256": _checksum(packed, text)}
    with atomic(path) as scratch:
        scratch.write_bytes(save(packed, {"fewleaf": json.dumps(header)}))


def read_tensors(path: StrPath, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    if not Path(path).is_file():
        raise FewleafError(f"There is no {kind} file at {path}.")
    damaged = FewleafError(f"{path} is damaged, or is not a fewleaf {kind} file. Copy or make it again.")
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {}).get("fewleaf", "{}"))
            check_stamp(path, kind, header)
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if _checksum(tensors, header["description"]) != header["sha256"]:
            raise damaged
    except (SafetensorError, json.JSONDecodeError, KeyError, TypeError):
        raise damaged from None
    return tensors, json.loads(header["description"])


def with_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def under_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def _checksum(tensors: Mapping[str, Tensor], text: str) -> str:
    digest = hashlib.sha256(text.encode())
    for name in sorted(tensors):
        digest.update(f"{name}{tensors[name].dtype}{tuple(tensors[name].shape)}".encode())
        digest.update(tensor_bytes(tensors[name]))
    return digest.hexdigest()
