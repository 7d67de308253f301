"""Sweep files, their distributions and their macros."""

import itertools
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from experiment.config.parsing import as_text, parse_value
from experiment.errors import InputError
from experiment.sweep import definition, judging, macros, space
from experiment.sweep.definition import Hyperband
from experiment.sweep.metric_lines import MetricLines
from experiment.sweep.search import Search
from experiment.sweep.space import Parameter
from mongo.sweeps import Trial

QUANTILES = np.linspace(0.013, 0.987, 41)
X = {"x": {"min": 0.0, "max": 1.0}}


def parsed(**content):
    return definition.parsed({"method": "random", "parameters": X} | content, "f")


@pytest.mark.parametrize(
    ("kind", "keys", "expected"),
    [
        ("uniform", {"min": -2, "max": 30}, stats.uniform(-2, 32)),
        ("log_uniform", {"min": -1, "max": 4}, stats.loguniform(math.exp(-1), math.exp(4))),
        ("log_uniform_values", {"min": 1e-3, "max": 50}, stats.loguniform(1e-3, 50)),
        ("normal", {"mu": 3, "sigma": 5}, stats.norm(3, 5)),
        ("normal", {}, stats.norm()),
        ("log_normal", {"mu": 1, "sigma": 0.5}, stats.lognorm(0.5, scale=math.e)),
        ("beta", {"a": 2, "b": 5}, stats.beta(2, 5)),
    ],
)
def test_distributions_and_their_quantised_forms_agree_with_scipy(kind, keys, expected):
    wanted = expected.ppf(QUANTILES)
    plain = Parameter(distribution=kind, **keys)
    assert list(map(plain.at, QUANTILES)) == pytest.approx(wanted, rel=1e-5)
    for q in (2, 0.1):
        drawn = list(map(Parameter(distribution=f"q_{kind}", q=q, **keys).at, QUANTILES))
        assert drawn == pytest.approx(np.round(wanted / q) * q)
        assert {type(each) for each in drawn} == {type(q)}


def test_the_inverse_forms_have_a_uniform_logarithm_of_the_inverse():
    for keys in (
        {"distribution": "inv_log_uniform", "min": 1, "max": 3},
        {"distribution": "inv_log_uniform_values", "min": math.exp(-3), "max": math.exp(-1)},
    ):
        logarithms = sorted(math.log(1 / Parameter(**keys).at(u)) for u in QUANTILES)
        assert logarithms == pytest.approx(1 + 2 * QUANTILES, rel=1e-5)


def test_discrete_distributions_have_the_right_shares():
    evenly = (np.arange(100) + 0.5) / 100
    whole = [Parameter(min=1, max=4).at(u) for u in evenly]
    assert [whole.count(n) for n in (1, 2, 3, 4)] == [25] * 4
    weighted = Parameter(values=["a", "b", "c"], probabilities=[0.7, 0, 0.3])
    assert [list(map(weighted.at, evenly)).count(each) for each in "abc"] == [70, 0, 30]


@given(st.floats(1e-9, 1e6), st.floats(1e-9, 1e6), st.floats(0, 1))
def test_a_draw_stays_within_its_range(low, width, u):
    for kind in ("uniform", "log_uniform_values"):
        x = Parameter(distribution=kind, min=low, max=low + width).at(u)
        assert low <= x <= low + width


