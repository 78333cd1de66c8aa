import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression, Ridge
from torch.nn import functional as F

from fewleaf.heads import HEADS, SUPERVISED_HEADS, Support
from fewleaf.heads.base import centred
from fewleaf.heads.query2label import FewQueryAttention


@pytest.fixture
def support():
    torch.manual_seed(0)
    return Support(torch.randn(9, 40), torch.eye(3)[[0, 1, 1, 2, 2, 2, 2, 2, 1]])


@pytest.mark.parametrize("name", list(HEADS))
def test_heads_are_batched_blind_to_order_and_inductive_unless_they_say(name, support):
    head, queries, order = HEADS[name](40), torch.randn(5, 40), torch.randperm(9)
    logits = head(support, queries)
    assert logits.shape == (5, 3)
    alone = torch.cat([head.classify(head.adapt(support), query[None]) for query in queries])
    assert torch.allclose(alone, logits, atol=1e-4, rtol=1e-4) != head.is_transductive
    for same in (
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


def test_the_logistic_head_is_scikit_learns(support):
    head, queries = HEADS["logistic"](40), torch.randn(5, 40)
    known, asked = (centred(each, support.centre()) for each in (support.embeddings, queries))
    theirs = LogisticRegression(C=head.C, fit_intercept=False, class_weight="balanced", tol=1e-8)
    expected = theirs.fit(known.double(), support.labels.argmax(1)).predict_proba(asked)
    assert head(support, queries).softmax(-1).numpy() == pytest.approx(expected, abs=2e-3)


def test_tims_slopes_are_the_gradient_of_its_loss(support):
    head, logits = HEADS["tim"](40), torch.randn(3, 9 + 5, requires_grad=True)
    asked = logits[:, 9:].softmax(0)
    information = torch.special.entr(asked.mean(1)).sum() - head.sureness * torch.special.entr(asked).sum(0).mean()
    (F.cross_entropy(logits[:, :9].T, support.labels) - information).backward()
    torch.testing.assert_close(head._slopes(logits.detach(), support.labels.T), logits.grad)


def test_the_relation_head_starts_as_a_distance(support):
    head = HEADS["relation"](40)
    head.initialise(support)
    first, second = (Support(each[None], torch.ones(1, 1)) for each in support.embeddings[:2])
    torch.testing.assert_close(head(first, second.embeddings), head(second, first.embeddings))
    assert head(first, first.embeddings) > head(first, second.embeddings)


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
