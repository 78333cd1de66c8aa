"""The fine-tuned linear baseline (Chen et al., 2019): logistic regression on the support.

Its weights stay a mix of the examples, so it is fitted on their inner products, for many episodes at once.
"""

from torch import Tensor

from fewleaf.heads.base import FewShotHead, State, Support, centred, softmax


class LogisticHead(FewShotHead):
    """scikit-learn's model with balanced classes and no intercept, on unit vectors centred on the support."""

    uses_inner_products = True
    C = 30.0
    steps = 60

    def adapt(self, support: Support) -> State:
        centre = support.centre()
        examples = centred(support.embeddings, centre)
        return centre, examples.mT @ self.fit_mix(examples @ examples.mT, support.labels, 1 / support.crowding())

    def classify(self, state: State, queries: Tensor) -> Tensor:
        centre, weights = state
        return centred(queries, centre) @ weights

    def fit_mix(self, gram: Tensor, labels: Tensor, balance: Tensor) -> Tensor:
        """Each example's part in each class's weights, (..., photos, ways), by Nesterov's method."""
        curvature = (balance * gram.detach()).norm(dim=(-2, -1), keepdim=True) / 2 + 1 / self.C
        momentum = 1 - 2 / ((curvature * self.C).sqrt() + 1)
        mix = ahead = 0 * labels
        for _ in range(self.steps):
            moved = ahead - (balance * (softmax(gram @ ahead) - labels) + ahead / self.C) / curvature
            mix, ahead = moved, moved + momentum * (moved - mix)
        return mix
