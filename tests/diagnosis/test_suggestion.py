import csv
import json
import shutil
from copy import copy
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

from fewleaf import FewleafError, FewShotClassifier, export_onnx, open_predictor, suggest
from fewleaf.data.framing import read_square
from fewleaf.diagnosis.self_training import Guesses, blend, guess
from fewleaf.diagnosis.suggestion import choose
from fewleaf.heads import HEADS, Support
from tests.support import TINY_VIT

SMALL = "builtin-small"


@pytest.fixture
def card(target):
    """Each photo's true label, by its path."""
    Path("card/plot é").mkdir(parents=True)
    photos = {Path(f"card/plot é/{97 * at}.jpg"): path for at, path in enumerate(sorted(target.glob("*/*.jpg")))}
    return {shutil.copy(path, copied): path.parent.name for copied, path in photos.items()}


def fill_in(table, truth, rows, delimiter=","):
    header, *lines = csv.reader(table.read_text("utf-8-sig").splitlines())
    for line in lines[:rows]:
        line[1] = truth[(table.parent / line[0]).resolve().relative_to(Path.cwd())]
    with table.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([header, *lines])


def test_from_a_card_to_a_classifier(card, cli):
    Path("card/broken.jpg").write_text("text")
    table = Path("tables/labels.csv")
    ask = ("suggest", "card", "--model", SMALL, "--count", 7, "--csv", table)
    fit = ("fit", "--data", table, "--out", "c", "--model", SMALL, "--unlabelled", "card")
    assert "broken.jpg" in cli(*ask).err
    first = table.read_bytes()
    cli(*ask)
    assert table.read_bytes() == first
    assert first.decode("utf-8-sig").startswith("path,label,")
    assert "no labels yet" in cli(*fit, status=1).err
    fill_in(table, card, 6, ";")
    printed = cli(*fit)
    assert "6 photos of 3 classes" in printed.out
    assert "left out 1 unlabelled" in printed.err
    classifier = open_predictor("c")
    assert np.mean([each.label == card[each.path] for each in classifier.diagnose(card, cached=True)]) > 0.9
    rest = suggest("card", "c", 100)
    assert len(rest) == 18
    assert not {each.path.name for each in rest} & {each.name for each in classifier.examples}


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_a_table_with_a_label_in_it_is_never_replaced(card, cli, delimiter):
    ask, table = ("suggest", "card", "--model", TINY_VIT, "--csv", "labels.csv"), Path("labels.csv")
    cli(*ask)
    fill_in(table, card, 1, delimiter)
    filled = table.read_bytes()
    for more in ([], ["--overwrite"]):
        assert "filled in" in cli(*ask, *more, status=1).err
    assert table.read_bytes() == filled


def test_an_untaught_disease_comes_first(support, source):
    blight = support[0][:2]
    classifier = FewShotClassifier(SMALL).fit(support[0][5:], support[1][5:])
    suggestions = classifier.suggest([source / "healthy", source / "rust", *blight], 5)
    assert suggestions[0].path in blight
    assert "a group of" in suggestions[0].reason
    assert suggestions[4].reason.startswith("unsure")


def test_strange_photos_do_not_fill_the_list(fitted, queries):
    leaves = fitted.classifier_.encoder.embed(queries[0])
    junk = torch.randn(30, leaves.shape[1], generator=torch.Generator().manual_seed(0))
    assert 1 <= sum(at >= len(leaves) for at, _ in choose(torch.cat([leaves, junk]), fitted.classifier_, 10)) <= 3


def test_small_and_odd_cards(fitted, queries):
    leaves, one_class = fitted.classifier_.encoder.embed(queries[0]), copy(fitted.classifier_)
    one_class.hold(one_class.examples[:2], one_class.embeddings[:2])
    for classifier in (None, one_class, fitted.classifier_):
        for rows, count in (([], 0), ([0], 1), ([0, 0, 0], 1), ([0, 4, 4, 8], 3)):
            assert len(choose(leaves[rows], classifier, 5)) == count
    with pytest.raises(FewleafError, match="`count` must be from 1"):
        suggest(queries[0], count=0)


def clusters(counts, seed):
    labels = torch.arange(3).repeat_interleave(torch.tensor(counts))
    noise = torch.randn(len(labels), 40, generator=torch.Generator().manual_seed(seed))
    return 2 + 3 * torch.eye(3, 40)[labels] + noise, labels


def test_guesses_help_on_an_even_card_and_are_dropped_on_an_uneven_one():
    head, (taught, labels), (pool, truth) = HEADS["ridge"](40), clusters([3] * 3, 0), clusters([60] * 3, 1)
    support, usable = Support(taught, torch.eye(3)[labels]), torch.arange(180) > 0
    guessed = torch.tensor(guess(head, support, pool, usable).labels)
    assert guessed[0] == -1
    assert (guessed == truth)[guessed >= 0].float().mean() > (
        head(support, pool).argmax(1) == truth
    ).float().mean() + 0.05
    assert guess(head, support, clusters([162, 9, 9], 2)[0], usable) == ([-1] * 180, 0)


def test_guesses_can_change_an_answer_but_not_make_it_surer():
    taught = torch.tensor([[0.5, -0.5], [0.5, -0.5]])
    assert blend(taught, torch.tensor([[9.0, -9], [-9, 9]]), 0.5) == pytest.approx(np.array([[0.5, -0.5], [-0.5, 0.5]]))


def test_unlabelled_photos_leave_a_fixed_classifier_and_enter_no_score(support, queries, target, cli):
    alone, both = (FewShotClassifier(SMALL).fit(*support, unlabelled=each) for each in (None, target))
    chances = both.predict_proba(queries[0])
    assert both.classifier_.guesses.weight == 0.5
    assert not np.allclose(chances, alone.predict_proba(queries[0]))
    assert both.trust() == alone.trust()
    both.save("c")
    assert (FewShotClassifier.load("c").predict_proba(queries[0][2:3]) == chances[2:3]).all()
    cli("test", "c", "--data", target, "--json", "t.json")
    assert json.loads(Path("t.json").read_text())["seen_unlabelled"] == 9
    both.partial_fit(queries[0][:1], ["scab"])
    assert sum(label >= 0 for label in both.classifier_.guesses.labels) <= 8


def test_the_export_holds_the_guesses(support, queries, fp32):
    classifier = FewShotClassifier(TINY_VIT, unknown="off").fit(*support, unlabelled=queries[0])
    taught, alone = classifier.classifier_, FewShotClassifier(TINY_VIT).fit(*support).predict_proba(queries[0])
    taught.hold(taught.examples, taught.embeddings, guesses=Guesses([0, 1, 2] * 3, 0.5))
    export_onnx(taught, "c.onnx")
    photos = np.stack([read_square(each, taught.encoder.size) for each in [*queries[0], Image.new("RGB", (9, 9))]])
    labels, chances = onnxruntime.InferenceSession("c.onnx").run(["label", "probabilities"], {"photos": photos})
    assert chances[:-1] == pytest.approx(classifier.predict_proba(queries[0]), abs=2e-3)
    assert chances[:-1] != pytest.approx(alone, abs=2e-2)
    assert "unknown" not in labels
