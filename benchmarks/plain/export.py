"""Exports timm's ViT-B/16 with a linear head to ONNX."""

import sys

import timm
import torch

vit = timm.create_model("vit_base_patch16_224", pretrained=True, num_classes=5).eval()
torch.onnx.export(vit, (torch.zeros(2, 3, 224, 224),), sys.argv[1], dynamic_shapes=({0: "N"},), verbose=False)
