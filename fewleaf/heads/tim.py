"""Transductive information maximisation (Boudiaf et al., 2020), by gradient descent.

The class weights fit the support, while the queries' answers become sure and spread evenly over the classes.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from fewleaf.heads.base import FewShotHead, Support, centred


class TimHead(FewShotHead):
    is_transductive = True
    scale, steps, lr = 10.0, 50, 3e-4
    sureness = 0.1  # the weight of the queries' conditional entropy

    def forward(self, support: Support, queries: Tensor) -> Tensor:
        photos = centred(torch.cat([support.embeddings, queries], -2), support.centre())
        known = support.labels.shape[-2]
        start = Support(photos[..., :known, :], support.labels).prototypes()
        weights = start.detach().clone()
        optimizer = torch.optim.Adam([weights], self.lr, fused=True)
        with torch.no_grad():
            for _ in range(self.steps):
                lengths = weights.norm(dim=-1, keepdim=True)
                cosines = weights @ photos.mT / lengths  # (..., ways, photos)
                slopes = self.scale / lengths * self._slopes(self.scale * cosines, support.labels.mT)
                weights.grad = (slopes @ photos).addcmul_(weights, -(slopes * cosines).sum(-1, True) / lengths)
                optimizer.step()
        weights = start + (weights - start.detach())  # in meta-training, the support gets its gradient too
        return self.scale * photos[..., known:, :] @ F.normalize(weights, dim=-1).mT

    def _slopes(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The loss's gradient at the logits, written out: on tensors this small, autograd would be the main cost."""
        known, asked = logits.softmax(-2).tensor_split([labels.shape[-1]], -1)
        pull = asked.mean(-1, keepdim=True).log() - self.sureness * asked.log()
        pull = asked * (pull - (asked * pull).sum(-2, keepdim=True))
        return torch.cat([(known - labels) / known.shape[-1], pull / asked.shape[-1]], -1)
