"""A backbone, a head and the preprocessing that they were trained with."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Self

import torch
from torch import Tensor, nn

from fewleaf.backbones import BackboneSpec, Preprocessing, build_backbone
from fewleaf.errors import FewleafError, some
from fewleaf.heads import HEADS, SUPERVISED_HEADS, FewShotHead
from fewleaf.model.device import seeded
from fewleaf.model.labels import Labels
from fewleaf.model.pretrained import PretrainedSource


class Model(nn.Module):
    """Stored as a description and the weights that differ from the pretrained ones."""

    def __init__(
        self,
        spec: BackboneSpec,
        head: str,
        *,
        labels: Labels | None = None,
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
        self.eval()
        self.set_head(head, labels, seed)

    def set_head(self, name: str, labels: Labels | None = None, seed: int = 0) -> None:
        """A supervised head if there are `labels`, and a few-shot head otherwise."""
        self.head_name, self.labels = name, labels or Labels()
        with seeded(seed + 1):
            self.head: Any = self._supervised_head() if self.labels.classes else HEADS[name](self.backbone.dim)
        self.head.train(self.training)

    def head_named(self, name: str | None) -> FewShotHead:
        """The model's own few-shot head, or another that needs no training."""
        if name is None or name == self.head_name:
            return self.head
        with seeded(0):
            head = HEADS[name](self.backbone.dim).eval()
        if any(True for _ in head.parameters()):
            raise FewleafError(f"The {name} head must be trained, and this model has none. Choose another --head.")
        return head

    def _supervised_head(self) -> nn.Module:
        kind, widths = SUPERVISED_HEADS[self.head_name], [self.backbone.dim]
        if getattr(kind, "uses_maps", False):
            self.backbone.frozen_stage = None  # feature maps come from a whole pass
            with torch.no_grad():
                blank = torch.zeros(1, 3, self.preprocessing.size, self.preprocessing.size)
                widths = [stage.shape[1] for stage in self.backbone.feature_maps(blank)]
        return kind(widths, len(self.labels.classes), self.labels.scale)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        # BatchNorm keeps its statistics unless the whole backbone trains, so one photo can't affect another.
        self.backbone.train(mode and self.spec.blocks is None)
        return self

    def classify(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """A supervised model's logits and embeddings, from the output of the backbone's frozen stage if it has one."""
        if self.head.uses_maps:
            maps = self.backbone.feature_maps(hidden)
            return self.head(maps), maps[-1].mean((2, 3))
        embeddings = self.backbone.trained(hidden)
        return self.head(embeddings), embeddings

    def forward(self, images: Tensor) -> Tensor:
        """Embeddings of normalised images. A supervised model puts its logits in front of them."""
        return self.finish(self.backbone.frozen(images) if self.backbone.frozen_stage else images)

    def finish(self, hidden: Tensor) -> Tensor:
        return torch.cat(self.classify(hidden), 1) if self.labels.classes else self.backbone.trained(hidden)

    def describe(self) -> dict[str, Any]:
        return {
            "backbone": asdict(self.spec),
            "pretrained": self.pretrained,
            "preprocessing": asdict(self.preprocessing),
            "head": self.head_name,
            "labels": self.labels._asdict(),
        }

    @classmethod
    def restore(cls, description: Mapping[str, Any], changes: Mapping[str, Tensor]) -> Self:
        model = cls(
            BackboneSpec(**description["backbone"]),
            description["head"],
            labels=Labels(**_with_tuples(description["labels"])),
            preprocessing=Preprocessing(**_with_tuples(description["preprocessing"])),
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
        """A digest of everything that decides the output, or only the frozen stage's."""
        training = {name for name, parameter in self.named_parameters() if parameter.requires_grad}
        stage = (self.backbone.frozen_stage, frozen_only, self.spec.name, self.spec.options)
        digest = hashlib.sha256(repr((stage, self.pretrained, self.preprocessing)).encode())
        parts = ("backbone.", "head.") if self.labels.classes and not frozen_only else "backbone."
        for name, tensor in self.changes().items():
            if name.startswith(parts) and not (frozen_only and name in training):
                digest.update(name.encode() + tensor_bytes(tensor))
        return digest.hexdigest()


def tensor_bytes(tensor: Tensor) -> bytes:
    return tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().tobytes()


def _with_tuples(stored: Mapping[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()}
