import torch
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2 import functional as reference

from fewleaf.data.augment import Augmentation
from fewleaf.data.transforms import augment, jitter, shift_hue, warp

IMAGES = torch.rand(3, 3, 32, 32, generator=torch.Generator().manual_seed(0))


def test_colour_changes_match_torchvision():
    factors, turns = torch.tensor([0.8, 1.0, 1.2]), torch.tensor([-0.1, 0.0, 0.1])
    changed = shift_hue(jitter(IMAGES, factors, factors, factors), turns)
    for ours, image, factor, turn in zip(changed, IMAGES, factors.tolist(), turns.tolist(), strict=True):
        image = reference.adjust_contrast(reference.adjust_brightness(image, factor), factor)
        torch.testing.assert_close(ours, reference.adjust_hue(reference.adjust_saturation(image, factor), turn))


def test_flip_and_rotation_match_torchvision():
    ours = warp(IMAGES[:1], torch.tensor([True]), torch.tensor([17.0]), torch.ones(1), torch.zeros(1, 2))
    theirs = reference.rotate(reference.horizontal_flip(IMAGES[:1]), 17, InterpolationMode.BILINEAR)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)


def test_each_photo_has_its_own_draw():
    how = Augmentation(zoom=0.3)
    together = augment(IMAGES[[0, 0]], how, [(1,), (2,)])
    torch.testing.assert_close(together[1:], augment(IMAGES[:1], how, [(2,)]))
    assert not torch.allclose(*together, atol=0.1)
