"""A backbone, a head and the preprocessing that they were trained with."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Self

import torch
from torch import Tensor, nn

from fewleaf.backbones import BackboneSpec, Preprocessing, build_backbone
from fewleaf.errors import FewleafError, some
from fewleaf.heads import HEADS
from fewleaf.model.device import seeded
from fewleaf.model.pretrained import PretrainedSource


class Model(nn.Module):
    """Stored as a description and the weights that differ from the pretrained ones."""

    def __init__(
        self,
        spec: BackboneSpec,
        head: str,
        *,
        seed: int = 0,
        preprocessing: Preprocessing | None = None,
        pretrained: dict[str, str] | None = None,
    ) -> None:
        super().__init__()
        source = PretrainedSource(pretrained)
        with seeded(seed):
            self.backbone = build_backbone(spec, source)
        self.spec, self.pretrained, self.preprocessing = spec, source.used, preprocessing or self.backbone.preprocessing
        self.inherited: set[str] = set()  # weights that an earlier run changed
        self.seen: set[str] = set()  # digests of the photos that it learned from
        self.set_head(head, seed)
        self.eval()

    def set_head(self, name: str, seed: int = 0) -> None:
        with seeded(seed + 1):
            self.head_name, self.head = name, HEADS[name](self.backbone.dim).train(self.training)

    def describe(self) -> dict[str, Any]:
        return {
            "backbone": asdict(self.spec),
            "pretrained": self.pretrained,
            "preprocessing": asdict(self.preprocessing),
            "head": self.head_name,
        }

    @classmethod
    def restore(cls, description: Mapping[str, Any], changes: Mapping[str, Tensor]) -> Self:
        size, mean, std = (description["preprocessing"][key] for key in ("size", "mean", "std"))
        model = cls(
            BackboneSpec(**description["backbone"]),
            description["head"],
            preprocessing=Preprocessing(size, tuple(mean), tuple(std)),
            pretrained=description["pretrained"],
        )
        if missing := model.changes().keys() - changes.keys():
            raise FewleafError(f"The stored weights lack {some(sorted(missing))}.")
        model.inherit(changes)
        return model

    def changes(self) -> dict[str, Tensor]:
        frozen = {name for name, parameter in self.named_parameters() if not parameter.requires_grad}
        if self.spec.blocks is not None:
            frozen |= {name for name, _ in self.backbone.named_buffers("backbone")}
        frozen = frozen - self.inherited if self.pretrained else set()
        return {name: tensor for name, tensor in self.state_dict().items() if name not in frozen}

    def inherit(self, changes: Mapping[str, Tensor]) -> None:
        if unexpected := self.load_state_dict(changes, strict=False).unexpected_keys:
            raise FewleafError(f"The stored weights don't fit {self.spec.name}: it has no {some(unexpected)}.")
        self.inherited |= changes.keys()

    def identity(self, *, frozen_only: bool = False) -> str:
        """A digest of everything that decides the backbone's output, or only its frozen stage's."""
        training = {name for name, parameter in self.named_parameters() if parameter.requires_grad}
        stage = (self.backbone.frozen_stage, frozen_only, self.spec.name, self.spec.options)
        digest = hashlib.sha256(repr((stage, self.pretrained, self.preprocessing)).encode())
        for name, tensor in self.changes().items():
            if name.startswith("backbone.") and not (frozen_only and name in training):
                digest.update(name.encode() + tensor_bytes(tensor))
        return digest.hexdigest()


def tensor_bytes(tensor: Tensor) -> bytes:
    return tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().tobytes()
