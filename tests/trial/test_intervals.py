import numpy as np
import pytest
from scipy.stats import binomtest, ttest_1samp

from fewleaf import FewleafError
from fewleaf.trial.incidence import incidence_rows
from fewleaf.trial.intervals import prediction_powered, student, wilson

NONE = np.zeros((2, 2), int)
YES, NO = frozenset(["rust"]), frozenset()


def powered(answers, checked=NONE, elsewhere=NONE):
    return prediction_powered(*map(np.array, (answers, checked, elsewhere)))


@pytest.mark.parametrize(("count", "total"), [(0, 1), (0, 40), (3, 40), (40, 40)])
def test_wilson_is_scipys(count, total):
    assert wilson(count, total) == pytest.approx(
        (count / total, *binomtest(count, total).proportion_ci(0.95, "wilson"))
    )


def test_student_is_scipys():
    shares = [0.1, 0.14, 0.12, 0.2]
    assert student(shares) == pytest.approx((0.14, *ttest_1samp(shares, 0).confidence_interval()))
    assert (student([0.1]), student([])) == ((0.1, None, None), (None, None, None))


def test_on_one_plot_it_is_the_power_tuned_estimate():
    truth, said = np.repeat([[0, 0, 1, 1], [0, 1, 0, 1]], [700, 100, 40, 160], axis=1)
    everything = np.r_[said, np.repeat([0, 1], [7000, 2000])]
    power = np.cov(truth, said)[0, 1] / said.var(ddof=1)
    value, low, high = powered([7000, 2000], [[700, 100], [40, 160]])
    assert value == pytest.approx(truth.mean() + power * (everything.mean() - said.mean()), abs=1e-4)
    variance = sum((everything == k).mean() ** 2 * truth[said == k].var() / (said == k).sum() for k in (0, 1))
    variance += power**2 * everything.var() / 10_000
    assert high - low == pytest.approx(2 * 1.96 * variance**0.5, rel=0.01)


def test_a_sample_without_an_error_leaves_the_share_and_widens_its_interval():
    value, low, high = powered([776, 194], [[24, 0], [0, 6]])
    assert value == pytest.approx(0.2, abs=1e-3)
    assert low < wilson(200, 1000).low - 0.03
    assert high > wilson(200, 1000).high + 0.03


def test_the_ends():
    assert powered([0, 0], [[2, 0], [1, 0]]) == wilson(1, 3)
    assert powered([0, 0]) == (None, None, None)
    assert powered([40, 0], [[5, 0], [0, 0]], [[50, 0], [0, 9]])[:2] == (0, 0)
    assert powered([0, 40], [[0, 0], [0, 5]], [[50, 0], [0, 9]])[::2] == (1, 1)
    assert powered([40, 0], elsewhere=[[50, 0], [0, 0]]).high > 0.9  # nothing says that it would notice the disease


@pytest.mark.parametrize(("plots", "size"), [(1, 600), (10, 30)])
@pytest.mark.parametrize("rate", [0.05, 0.5])
def test_the_interval_holds_the_truth(plots, size, rate):
    random, held, errors = np.random.default_rng(0), [], []
    for _ in range(120 // plots):
        sick = random.random(plots * size) < rate
        answers = dict(enumerate(YES if each else NO for each in sick ^ (random.random(len(sick)) < 0.15)))
        truths = {at: YES if sick[at] else NO for at in random.choice(len(sick), 80, replace=False)}
        for (row,) in incidence_rows(np.arange(len(sick)).reshape(plots, -1), ["rust"], answers, truths):
            held.append(row["ci_low"] <= rate <= row["ci_high"])
            errors.append(row["incidence"] - rate)
    assert np.mean(held) >= 0.9
    assert abs(np.mean(errors)) < 0.04  # counting the answers is 0.135 too high at 5%


def test_unknown_photos_are_not_taken_for_healthy():
    answers = {at: NO if at < 50 else None for at in range(110)}
    plots, truths = [range(100), range(100, 110)], dict.fromkeys(range(20), NO)
    (half,), (whole,) = incidence_rows(plots, ["rust"], answers, truths)
    assert (half["photos"], half["unknown"], half["incidence"]) == (50, 50, 0)
    assert half["ci_high"] >= 0.5
    assert (whole["unknown"], whole["incidence"]) == (10, None)
    (half,), _ = incidence_rows(plots, ["rust"], answers, truths | dict.fromkeys(range(50, 70), YES))
    assert half["incidence"] == 0.5


def test_checking_only_the_positives_is_refused():
    answers = {at: NO if at % 5 else YES for at in range(400)}
    with pytest.raises(FewleafError, match="no random sample: 40 of them were called 'rust'"):
        list(incidence_rows([range(200), range(200, 400)], ["rust"], answers, dict.fromkeys(range(0, 400, 10), YES)))
