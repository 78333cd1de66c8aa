"""Saves a t-SNE, a confusion matrix and a curve for this many stand-in embeddings, as PNG and PDF."""

import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.manifold import TSNE
from sklearn.metrics import ConfusionMatrixDisplay, classification_report

count, folder, random = int(sys.argv[1]), sys.argv[2], np.random.default_rng(0)
labels, answers = random.integers(5, size=(2, count))
plt.scatter(*TSNE(perplexity=10).fit_transform(random.normal(size=(count, 768))).T, c=labels)
ConfusionMatrixDisplay.from_predictions(labels, answers)
plt.figure().gca().plot(random.random(300))
for number in plt.get_fignums():
    for suffix in ("png", "pdf"):
        plt.figure(number).savefig(f"{folder}/{number}.{suffix}", dpi=300)
print(classification_report(labels, answers, zero_division=0))
