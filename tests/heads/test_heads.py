import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from torch.nn import functional as F

from fewleaf.heads import HEADS, SUPERVISED_HEADS, Support
from fewleaf.heads.query2label import FewQueryAttention


@pytest.fixture
def support():
    torch.manual_seed(0)
    return Support(torch.randn(9, 40), torch.eye(3)[[0, 1, 1, 2, 2, 2, 2, 2, 1]])


@pytest.mark.parametrize("name", list(HEADS))
def test_heads_are_inductive_batched_and_blind_to_order(name, support):
    head, queries, order = HEADS[name](40), torch.randn(5, 40), torch.randperm(9)
    logits = head(support, queries)
    assert logits.shape == (5, 3)
    for same in (
        torch.cat([head.classify(head.adapt(support), query[None]) for query in queries]),
        head(Support(support.embeddings[order], support.labels[order].flip(-1)), queries).flip(-1),
        head(Support(*(part.expand(2, -1, -1) for part in support)), queries.expand(2, -1, -1))[1],
    ):
        torch.testing.assert_close(same, logits, atol=1e-4, rtol=1e-4)


def test_the_relation_head_is_an_mlp_on_the_concatenation(support):
    head, queries = HEADS["relation"](40), torch.randn(5, 40)
    pairs = torch.cat([queries[:, None].expand(-1, 3, -1), support.prototypes().expand(5, -1, -1)], -1)
    ours, plain = head(support, queries), head.score(head.pair(pairs).relu()).squeeze(-1)
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(*(torch.autograd.grad(each.square().sum(), head.parameters()) for each in (ours, plain)))


def test_the_prototype_head_is_a_distance(support):
    queries = torch.randn(5, 40)
    expected = (-torch.cdist(queries, support.prototypes()).square()).softmax(-1)
    torch.testing.assert_close(HEADS["prototype"](40)(support, queries).softmax(-1), expected, atol=1e-4, rtol=0)


def test_the_ridge_head_is_scikit_learns_with_balanced_classes(support):
    queries, centre = torch.randn(5, 40), Support(F.normalize(support.embeddings), support.labels).prototypes().mean(0)
    known, asked = (F.normalize(F.normalize(each) - centre) for each in (support.embeddings, queries))
    ridge = Ridge(0.1, fit_intercept=False).fit(known, support.labels - 1 / 3, 3 / (support.labels @ support.counts()))
    reach = np.sqrt([1 / 21, 3 / 23, 5 / 25])
    expected = 10 * (ridge.predict(asked) + 1 / 3) * reach.mean() / reach
    assert HEADS["ridge"](40)(support, queries).numpy() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", list(SUPERVISED_HEADS))
def test_supervised_heads_give_scaled_cosines_when_asked(name):
    kind, maps = SUPERVISED_HEADS[name], [100 * torch.randn(2, 4, 8, 8), 100 * torch.randn(2, 6, 4, 4)]
    logits = kind([4, 6], 5, 2.0)(maps if kind.uses_maps else maps[-1].mean((2, 3)))
    assert logits.shape == (2, 5)
    assert logits.abs().max() <= 2.0001


def test_query2labels_attention_equals_torchs():
    torch.manual_seed(0)
    ours, torchs = FewQueryAttention(32, 4, 0.1).eval(), torch.nn.MultiheadAttention(32, 4, batch_first=True)
    ours.in_proj_bias.data.normal_()
    torchs.load_state_dict(ours.state_dict())
    queries, memory = torch.randn(2, 5, 32), torch.randn(2, 49, 32)
    torch.testing.assert_close(ours(queries, memory, memory)[0], torchs(queries, memory, memory)[0])
