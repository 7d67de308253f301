import pytest
from support.cli import call, refused
from support.records import record

import analysis

LOW, HIGH = [1.0, 2.0, 3.0, 4.0, 5.0], [11.0, 12.0, 13.0, 14.0, 15.0]


@pytest.fixture(autouse=True)
def two_groups(store):
    record(store, LOW, {"group": "base"})
    record(store, HIGH, {"group": "tuned", "algo.lr": 0.2})


def notes():
    return "\n".join(analysis.compare("base", "tuned").notes)


def test_the_verdict_has_an_interval_and_the_keys_that_differ():
    comparison = analysis.compare("base", "tuned")
    (verdict,) = comparison.verdicts
    # The 3rd and 23rd of the 25 differences, as tables of the Mann-Whitney test give for 5 and 5.
    assert (verdict.verdict, verdict.difference) == ("higher", (10, 7, 13))
    assert comparison.differences == {"algo.lr": {"base": [0.1], "tuned": [0.2]}}
    assert comparison.notes == []
    assert (
        "base scores lower than tuned: -10, 95% interval [-13, -7]"
        in call("compare", "tuned", "base").out
    )
    assert (
        call("compare", "1-10", "--by", "algo.lr", "--json").json["verdicts"][0]["difference"][
            "low"
        ]
        == 7
    )
    assert (
        analysis.compare("base", "tuned", metric="eval/return").verdicts[0].difference.value == 10
    )


def test_failed_and_unfinished_seeds_are_named(store):
    for seed, status in ((5, "FAILED"), (6, "RUNNING")):
        record(store, [None], {"group": "tuned", "algo.lr": 0.2}, first_seed=seed, status=status)
    assert "left out, FAILED (11)" in notes()
    assert "left out, RUNNING (12)" in notes()
    assert (
        "without the 2 that failed or did not finish"
        in analysis.compare("base", "tuned").verdicts[0].text
    )


def test_a_repeated_seed_counts_once(store):
    record(store, LOW, {"group": "base"})
    assert analysis.compare("base", "tuned").scores[0].run_ids == [11, 12, 13, 14, 15]
    record(store, HIGH, {"group": "base", "steps": 1})
    assert "seed repeated by a longer or later run (1-5,16-20)" in notes()


def test_other_budgets_settings_and_code_are_named(store):
    record(
        store, [3.0], {"group": "base", "steps": 7, "algo.lr": 0.3}, first_seed=9, source=b"other"
    )
    assert "base pools different budgets of steps: 7, 100" in notes()
    assert "base pools different values of algo.lr" in notes()
    assert "base pools runs of different code: see `diff 1 11`" in notes()
    assert "The budgets of steps differ" in notes()
    assert "The groups ran different code" in notes()


def test_environments_are_never_pooled(store):
    record(store, [1000 * x for x in LOW], {"group": "base", "env.name": "Go"})
    assert "Only one of base and tuned has scores on Go" in notes()
    assert analysis.compare("base", "tuned").verdicts[0].difference == (10, 7, 13)
    assert analysis.compare("env=Go", "tuned").verdicts[0].verdict == "not comparable"
    record(store, [1000 * x for x in HIGH], {"group": "tuned", "env.name": "Go"})
    (verdict,) = analysis.compare("base", "tuned").verdicts
    assert (verdict.environments, verdict.difference.value) == (
        ["Pong", "Go"],
        pytest.approx(10 / 14),
    )


def test_too_few_seeds_give_no_verdict():
    assert analysis.compare("1-3", "6-8").verdicts[0].verdict == "too few seeds"
    assert call("compare", "1", "6", "--json").json["verdicts"][0]["difference"] == {
        "value": 10,
        "low": None,
        "high": None,
    }


def test_a_run_counts_on_one_side_only():
    comparison = analysis.compare("1-10", "tuned")
    assert comparison.scores[0].run_ids == [1, 2, 3, 4, 5]
    assert "runs 6-10 left out" in comparison.notes[0]
    assert "named twice" in refused("compare", "base", "base")


def test_more_groups_share_the_error_rate(store):
    record(store, HIGH, {"group": "third"})
    assert "97.5% interval" in repr(analysis.compare("base", "tuned", "third"))
