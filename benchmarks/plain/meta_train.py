"""ViTRelNet as a researcher would write it with timm and torchvision, in fp32. Prints the seconds an episode."""

import random
import sys
import time

import timm
import torch
from torch import nn
from torchvision import datasets, transforms

data, episodes = sys.argv[1], int(sys.argv[2])
device = "cuda" if torch.cuda.is_available() else "cpu"
transform = transforms.Compose(
    [
        transforms.Resize((224, 224)),
        transforms.RandomHorizontalFlip(),
        transforms.RandomRotation(20),
        transforms.ColorJitter(0.2, 0.2, 0.2, 0.1),
        transforms.ToTensor(),
        transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ]
)
photos = datasets.ImageFolder(data, transform)
members = [[at for at, label in enumerate(photos.targets) if label == way] for way in range(len(photos.classes))]
draws = [[at for way in random.sample(members, 10) for at in random.sample(way, 10)] for _ in range(episodes + 1)]
loader = torch.utils.data.DataLoader(photos, batch_sampler=draws, num_workers=8 if device == "cuda" else 0)

# The weights' values don't change the time.
vit = timm.create_model("vit_base_patch16_224", num_classes=0).to(device).requires_grad_(False)
trained = nn.ModuleList([vit.blocks[9:], vit.norm]).requires_grad_(True)
head = nn.Sequential(nn.Linear(1536, 256), nn.ReLU(), nn.Linear(256, 1), nn.Sigmoid()).to(device)
optimizer = torch.optim.Adam([{"params": trained.parameters(), "lr": 1e-5}, {"params": head.parameters(), "lr": 1e-4}])
truth = torch.eye(10, device=device).repeat_interleave(5, 0)

ends = []
for images, _ in loader:
    embeddings = vit(images.to(device)).view(10, 10, -1)
    prototypes, queries = embeddings[:, :5].mean(1), embeddings[:, 5:].reshape(50, -1)
    pairs = torch.cat([queries[:, None].expand(-1, 10, -1), prototypes[None].expand(50, -1, -1)], -1)
    loss = nn.functional.mse_loss(head(pairs).squeeze(-1), truth)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    loss.item()
    ends.append(time.perf_counter())
print((ends[-1] - ends[0]) / episodes)
