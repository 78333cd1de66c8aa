"""The published backbones that start from random weights."""

from collections.abc import Callable
from functools import partial

from fewleaf.backbones.base import Backbone, Preprocessing, Pretrained
from fewleaf.backbones.conv_transformer import ConvTransformer
from fewleaf.backbones.lenet import LeNet
from fewleaf.backbones.spec import EncoderSpec
from fewleaf.backbones.timm_model import TimmBackbone


def from_scratch(make: Callable[..., Backbone], spec: EncoderSpec, pretrained: Pretrained) -> Backbone:
    """Such a backbone trains whole or, with no blocks to train, not at all."""
    backbone = make(**spec.options)
    backbone.preprocessing = Preprocessing(spec.size or 224)
    return backbone


def small_vit(spec: EncoderSpec, pretrained: Pretrained) -> Backbone:
    from timm.models.vision_transformer import VisionTransformer

    network = VisionTransformer(
        spec.size or 224, 16, num_classes=0, embed_dim=576, depth=6, num_heads=8, proj_drop_rate=0.1, pos_drop_rate=0.1
    )
    return from_scratch(partial(TimmBackbone, network, None), spec, pretrained)


lenet = partial(from_scratch, LeNet)
cvit = partial(from_scratch, ConvTransformer)
clt = partial(from_scratch, partial(ConvTransformer, stem=True, position=True))
clt_no_depthwise = partial(from_scratch, partial(ConvTransformer, stem=True))
clt_linear = partial(from_scratch, partial(ConvTransformer, stem=True, position=True, convolutional=False))
