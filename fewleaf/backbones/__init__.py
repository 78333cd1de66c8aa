"""Backbones by name. Any name that is not registered here is a timm model's."""

from collections.abc import Callable

from fewleaf.backbones.base import Backbone, Preprocessing, Pretrained
from fewleaf.backbones.spec import EncoderSpec, Weights
from fewleaf.backbones.timm_model import TimmBackbone
from fewleaf.backbones.vit import VitBackbone, is_plain_vit
from fewleaf.registry import Registry

__all__ = ["BACKBONES", "Backbone", "EncoderSpec", "Preprocessing", "Weights", "build_backbone"]

BACKBONES: Registry[Callable[[EncoderSpec, Pretrained], Backbone]] = Registry(
    "backbone",
    {
        "lesion-vit": "fewleaf.backbones.lesion:base",
        "lesion-vit-small": "fewleaf.backbones.lesion:small",
        "lesion-vit-pair": "fewleaf.backbones.lesion:pair",
        "lesion-vit-large": "fewleaf.backbones.lesion:large",
        "lenet": "fewleaf.backbones.scratch:lenet",
        "small-vit": "fewleaf.backbones.scratch:small_vit",
        "cvit": "fewleaf.backbones.scratch:cvit",
        "clt": "fewleaf.backbones.scratch:clt",
        "clt-no-depthwise": "fewleaf.backbones.scratch:clt_no_depthwise",
        "clt-linear": "fewleaf.backbones.scratch:clt_linear",
    },
)


def build_backbone(spec: EncoderSpec, pretrained: Pretrained) -> Backbone:
    if spec.name in BACKBONES:
        return BACKBONES[spec.name](spec, pretrained)
    network = pretrained(spec.name, spec.size)()
    return (
        VitBackbone(network, spec.blocks, **spec.options)
        if is_plain_vit(network)
        else TimmBackbone(network, spec.blocks)
    )
