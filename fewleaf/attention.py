"""Attention from a few queries to many tokens, without forming any token's key or value."""

import torch
from torch import Tensor
from torch.nn import functional as F


def attend(
    queries: Tensor, tokens: Tensor, weight: Tensor, bias: Tensor | None, heads: int, dropout: float = 0
) -> Tensor:
    """(photos, queries, dim), before the output projection. `weight` and `bias` stack those of Q, K and V.

    q·(Wx) = (qW)·x and Σ a(Wx) = W(Σ ax). The key's bias shifts all scores alike and drops out.
    """
    to_query, to_key, to_value = weight.unflatten(0, (3, heads, -1))
    query_bias, _, value_bias = (0, 0, 0) if bias is None else bias.unflatten(0, (3, heads, -1))
    query = (torch.einsum("bqd,hed->bqhe", queries, to_query) + query_bias) * to_key.shape[1] ** -0.5
    shares = (torch.einsum("bqhe,hed->bqhd", query, to_key).flatten(1, 2) @ tokens.mT).softmax(-1)
    if dropout:
        shares = F.dropout(shares, dropout)
        value_bias = value_bias * shares.sum(-1, keepdim=True).unflatten(1, (-1, heads))
    mixed = (shares @ tokens).unflatten(1, (-1, heads))
    return (torch.einsum("bqhd,hed->bqhe", mixed, to_value) + value_bias).flatten(2)
