import itertools

import numpy as np
import pytest
from scipy import stats

import analysis
from analysis.statistics import _null_wins, shift

DRAWS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "heavy tails": lambda rng, n: rng.standard_cauchy(n),
    "solved or not": lambda rng, n: np.where(rng.random(n) < 0.6, 500, rng.normal(50, 10, n)),
}


def test_iqm():
    assert analysis.iqm([0, 0, 1, 2, 3, 10, 20, 100]) == 4
    assert analysis.iqm({"a": [0, 1, 3, 20], "b": [0, 2, 10, 100]}) == 4


def test_scores_must_be_finite():
    with pytest.raises(analysis.InputError, match="finite"):
        analysis.iqm([1, np.nan])


def test_the_bootstrap_resamples_within_each_environment():
    assert analysis.bootstrap_interval({"a": [0] * 4, "b": [10] * 4}) == (5, 5, 5)
    scores = np.random.default_rng(0).normal(size=400)
    value, low, high = analysis.bootstrap_interval(scores, np.mean)
    assert (value - low, high - value) == pytest.approx([1.96 * stats.sem(scores)] * 2, rel=0.1)


def test_probability_of_improvement_counts_ties_half_and_environments_equally():
    ours, theirs = {"a": [1, 2, 3], "b": [0, 0]}, {"a": [2, 2], "b": [1, 1, 1, 1]}
    assert analysis.probability_of_improvement(ours, theirs).value == (0.5 + 0) / 2


def test_a_profile_is_the_mean_share_above_each_threshold():
    profile = analysis.performance_profile({"a": [0, 1, 2, 3], "b": [2, 2]}, [-1, 1, 2, 3])
    assert profile["share"].tolist() == [1, 0.75, 0.125, 0]
    assert (profile["low"] <= profile["share"]).all()
    assert (profile["share"] <= profile["high"]).all()


def test_the_null_distribution_is_that_of_all_rankings():
    wins = [sum(ranks) - 3 for ranks in itertools.combinations(range(8), 3)]
    np.testing.assert_allclose(_null_wins(3, 5), np.bincount(wins) / len(wins))


@pytest.mark.parametrize("seeds", [5, 12, 60])
def test_the_interval_ends_where_scipys_test_begins_to_reject(seeds):
    ours, theirs = np.random.default_rng(seeds).normal(size=(2, seeds))
    _, low, high = shift(ours, theirs)
    method = "exact" if seeds < 50 else "asymptotic"
    shifts = (low - 1e-9, low + 1e-9, high - 1e-9, high + 1e-9)
    rejects = [stats.mannwhitneyu(ours - x, theirs, method=method).pvalue <= 0.05 for x in shifts]
    assert rejects == [True, False, False, True]


@pytest.mark.parametrize("environments", [1, 3])
@pytest.mark.parametrize("seeds", [5, 20])
@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_one_distribution_is_seldom_called_different(draw, seeds, environments):
    rng = np.random.default_rng(0)
    groups = (
        ({e: draw(rng, seeds) for e in range(environments)} for _ in "ab") for _ in range(2000)
    )
    intervals = [shift(*pair) for pair in groups]
    # Two standard errors above 5%.
    assert np.mean([low > 0 or high < 0 for _, low, high in intervals]) <= 0.06


def test_a_real_difference_is_usually_found():
    rng = np.random.default_rng(0)
    assert (
        np.mean([shift(rng.normal(1, 1, 20), rng.normal(0, 1, 20)).low > 0 for _ in range(200)])
        > 0.75
    )
