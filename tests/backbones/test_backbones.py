import pytest
import timm
import torch
from torch.nn import functional as F

from fewleaf.backbones import BACKBONES, EncoderSpec
from fewleaf.backbones.conv_transformer import HEAD_DIM, ConvAttention
from fewleaf.backbones.lenet import average_pool
from fewleaf.backbones.readout import LesionReadout
from fewleaf.backbones.vit import VitBackbone, is_plain_vit
from fewleaf.model.encoder import Encoder
from tests.support import TINY_CNN, TINY_VIT

IMAGES = torch.randn(3, 3, 64, 64, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("name", [TINY_VIT, TINY_CNN, *BACKBONES])
@torch.no_grad()
def test_every_backbone_embeds_each_photo_alone(name):
    backbone = Encoder(EncoderSpec(name, size=64)).loaded()
    together = backbone(IMAGES)
    assert together.shape == (3, backbone.dim)
    torch.testing.assert_close(together[:1], backbone(IMAGES[:1]), atol=1e-4, rtol=1e-3)
    assert all(stage.ndim == 4 and len(stage) == 3 for stage in backbone.feature_maps(IMAGES))


@pytest.mark.parametrize("blocks", [1, 3, 6, None])
@pytest.mark.parametrize("options", [{}, {"init_values": 0.5, "reg_tokens": 2}, {"qkv_bias": False, "pre_norm": True}])
def test_the_shortcuts_equal_timms_forward_pass_and_gradients(blocks, options):
    torch.manual_seed(0)
    network = timm.create_model("test_vit", img_size=64, num_classes=0, **options).double()
    for weight in network.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    assert is_plain_vit(network)
    backbone, direction = VitBackbone(network, blocks), torch.randn(3, 64).double()
    trained = [weight for weight in network.parameters() if weight.requires_grad]
    ours, timms = backbone.trained(backbone.frozen(IMAGES.double())), network(IMAGES.double())
    torch.testing.assert_close(ours, timms)
    torch.testing.assert_close(*(torch.autograd.grad((each * direction).sum(), trained) for each in (ours, timms)))


@torch.no_grad()
def test_a_focused_texture_is_a_covariance_of_the_patches_that_it_attends_to():
    torch.manual_seed(0)
    readout, patches = LesionReadout(8, 1, 3, 2.0, 50.0, [0, 0, 1]), torch.randn(1, 12, 8)
    readout.lesion[8:], patches[0, :, 0] = torch.eye(8)[0], torch.tensor([1.0, -1.0]).repeat(6)
    values, vectors = torch.linalg.eigh((patches[0, ::2] @ readout.texture).T.cov())
    root = (vectors * values.sqrt()) @ vectors.T
    expected = F.normalize(root.flatten()[readout.upper], dim=0)
    torch.testing.assert_close(readout(patches[:, 0], patches)[0, -6:], expected, atol=0.01, rtol=0)


def test_a_vit_that_pools_otherwise_takes_no_shortcut():
    assert not is_plain_vit(timm.create_model("test_vit", global_pool="avg"))
    assert not is_plain_vit(timm.create_model("test_vit", qk_norm=True))


def test_dropping_tokens_keeps_the_class_token():
    backbone = Encoder(EncoderSpec(TINY_VIT, 3, 64)).backbone
    tokens = torch.arange(17.0).view(1, 17, 1)
    assert backbone.drop_tokens(tokens, 2, -tokens[..., 0] / 20).flatten().tolist() == [0, 16, 15]


@pytest.mark.parametrize("side", [6, 53, 64])
def test_lenets_pooling_is_adaptive_average_pooling(side):
    maps = torch.randn(2, 3, side, side)
    torch.testing.assert_close(average_pool(maps, 4), F.adaptive_avg_pool2d(maps, 4))


@torch.no_grad()
def test_pruning_a_head_of_constant_output_changes_nothing():
    attention, tokens, grid = ConvAttention(192, 3, True).eval(), torch.randn(2, 17, 192), torch.Size([4, 4])
    value = attention.project[2]
    value.weight[HEAD_DIM : 2 * HEAD_DIM] = 0
    before = attention(tokens, grid)
    attention.keep_heads(torch.tensor([2, 0]), value.bias.clone(), torch.zeros(192, 192))
    assert attention.out.weight.shape == (192, 128)
    torch.testing.assert_close(attention(tokens, grid), before)


@torch.no_grad()
def test_pruning_a_head_that_follows_from_the_others_changes_nothing():
    torch.manual_seed(0)
    attention, tokens, grid = ConvAttention(192, 3, True).eval(), 9 * torch.randn(60, 17, 192), torch.Size([4, 4])
    for layer in attention.project:
        for weight in layer.parameters():
            weight[HEAD_DIM : 2 * HEAD_DIM] = weight[:HEAD_DIM]
    attention.project[2].bias[HEAD_DIM : 2 * HEAD_DIM] += 1
    seen = []
    attention.out.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].flatten(0, 1)))
    before = attention(tokens, grid)
    attention.keep_heads(torch.tensor([2, 0]), seen[0].mean(0), seen[0].T.cov())
    assert attention.out.weight.shape == (192, 128)
    torch.testing.assert_close(attention(tokens, grid), before, atol=0.02 * before.std().item(), rtol=0)
