"""`fit` on leaves with several diseases, against logistic regression. DATA holds coffee-multilabel/.

A support has five photos for each label. The rest of a fixed sample of the photos is scored.
"""

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

import fewleaf
from benchmarks.crops import parser_for
from benchmarks.harness import print_header, print_row
from fewleaf.diagnosis.examples import SEPARATOR, make_examples
from fewleaf.diagnosis.taught import TaughtClassifier
from fewleaf.evaluation.labelled import macro_f1
from fewleaf.model.opening import open_model


@torch.no_grad()
def main() -> None:
    parser = parser_for(__doc__, draws=40)
    parser.add_argument("--photos", type=int, default=500)
    options = parser.parse_args()
    whole = fewleaf.load_collection(options.data / "coffee-multilabel")
    leaves = whole.subset(np.sort(np.random.default_rng(0).permutation(len(whole))[: options.photos]))
    classifier, truth = TaughtClassifier(open_model(options.model)), leaves.multi_hot
    classifier.allow_several_labels()
    labels = [SEPARATOR.join(photo.labels) for photo in leaves.photos]
    examples, ours = (
        make_examples(leaves.paths, labels, [""] * len(leaves)).examples,
        classifier.encoder.embed(leaves.photos),
    )
    dino = open_model("vit_base_patch14_dinov2.lvd142m").encoder.embed(leaves.photos).numpy()
    random, scores = np.random.default_rng(options.seed), []
    for _ in range(options.draws):
        support: list[int] = []
        for column in random.permutation(truth.T):
            support += random.choice(np.setdiff1d(np.flatnonzero(column), support), 5, replace=False).tolist()
        queries = ~np.isin(leaves.groups, leaves.groups[support])
        classifier.hold([examples[at] for at in support], ours[support])
        answers = [classifier.decide(ours[queries]).answers.numpy()]
        for weight in (None, "balanced"):
            peer = OneVsRestClassifier(LogisticRegression(max_iter=1000, class_weight=weight))
            answers.append(peer.fit(dino[support], truth[support]).predict(dino[queries]))
        scores.append([[macro_f1(truth[queries], each), (truth[queries] == each).all(1).mean()] for each in answers])
    print_header("method", "macro F1", "every label right")
    names = f"`fit`, `{options.model}`", "logistic regression, DINOv2-B", "the same, with balanced classes"
    for name, row in zip(names, 100 * np.mean(scores, 0), strict=True):
        print_row(name, *(f"{value:.1f}" for value in row))


if __name__ == "__main__":
    main()
