"""Embeds each photo under the given folders once, with timm's ViT-B/16 in fp32, and scores it against prototypes."""

import sys
from pathlib import Path

import timm
import torch
from PIL import Image
from torchvision import transforms

device = "cuda" if torch.cuda.is_available() else "cpu"
transform = transforms.Compose([transforms.Resize((224, 224)), transforms.ToTensor(), transforms.Normalize(0.5, 0.5)])
paths = [path for place in map(Path, sys.argv[1:]) for path in sorted(place.rglob("*.[jJ][pP][gG]")) or [place]]


def load(batch: list[Path]) -> torch.Tensor:
    return torch.stack([transform(Image.open(path).convert("RGB")) for path in batch])


loader = torch.utils.data.DataLoader(paths, 32, collate_fn=load, num_workers=8 if device == "cuda" else 0)
vit = timm.create_model("vit_base_patch16_224", pretrained=device == "cpu", num_classes=0).to(device).eval()
prototypes = torch.randn(3, 768, device=device)
with torch.inference_mode():
    for images in loader:
        print(*torch.cdist(vit(images.to(device)), prototypes).argmin(1).tolist(), sep="\n")
