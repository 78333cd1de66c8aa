"""What a supervised model's stages respond to."""

import numpy as np
import torch
from torch.nn import functional as F

from fewleaf.data.photos import PhotoLike
from fewleaf.model.classifier import Classifier
from fewleaf.model.streaming import as_images


@torch.no_grad()
def feature_panels(model: Classifier, photo: PhotoLike) -> dict[str, np.ndarray]:
    """The photo, each stage's mean over channels, and the photo dimmed outside the region of interest.

    That region is where the finest level that the head reads is stronger than its average.
    """
    pixels = model.encoder.read(photo)
    maps = model.encoder.loaded().feature_maps(model.encoder.normalise(as_images(torch.tensor(pixels[None]))))
    finest = model.head.levels(maps)[0] if model.head.uses_maps else maps[-1]
    strength = F.interpolate(finest.abs().mean(1, keepdim=True), pixels.shape[:2], mode="bilinear")[0, 0].numpy()
    stages = {f"stage {at}": stage[0].mean(0).numpy() for at, stage in enumerate(maps, 1)}
    return {"photo": pixels, **stages, "region": np.where((strength > strength.mean())[..., None], pixels, pixels // 4)}
