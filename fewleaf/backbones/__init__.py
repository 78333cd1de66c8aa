"""Backbones by name. Any name that is not registered here is a timm model's."""

from collections.abc import Callable
from typing import Any

from fewleaf.backbones.base import Backbone, BackboneSpec, Preprocessing
from fewleaf.backbones.timm_model import TimmBackbone
from fewleaf.backbones.vit import VitBackbone, is_plain_vit
from fewleaf.registry import Registry

__all__ = ["BACKBONES", "Backbone", "BackboneSpec", "Preprocessing", "build_backbone"]

Pretrained = Callable[[str, int | None], Any]  # (timm name, input size) -> the network with its weights
BACKBONES: Registry[Callable[[BackboneSpec, Pretrained], Backbone]] = Registry("backbone", {})


def build_backbone(spec: BackboneSpec, pretrained: Pretrained) -> Backbone:
    if spec.name in BACKBONES:
        return BACKBONES[spec.name](spec, pretrained)
    network = pretrained(spec.name, spec.size)
    backbone = (VitBackbone if is_plain_vit(network) else TimmBackbone)(network, spec.blocks)
    backbone.preprocessing = network.preprocessing
    return backbone
