"""Frozen fp32 timm features and scikit-learn's logistic regression, on a folder of class folders."""

import sys

import timm
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from torchvision import datasets, transforms

data, name = sys.argv[1:]
network = timm.create_model(name, pretrained=True, num_classes=0, img_size=224).eval()
normalise = transforms.Normalize(network.pretrained_cfg["mean"], network.pretrained_cfg["std"])
photos = datasets.ImageFolder(
    data, transforms.Compose([transforms.Resize((224, 224)), transforms.ToTensor(), normalise])
)
with torch.inference_mode():
    features = torch.cat([network(images) for images, _ in torch.utils.data.DataLoader(photos, 32)]).numpy()
train, test, train_labels, test_labels = train_test_split(features, photos.targets, stratify=photos.targets)
print(LogisticRegression(max_iter=1000).fit(train, train_labels).score(test, test_labels))
