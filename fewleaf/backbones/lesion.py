"""The backbones of the built-in models: frozen ViTs, with readouts on their middle blocks.

The last blocks trade texture for the identity of objects. So they only add one mean token, which tells crops apart.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fewleaf.backbones.base import Backbone, Preprocessing, Pretrained
from fewleaf.backbones.readout import LesionReadout
from fewleaf.backbones.spec import EncoderSpec
from fewleaf.backbones.vit import first_blocks

_BASE, _SMALL = "vit_base_patch16_224.augreg2_in21k_ft_in1k", "vit_small_patch16_224.augreg_in21k_ft_in1k"
_DINO = "vit_base_patch14_dinov2.lvd142m"
_PATCHES = {_BASE: 16, _SMALL: 16, _DINO: 14}
_IDENTITY_BLOCK, _MINOR_SHARE = 11, 0.4


class LesionBackbone(Backbone):
    """`readouts` each name a trunk and a block. `identity` has the share of each trunk's identity token.

    `nuisances` is how many directions `ignore` takes out of the embedding.
    The frozen stage lays the readouts' tokens side by side. Any identity tokens come before them, a row each.
    """

    has_tokens = True

    def __init__(self, preset: dict[str, Any], spec: EncoderSpec, pretrained: Pretrained) -> None:
        super().__init__()
        self.settings = settings = {**preset, **spec.options}
        self.preprocessing = Preprocessing(spec.size or settings["size"], (0.5,) * 3, (0.5,) * 3)
        self.width, self.side = settings["width"], self.preprocessing.size // 16
        names = dict.fromkeys(each["trunk"] for each in settings["readouts"])
        sizes = {name: self.preprocessing.size * _PATCHES[name] // 16 for name in names}  # one grid for all
        self.builders = {name: pretrained(name, size) for name, size in sizes.items()}
        self.readout, *others = (
            LesionReadout(self.width, *(each[key] for key in ("heads", "texture", "focus", "texture_focus", "shares")))
            for each in settings["readouts"]
        )
        self.others = nn.ModuleList(others)
        self.sizes = [sum(each.sizes) for each in (self.readout, *others)]
        self.dim = sum(self.sizes) + self.width * len(settings["identity"])
        self.nuisances = nn.Parameter(torch.zeros(settings["nuisances"], self.dim)) if settings["nuisances"] else None

    def options(self) -> dict[str, Any]:
        return self.settings

    def load(self) -> None:
        if not hasattr(self, "trunks"):  # importing timm takes as long as all else in a one-photo `predict`
            with torch.random.fork_rng([]):
                depths = {
                    name: _IDENTITY_BLOCK if name in self.settings["identity"] else self._depth(name)
                    for name in self.builders
                }
                trunks = [first_blocks(build(), depths[name]) for name, build in self.builders.items()]
            self.trunks = nn.ModuleList(trunks).requires_grad_(False).eval()

    def frozen(self, images: Tensor) -> Tensor:
        levels, last = {}, []
        trunk: Any
        for name, trunk in zip(self.builders, self.trunks, strict=True):
            blocks = sorted(each["block"] - 1 for each in self.settings["readouts"] if each["trunk"] == name)
            how = {"return_prefix_tokens": True, "stop_early": True, "output_fmt": "NLC", "intermediates_only": True}
            found = trunk.forward_intermediates(self._for(trunk, images), blocks, **how)
            for block, (patches, prefix) in zip(blocks, found, strict=True):
                levels[name, block + 1] = trunk.norm(torch.cat([prefix, patches], 1))
            if name in self.settings["identity"]:
                # A quarter as many patches tell crops apart as well.
                fewer = F.avg_pool2d(patches.mT.unflatten(2, (self.side, -1)), 2).flatten(2).mT
                rest = trunk.blocks[self._depth(name) :](torch.cat([prefix, fewer], 1))
                last.append(trunk.norm(rest[:, 1:]).mean(1, keepdim=True).repeat(1, 1, len(self.sizes)))
        tokens = torch.cat([levels[each["trunk"], each["block"]] for each in self.settings["readouts"]], 2)
        return torch.cat([*last, tokens], 1)

    def trained(self, hidden: Tensor) -> Tensor:
        with torch.autocast(hidden.device.type, enabled=False):
            shares, levels = self.settings["identity"].values(), hidden.float().split(self.width, 2)
            readouts = zip((self.readout, *self.others), levels, strict=True)
            parts = [readout(tokens[:, len(shares)], tokens[:, len(shares) + 1 :]) for readout, tokens in readouts]
            whole = torch.cat(parts + [share * F.normalize(levels[0][:, at]) for at, share in enumerate(shares)], 1)
            if self.nuisances is None:
                return whole
            return whole - whole @ self.nuisances.detach().T @ self.nuisances.detach()

    @torch.no_grad()
    def ignore(self, changes: Callable[[], Tensor]) -> None:
        if self.nuisances is not None and self.nuisances.requires_grad:
            self.nuisances.zero_()
            directions = torch.linalg.svd(changes().cpu(), full_matrices=False).Vh[: len(self.nuisances)]
            self.nuisances[: len(directions)] = directions

    def members(self, embeddings: Tensor) -> list[Tensor]:
        return list(embeddings[:, : sum(self.sizes)].split(self.sizes, 1))

    def ood_features(self, embeddings: Tensor) -> Tensor:
        # Lesions vary more within a crop than between crops, and so does a texture that is focused on them.
        parts = []
        for readout, whole in zip((self.readout, *self.others), self.members(embeddings), strict=True):
            class_token, _, texture = whole.split(readout.sizes, 1)
            parts += [class_token, _MINOR_SHARE * texture if readout.has_focused_texture else texture]
        if self.settings["identity"]:
            parts.append(_MINOR_SHARE * embeddings[:, sum(self.sizes) :])
        return torch.cat(parts, 1)

    def feature_maps(self, images: Tensor) -> list[Tensor]:
        return [self.frozen(images)[:, -(self.side**2) :].mT.unflatten(2, (self.side, -1))]

    def _depth(self, trunk: str) -> int:
        return max(each["block"] for each in self.settings["readouts"] if each["trunk"] == trunk)

    def _for(self, trunk: Any, images: Tensor) -> Tensor:
        """At the trunk's own size and normalisation."""
        size, mean, std = trunk.preprocessing
        if (size, mean, std) == self.preprocessing:
            return images
        mean, std = images.new_tensor([mean, std])[..., None, None]
        return (F.interpolate(images, (size, size), mode="bilinear") / 2 + 0.5 - mean) / std


def _preset(*readouts: dict[str, Any], **settings: Any) -> Any:
    usual = {"heads": 1, "texture": 64, "focus": 2.0, "texture_focus": 0.0, "shares": [0.8, 1.0, 1.2]}
    plain = {"readouts": [usual | each for each in readouts], "identity": {}, "nuisances": 0, "width": 768, "size": 224}
    return partial(LesionBackbone, plain | settings)


_WIDE = {"trunk": _BASE, "heads": 4, "texture_focus": 0.7}
base = _preset({"trunk": _BASE, "block": 9})
small = _preset({"trunk": _SMALL, "block": 9}, width=384)
pair = _preset(
    _WIDE | {"block": 8, "shares": [0.8, 1.0, 1.5]},
    _WIDE | {"block": 6, "heads": 1, "texture": 48, "shares": [0.5, 0.6, 1.0]},
    identity={_BASE: 1.1},
    nuisances=32,
)
large = _preset(_WIDE | {"block": 9}, _WIDE | {"trunk": _DINO, "block": 12}, nuisances=16, size=256)
