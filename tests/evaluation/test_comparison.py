import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from fewleaf import EpisodeSampler, FewleafError, FewShotClassifier, evaluate, load_collection, meta_train
from fewleaf.data.collection import Collection, Photo
from fewleaf.evaluation.resampling import photo_variance, resampled, unbalanced
from fewleaf.evaluation.scoring import Scorer, episode_accuracies
from fewleaf.heads import HEADS, Support
from tests.support import QUICK, TINY_VIT

FEW = {"shots": 2, "queries": 3, "episodes": 30}


@pytest.fixture(scope="module")
def seeds(meta_run, source, tmp_path_factory):
    return [meta_run, meta_train(source, seed=1, out=tmp_path_factory.mktemp("seed"), **QUICK)]


def test_seeds_become_one_row_with_a_paired_difference(seeds, target):
    together = evaluate([*seeds, TINY_VIT], target, heads="cosine", **FEW)
    alone = [evaluate(each, target, heads="cosine", **FEW).results[0].episode_accuracies for each in [*seeds, TINY_VIT]]
    assert [each.episode_accuracies for each in together.results] == alone
    (pooled, plain), means = together.comparison, np.mean(alone, 1)
    assert (pooled.seeds, pooled.accuracy, pooled.sd) == pytest.approx((2, means[:2].mean(), means[:2].std(ddof=1)))
    gaps, (worse, best) = np.mean(alone[:2], 0) - alone[2], sorted(together.comparison, key=lambda row: row.accuracy)
    assert (best.best, best.difference, worse.best, plain.sd) == (True, 0, False, None)
    assert worse.difference == pytest.approx(-abs(gaps.mean()))
    assert worse.difference_ci95 == pytest.approx(1.96 * gaps.std(ddof=1) / 30**0.5)
    assert best.ci95_photos > best.ci95


def test_runs_with_other_settings_stay_apart(meta_run, source, target):
    other = meta_train(source, seed=1, **QUICK | {"head_lr": 1e-3})
    assert [row.seeds for row in evaluate([meta_run, other], target, **FEW).comparison] == [1, 1]


def test_the_table_in_every_form(seeds, target, cli):
    shutil.copytree(target, "50%_a&b")
    models = ["--model", *(each.folder for each in seeds), TINY_VIT, "--head", "relation", "tim"]
    outputs = ["--csv", "t.csv", "--latex", "t.tex", "--report", "page"]
    printed = cli("eval", *models, "--data", "50%_a&b", "--shots", 2, "--queries", 3, "--episodes", 20, *outputs).out
    table, latex, page = pd.read_csv("t.csv"), Path("t.tex").read_text(), Path("page/index.html").read_text()
    assert table[["head", "seeds", "transductive"]].values.tolist() == [
        ["relation", 2, 0],
        ["tim", 2, 1],
        ["tim", 1, 1],
    ]
    assert table.unbalanced_accuracy.between(0, 1).all()
    assert all("tim (transductive)" in each for each in (printed, latex, page))
    assert rf"\textbf{{{100 * table.accuracy.max():.1f}}}" in latex
    assert r"50\%\_a\&b" in latex
    assert len(list(Path("page").glob("*-tsne.pdf"))) == 2
    if shutil.which("pdflatex"):
        Path("a.tex").write_text(
            r"\documentclass{article}\usepackage{booktabs,adjustbox}\begin{document}\input{t}\end{document}"
        )
        assert subprocess.run(["pdflatex", "-interaction=batchmode", "a"], capture_output=True).returncode == 0


@pytest.mark.parametrize("head", [name for name in HEADS if HEADS[name](8).is_transductive])
def test_fit_refuses_a_transductive_method(head, target):
    with pytest.raises(FewleafError, match="transductive"):
        FewShotClassifier(TINY_VIT, head).fit(sorted(target.glob("*/000.jpg")), [0, 1, 2])


@pytest.mark.parametrize("name", list(HEADS))
def test_batched_episodes_get_the_answers_of_single_ones(name, target):
    leaves, torch_random = load_collection(target), torch.Generator().manual_seed(0)
    embeddings = torch.randn(len(leaves), 60, generator=torch_random) + 1
    head, episodes = HEADS[name](60), list(EpisodeSampler(leaves, **FEW).episodes())
    single = [head(Support.from_grid(embeddings[s]), embeddings[q.ravel()]).argmax(-1) for s, q in episodes]
    assert Scorer(embeddings).predict(head, episodes).reshape(30, -1).tolist() == torch.stack(single).tolist()


def plants(count, photos_each):
    photos = [Photo(Path(f"{n}"), ("ab"[n % 2],), group=f"{n % count}") for n in range(count * photos_each)]
    return Collection("plants", Path(), photos, ("a", "b"))


def test_further_episodes_keep_groups_on_one_side():
    leaves = plants(24, 3)
    plain = list(EpisodeSampler(leaves, **FEW).episodes())
    uneven = unbalanced(leaves, plain, 0)
    for support, queries in uneven + resampled(leaves, plain, 0):
        assert not set(leaves.groups[support].flat) & set(leaves.groups[queries].flat)
    assert np.std([leaves.labels[each.queries].mean() for each in uneven]) > 0.15


def test_the_second_interval_is_as_wide_as_new_photos_would_spread():
    leaves, head, found, claimed = plants(40, 2), HEADS["prototype"](4), [], []
    plain = list(EpisodeSampler(leaves, shots=3, queries=10, episodes=200).episodes())
    again = resampled(leaves, plain, 0)
    for seed in range(40):
        embeddings = np.random.default_rng(seed).normal(size=(40, 4))[leaves.groups] + 0.9 * leaves.labels[:, None]
        scorer = Scorer(torch.tensor(embeddings).float())
        found.append(episode_accuracies(scorer.predict(head, plain)).mean())
        claimed.append(photo_variance(episode_accuracies(scorer.predict(head, again))))
    assert np.sqrt(np.mean(claimed)) == pytest.approx(np.std(found), rel=0.3)
