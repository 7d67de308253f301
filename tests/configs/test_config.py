import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.cli import ENVS, call, refused

from experiment.config import catalogue, presets
from experiment.config.layers import RECORD, layer, user_layers
from experiment.config.parsing import parse_value
from experiment.config.presets import TUNED
from experiment.config.resolve import resolve
from experiment.errors import InputError, import_extra

OVERRIDES = ["algo.lr=1e-2", "algo=PPO", "env=pendulum-v1", "steps=1e6", "net.hidden=[3,4]"]


def config(*words):
    return resolve(user_layers(words)).config


def test_values_get_their_types():
    found = config(*OVERRIDES, "algo.normalise_rewards=false", "group=1e-3")
    assert (found.steps, type(found.steps), found.algo.normalise_rewards) == (10**6, int, False)
    assert (found.env.name, found.net.hidden, found.group) == ("gymnax/Pendulum-v1", (3, 4), "1e-3")


@given(st.permutations(OVERRIDES))
def test_the_order_of_overrides_does_not_matter(words):
    assert config(*words).recorded() == config(*OVERRIDES).recorded()


def test_later_layers_win():
    Path("a.yaml").write_text("steps: 7\nalgo: {gamma: 0.5}\nseed: 3")
    assert config("env=Pendulum-v1").steps == 300_000
    assert config("env=Pendulum-v1", "dev", "a.yaml").steps == 7
    assert config("a.yaml", "dev").steps == 10_240
    assert config("seed=4", "a.yaml").seed == 4
    table = call("print_config", "with", "a.yaml", "env=Pendulum-v1").out
    lines = {line.split()[0]: line for line in table.splitlines()}
    assert "a.yaml" in lines["algo.gamma"]
    assert "tuned preset" in lines["algo.lr"]
    assert "command line" in lines["env.name"]


@pytest.mark.parametrize("preset", TUNED)
def test_a_recorded_config_resolves_to_itself(preset):
    algo = preset[0]
    env = next(x for x in catalogue.env_names() if presets.tuned(algo, x) is TUNED[preset])
    recorded = config(f"algo={algo}", f"env={env}").recorded()
    assert resolve([layer(RECORD, recorded)]).config.recorded() == recorded


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.yaml", b"\xef\xbb\xbfsteps: 1e6\r\n\r\nalgo:\r\n  lr: 1e-4\r\n"),
        ("a.YML", "steps: 1_000_000\nalgo.lr: .0001".encode("utf-16")),
        ("a.json", b'\xef\xbb\xbf{"steps": 1e6,\r\n "algo": {"name": "PPO", "lr": 1e-4}}'),
    ],
)
def test_files_as_people_save_them(name, data):
    Path(name).write_bytes(data)
    assert (config(name).steps, config(name).algo.lr) == (10**6, 1e-4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("steps: 1\nsteps: 2", "duplicate key"),
        ("algo: {lr: 1}\nalgo.lr: 2", "set twice"),
        ("- 1", "keys and their values"),
        ("a: !!python/object/apply:os.getcwd []", "constructor"),
        (
            "a: &a [1,1,1,1,1,1,1,1]\n"
            + "".join(
                f"{y}: &{y} [{f'*{x},' * 8}]\n" for x, y in zip("abcdefg", "bcdefgh", strict=True)
            ),
            "values at most",
        ),
        ("a: " + "[" * 5000, "deep"),
        ("#" * 300_000, "larger than"),
    ],
    ids=range(7),
)
def test_bad_files(text, message):
    Path("a.yaml").write_text(text)
    assert message in refused("print_config", "with", "a.yaml")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("algo.gama=0.9", "Did you mean algo.gamma?"),
        ("lr=0.1", "Did you mean algo.lr?"),
        ("env=CartPole", "CartPole-v1?"),
        ("env=HalfCheeta-v5", "Did you mean HalfCheetah-v5?"),
        ("env=gymnasium/CartPole-v9", "There is no environment"),
        ("env.kwargs.gravty=1", "Did you mean gravity?"),
        ("algo=pop", "There is no algorithm pop"),
        ("deev", "Did you mean dev?"),
        ("steps=1.5", "steps must be a whole number"),
        ("seeds=true", "seeds must be a whole number"),
        ("algo.gamma=1.1", "algo.gamma must be at most 1"),
        ("algo.gamma=linear(0.9,2)", "algo.gamma must be at most 1"),
        ("algo.lr=nan", "algo.lr must be a number"),
        ("algo.lr=linaer(1,0)", "Did you mean linear?"),
        ("algo.minibatches=7", "must divide"),
        ("checkpoint.every_seconds=0", "greater than 0"),
        ("warm_start.parts=[actor]", "need warm_start.run"),
        ("env=missing.py:Maze", "There is no file missing.py"),
    ],
)
def test_bad_settings(setting, message):
    assert message in refused("print_config", "with", setting)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["algo.gama=0.9"], "Did you mean"),
        (["cnn"], "needs images"),
        (["algo=td3"], "these are discrete. Try algo=dqn"),
        (["algo=sac", f"env={ENVS}:Unbounded"], "continuous and unbounded. Try algo=ppo"),
        (["env=FrozenLake-v1", "env.kwargs.is_slipery=false"], "Did you mean is_slippery?"),
        (["env=pricing", "env.kwargs.alpha=2"], "env.kwargs.alpha"),
        (["net.hidden=[1000000,1000000]"], "cannot fit in memory"),
        (["algo.num_envs=1e6", "net.hidden=[4096]"], "cannot fit in memory"),
    ],
)
def test_a_launch_that_is_refused_creates_no_run(db, settings, message):
    assert message in refused("with", *settings)
    assert db.list_collection_names() == []


JSON_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text("ab,:'\" "),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab"), inner, max_size=3),
    max_leaves=8,
)


@given(JSON_VALUES)
def test_python_and_json_literals_mean_the_same(value):
    assert parse_value(repr(value)) == parse_value(json.dumps(value)) == value


KEYS = st.sampled_from(
    [each.key for each in resolve([]).settings()] + ["algo", "net", "env", "algo.lr.schedule"]
)


@given(KEYS, JSON_VALUES.map(repr) | st.text())
def test_any_setting_is_refused_or_can_be_recorded(key, text):
    with suppress(InputError):
        recorded = config(f"{key}={text}").recorded()
        assert json.loads(json.dumps(recorded)) == recorded


def test_a_missing_extra_names_the_install_command():
    with pytest.raises(InputError, match=r'pip install .*"\.\[notebook\]"'):
        import_extra("no_such_package", "notebook")
