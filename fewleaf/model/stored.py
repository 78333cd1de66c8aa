"""Tensors with a JSON description and a checksum, in one versioned safetensors file."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from fewleaf.errors import FewleafError
from fewleaf.files import StrPath, atomic
from fewleaf.model.migrations import MIGRATIONS


def stamp(kind: str) -> dict[str, Any]:
    return {"format": f"fewleaf-{kind}", "format_version": 1 + len(MIGRATIONS[kind])}


def migrated(path: StrPath, kind: str, found: Mapping[str, Any], description: dict[str, Any]) -> dict[str, Any]:
    """The description, of the version that was `found` stamped on the file, in the present format."""
    if found.get("format") != f"fewleaf-{kind}":
        raise FewleafError(f"{path} is not a fewleaf {kind} file.")
    if (version := found["format_version"]) > (newest := stamp(kind)["format_version"]):
        raise FewleafError(f"{path} has format version {version}, and this fewleaf reads {newest}. Upgrade fewleaf.")
    for step in MIGRATIONS[kind][version - 1 :]:
        description = step(description)
    return description


def write_tensors(path: StrPath, kind: str, tensors: Mapping[str, Tensor], description: Mapping[str, Any]) -> None:
    packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    text = json.dumps(description)
    header = stamp(kind) | {"description": text, "sha256": tensors_digest(packed, text)}
    with atomic(path) as scratch:
        scratch.write_bytes(save(packed, {"fewleaf": json.dumps(header)}))


def read_tensors(path: StrPath, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    if not Path(path).is_file():
        raise FewleafError(f"There is no {kind} file at {path}.")
    damaged = FewleafError(f"{path} is damaged, or is not a fewleaf {kind} file. Copy or make it again.")
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {}).get("fewleaf", "{}"))
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        description = migrated(path, kind, header, json.loads(header.get("description", "{}")))
        if tensors_digest(tensors, header["description"]) != header["sha256"]:
            raise damaged
    except (SafetensorError, json.JSONDecodeError, KeyError, TypeError):
        raise damaged from None
    return tensors, description


def with_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def under_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def tensor_bytes(tensor: Tensor) -> bytes:
    return tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().tobytes()


def tensors_digest(tensors: Mapping[str, Tensor], text: str = "") -> str:
    digest = hashlib.sha256(text.encode())
    for name in sorted(tensors):
        digest.update(f"{name}{tensors[name].dtype}{tuple(tensors[name].shape)}".encode())
        digest.update(tensor_bytes(tensors[name]))
    return digest.hexdigest()
