"""Prints the seconds that a recipe's training step takes in fewleaf's trainer, and in a plain fp32 loop."""

import sys
import tempfile
import time
from pathlib import Path

import torch

import fewleaf
from fewleaf.backbones import EncoderSpec
from fewleaf.model.encoder import Encoder
from fewleaf.model.runtime import choose_runtime
from fewleaf.model.supervised import Labels, SupervisedClassifier
from fewleaf.training.recipes import RECIPES
from fewleaf.training.supervised import SupervisedTrainer

collection, recipe = fewleaf.load_collection(sys.argv[1]), RECIPES[sys.argv[2]]
collection, labels = collection.subset(range(4 * recipe.batch)), Labels(collection.classes)
encoder = Encoder(EncoderSpec(recipe.backbone, recipe.blocks, recipe.size), choose_runtime("cpu", training=True))
model = SupervisedClassifier(encoder, recipe.head, labels).train()

optimizer, size = torch.optim.AdamW(model.parameters(), 1e-5), encoder.size
for count in (2, recipe.batch):  # the first warms up; photos are not even decoded
    began = time.perf_counter()
    optimizer.zero_grad()
    model.scores(model(torch.randn(count, 3, size, size))).sigmoid().mean().backward()
    optimizer.step()
plain = time.perf_counter() - began

trainer, ends = SupervisedTrainer(model, 0, recipe, {"train": collection, "val": collection}), []
trainer.steps = 3
with tempfile.TemporaryDirectory() as scratch:
    trainer.on_fit_end = dict
    trainer.fit(Path(scratch) / "checkpoint", lambda *_: ends.append(time.perf_counter()))
print((ends[-1] - ends[0]) / 2, plain)
