"""Learning from unlabelled photos, by guessing their labels.

The guesses teach a second copy of the head, whose scores are averaged with those from the true labels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from fewleaf.data.photos import PhotoLike, UnreadablePhoto, digest_of
from fewleaf.errors import FewleafError, some
from fewleaf.heads import FewShotHead, Support
from fewleaf.model.encoder import Encoder
from fewleaf.progress import note, track

MAX_UNLABELLED = 500
_ROUNDS, _FOLDS, _KEPT = 2, 4, 0.9
_UNEVEN, _EVEN = 0.55, 0.8


class Unlabelled(NamedTuple):
    digests: list[str]
    embeddings: Tensor


class Guesses(NamedTuple):
    labels: list[int]  # a class for each unlabelled photo, or -1 if it is not used
    weight: float  # their part in a score


def embed_readable(encoder: Encoder, photos: Sequence[PhotoLike]) -> tuple[list[int], Tensor]:
    """The indices of the photos that can be read, and their embeddings. The others are named in a note."""
    readable, unreadable, embeddings = list[int](), [], torch.empty(len(photos), encoder.dim)
    for at, row in enumerate(track(encoder.stream(photos, cached=True), "Embedding", len(photos))):
        if isinstance(row, UnreadablePhoto):
            unreadable.append(row)
        else:
            embeddings[len(readable)] = row
            readable.append(at)
    if not readable:
        raise FewleafError(f"None of the unlabelled photos can be read. {some(unreadable)}")
    if unreadable:
        note(f"Left out {some(unreadable)}")
    return readable, embeddings[: len(readable)]


def embed_unlabelled(encoder: Encoder, photos: Sequence[PhotoLike]) -> Unlabelled:
    """Of many photos, MAX_UNLABELLED from all along the card. They are kept in one order, and a copy counts once."""
    count = min(len(photos), MAX_UNLABELLED)
    sample = [photos[at * len(photos) // count] for at in range(count)]
    readable, embeddings = embed_readable(encoder, sample)
    rows = dict(sorted((digest_of(sample[at]), row) for row, at in enumerate(readable)))
    return Unlabelled(list(rows), embeddings[list(rows.values())])


def with_guesses(support: Support, unlabelled: Tensor, guessed: Tensor) -> Support:
    used = guessed >= 0
    labels = torch.eye(support.labels.shape[1])[guessed[used]]
    return Support(torch.cat([support.embeddings, unlabelled[used]]), torch.cat([support.labels, labels]))


def guess(head: FewShotHead, support: Support, unlabelled: Tensor, usable: Tensor) -> Guesses:
    """Each round guesses a photo again from the other photos' guesses, so that no mistake confirms itself."""
    guessed, pool = torch.full((len(unlabelled),), -1), unlabelled[usable]
    if len(pool) < _FOLDS:
        return Guesses(guessed.tolist(), 0.0)
    logits = first = head(support, pool)
    # Where one class fills the card, most guesses of the others are that class's strays.
    evenness = (1 - first.argmax(1).bincount().max().item() / len(pool)) / (1 - 1 / first.shape[1])
    weight = min(max((evenness - _UNEVEN) / (_EVEN - _UNEVEN), 0), 1) / 2
    folds = torch.arange(len(pool)) % _FOLDS
    for _ in range(_ROUNDS if weight else 0):
        surest, logits = _surest(logits), first.clone()
        for held in (folds == fold for fold in range(_FOLDS)):
            logits[held] += head(with_guesses(support, pool, surest.masked_fill(held, -1)), pool[held])
    guessed[usable] = _surest(logits) if weight else -1
    return Guesses(guessed.tolist(), weight)


def blend(taught: Tensor, guessed: Tensor, weight: float) -> Tensor:
    """Guesses may change an answer, but never make it surer: on the card itself they would vouch for themselves."""
    taught, mixed = (each - each.mean(-1, keepdim=True) for each in (taught, taught + weight * (guessed - taught)))
    return mixed * (taught.norm(dim=-1, keepdim=True) / mixed.norm(dim=-1, keepdim=True).clamp_min(1e-12)).clamp_max(1)


def _surest(logits: Tensor) -> Tensor:
    (best, second), answers = logits.topk(2).values.T, logits.argmax(1)
    for answer in answers.unique():
        members = (answers == answer).nonzero()[:, 0]
        answers[members[(second - best)[members].argsort(stable=True)[int(_KEPT * len(members)) :]]] = -1
    return answers
