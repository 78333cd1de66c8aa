"""Prints the seconds that a recipe's training step takes in fewleaf's trainer, and in a plain fp32 loop on its model."""

import sys
import tempfile
import time
from pathlib import Path

import torch

import fewleaf
from fewleaf.backbones import EncoderSpec
from fewleaf.model.runtime import choose_runtime
from fewleaf.model.labels import Labels
from fewleaf.model.model import Model
from fewleaf.training.loop import run_loop
from fewleaf.training.recipes import RECIPES
from fewleaf.training.supervised import SupervisedTrainer

collection, recipe = fewleaf.load_collection(sys.argv[1]), RECIPES[sys.argv[2]]
collection, labels = collection.subset(range(4 * recipe.batch)), Labels(collection.classes)
model = Model(EncoderSpec(recipe.backbone, recipe.blocks, recipe.size), recipe.head, labels=labels).train()

optimizer, size = torch.optim.AdamW(model.parameters(), 1e-5), model.preprocessing.size
for count in (2, recipe.batch):  # the first warms up; photos are not even decoded
    began = time.perf_counter()
    optimizer.zero_grad()
    model.classify(torch.randn(count, 3, size, size))[0].sigmoid().mean().backward()
    optimizer.step()
plain = time.perf_counter() - began

task, ends = SupervisedTrainer(model, choose_runtime("cpu", training=True), 0, recipe, collection, collection), []
task.steps, task.after = 3, lambda step: ends.append(time.perf_counter())
with tempfile.TemporaryDirectory() as scratch:
    run_loop(task, Path(scratch) / "checkpoint")
print((ends[-1] - ends[0]) / 2, plain)