def test_a_file_as_people_save_it_gives_the_grid():
    text = (
        "method: Grid\n\nentity: lab\nproject: p\nparameters:\n  algo:\n    parameters:\n"
        "      lr: {values: [1e-4, 1e-3]}\n  net.hidden: {value: [8]}\n"
        "  steps: {distribution: q_uniform, min: 100, max: 300, q: 200}\n"
    )
    Path("f.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    found = space.cells(definition.read(Path("f.yaml")).parameters)
    assert [tuple(cell.values()) for cell in found] == [
        (lr, [8], steps) for lr in (1e-4, 1e-3) for steps in (0, 200, 400)
    ]
    assert list(found[0]) == ["algo.lr", "net.hidden", "steps"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"controller": {"type": "local"}}, "cannot honour the key controller"),
        ({"run_cp": 3}, "Did you mean run_cap"),
        ({"metric": {"name": "a", "impute": "best"}}, "metric.impute"),
        ({"method": "ax"}, "method must be 'grid'"),
        ({"early_terminate": {"type": "envelope"}}, "early_terminate.type"),
        ({"early_terminate": {"type": "hyperband", "max_iter": 27}}, "max_iter and s"),
        ({"parameters": {}}, "at least one parameter"),
        ({"parameters": {"x": [1, 2]}}, "values: [1, 2]"),
        ({"parameters": {"x": {"min": 1}}}, "needs max"),
        ({"parameters": {"x": {"min": 2, "max": 1}}}, "min is above max"),
        ({"parameters": {"x": {"min": "a", "max": 1}}}, "x.min must be a finite number"),
        ({"parameters": {"x": {"values": [1], "q": 2}}}, "q has no meaning"),
        ({"parameters": {"x": {"values": []}}}, "x.values"),
        ({"parameters": {"x": {"distribution": "loguniform"}}}, "Did you mean log_uniform"),
        ({"parameters": {"x": {"values": [1, 2], "probabilities": [1, 1]}}}, "sum to 1"),
        ({"parameters": {"a.b": {"value": 1}, "a": {"parameters": {"b": {"value": 2}}}}}, "twice"),
        ({"command": "python train.py"}, "no shell"),
        ({"timeout_seconds": 5}, "needs program or command"),
        ({"method": "bayes", "program": "t.py"}, "needs a metric"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(content, cause):
    with pytest.raises(InputError) as refusal:
        parsed(**content)
    assert cause in str(refusal.value)


def test_a_huge_or_continuous_grid_is_refused():
    with pytest.raises(InputError, match="cannot list the values of x"):
        space.cells(parsed().parameters)
    with pytest.raises(InputError, match="1,000,000 cells"):
        space.cells({name: Parameter(min=1, max=100) for name in "abc"})


def test_brackets_are_those_of_the_reference_and_scores_are_means_over_seeds():
    rising = Hyperband(type="hyperband", min_iter=3)
    assert list(itertools.islice(rising.brackets(), 4)) == [3, 9, 27, 81]
    assert list(Hyperband(type="hyperband", max_iter=27, s=2).brackets()) == [3, 9]
    curves = [[1, 9, 3, 3, 100], [3, 1, 1, 1]]
    for strict, expected in ((True, [2, 5, 2]), (False, [2, 5, 5])):
        rule = Hyperband(type="hyperband", min_iter=1, eta=2, strict=strict)
        assert judging.rung_scores(curves, rule, maximises=True) == expected


def test_bayes_closes_in_and_a_rebuilt_search_suggests_the_same():
    wanted = parsed(method="bayes", metric={"name": "loss"})
    search, trials = Search(wanted, []), []
    for number in range(1, 41):
        parameters, draws = search.suggest(number)
        loss = abs(parameters["x"] - 0.8)
        trials.append(Trial(number, parameters, draws, {}, [0], state="COMPLETED", scores=[loss]))
        search.end(trials[-1])
    assert np.median([each.score for each in trials[20:]]) < 0.12  # At random it is 0.3.
    assert Search(wanted, trials[:30]).suggest(31)[0] == trials[30].parameters


@pytest.mark.parametrize(
    ("macro", "expected"),
    [
        (
            "args",
            ["--lr=0.1", "--on=True", "--off=False", "-k=False", "--a.b=[1]", "--t=${env}; x"],
        ),
        ("args_no_boolean_flags", ["--lr=0.1", "--on", "-k=False", "--a.b=[1]", "--t=${env}; x"]),
        (
            "args_no_hyphens",
            ["lr=0.1", "on=True", "off=False", "-k=False", "a.b=[1]", "t=${env}; x"],
        ),
    ],
)
def test_flags(macro, expected, tmp_path):
    wanted = parsed(program="p", flags={"kept": {"flag": "-k", "boolean": "valued"}})
    values = {"lr": 0.1, "on": True, "off": False, "kept": False, "a.b": [1], "t": "${env}; x"}
    words = macros.arguments(wanted, [f"${{{macro}}}"], values | {"unset": None})
    assert macros.filled(words, tmp_path) == expected


def test_json_and_environment_macros(tmp_path, monkeypatch):
    monkeypatch.setenv("PLACE", "here")
    template = ["${args_json}", "--file=${args_json_file}", "${envvar:PLACE}/data"]
    words = macros.arguments(parsed(), template, {"a.b": None})
    inline, file, place = macros.filled(words, tmp_path)
    assert inline == Path(file.removeprefix("--file=")).read_text() == '{"a": {"b": null}}'
    assert (place, macros.shown(words)[2]) == ("here/data", "${PLACE}/data")


@given(st.lists(st.integers(0, 120), max_size=6))
def test_metric_lines_do_not_depend_on_how_the_output_is_cut(cuts):
    text = (
        'x\r\n[w0] M: {"a": 1, "n": {"b": 2.5}} done\r\nM: {oops\nM: {"a": 3, "step": 7}\nM: [1]\n'
    )
    bounds, lines = [0, *sorted(cuts), len(text)], MetricLines("M:")
    found = [each[:2] for a, b in itertools.pairwise(bounds) for each in lines.read(text[a:b])]
    assert found == [(1, {"a": 1, "n.b": 2.5}), (7, {"a": 3})]
    assert lines.problems.total() == 2


@given(
    st.recursive(
        st.none()
        | st.booleans()
        | st.integers(-(10**9), 10**9)
        | st.floats(allow_nan=False, allow_infinity=False)
        | st.text(),
        lambda inner: st.lists(inner, max_size=3),
        max_leaves=5,
    )
)
def test_a_printed_value_is_read_back_the_same(value):
    assert repr(parse_value(as_text(value))) == repr(value)
