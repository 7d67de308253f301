"""Named policies, bursts, and learning from steps that another policy took."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from support.cli import ROOT, bits, call, refused, train

import analysis
from experiment.config import catalogue
from experiment.config.layers import user_layers
from experiment.config.resolve import resolve
from experiment.errors import InputError
from experiment.rl.agents.reuse import log_behaviour
from experiment.rl.envs.base import Box, Observation, Outcome
from experiment.rl.learner import Tick
from experiment.rl.learners import bursts
from experiment.rl.parts.rollout import Rollout
from experiment.run import checkpoints

NIM = f"env={ROOT}/examples/nim.py:Nim"
SMALL = ("net.hidden=[8]", "algo.num_envs=8", "algo.rollout_steps=8", "algo.epochs=1")
KEY = jax.random.key(0)


def built(*words):
    config = resolve(user_layers(words)).config
    return catalogue.build_learner(config), config


def weights(run_id, name):
    data = analysis.load(run_id)[0].artifacts[f"{name}.npz"].data
    return {path: x.tobytes() for path, x in checkpoints.load_export(data).items()}


def letters(burst, factor, count):
    return "".join("VA"[int(x)] for x in bursts.is_first_burst(jnp.arange(count), burst, factor))


def test_bursts():
    assert letters(1, 2, 14) == "AVAAVVAAAAVVVV"
    assert letters(3, 1, 10) == "AAAVVVAAAV"
    lengths = [len(each) for each in letters(1, 1.5, 150).split("V") if each]
    assert lengths == [1, 2, 2, 3, 5, 8, 11, 17, 26]


@pytest.mark.slow
def test_a_population_learns_in_turns_then_is_attacked_and_resumes_in_mid_burst(store):
    settings = (NIM, "population", *SMALL, "steps=1280", "play.attack_share=0.3")
    settings += ("play.policies.adversary.copies=2", "play.policies.victim.against.pool=0.5")
    settings += ("play.snapshot_every=2", "play.pool_size=3", "play.pool_draw=winners")
    settings += ("algo.reuse=2", "algo.epsilon=0.1", "checkpoint.policy_every=64")
    (whole,), (parts,) = (
        train(*settings),
        train(*settings, "supervisor.fresh_process_every=11", options=["--queue"]),
    )
    call("resume", parts)  # From the stored config, whose keys are in another order.
    losses = (
        analysis.load(whole).metrics().set_index("step").filter(like="/value").filter(like="loss")
    )
    learning = [
        "".join(sorted(name[5] for name in row.dropna().index)) for _, row in losses.iterrows()
    ]
    assert " ".join(learning) == "aa v aa aa v v aa aa aa aa v v v v a a a a a a"
    assert losses["loss/attacker/value"].notna().tolist() == [False] * 14 + [True] * 6
    assert len(analysis.load(parts)[0].attempts) == 2
    assert bits(parts) == bits(whole)
    for name in ("adversary1", "adversary2", "attacker"):
        assert weights(parts, name) == weights(whole, name)
    # Between its bursts, and all through the attack, a policy keeps its bits.
    assert (
        weights(whole, "policy_384") == weights(whole, "policy_640") != weights(whole, "policy_704")
    )
    assert weights(whole, "policy_896") == weights(whole, "policy")
    assert (
        weights(whole, "attacker_64")
        == weights(whole, "attacker_896")
        != weights(whole, "attacker")
    )
    assert weights(whole, "adversary1") != weights(whole, "adversary2")


@pytest.mark.slow
def test_a_frozen_victim_from_another_algorithm_and_network_keeps_its_bits(store):
    (victim,) = train(NIM, "algo=dqn", "steps=4000", "net.hidden=[16]", "algo.warmup_steps=200")
    assert call("versus", victim, "one", "--json").json["score"] > 0.8
    start = f"play.policies.victim.start={victim}"
    (attack,) = train(NIM, "attack", start, *SMALL, "steps=640", options=["--queue"])
    call("resume", attack)  # So the victim comes from the record.
    assert weights(attack, "victim") == weights(victim, "policy")
    assert analysis.load(attack)[0].parents.ids == [victim]
    assert "which plays" in refused("with", "env=blocker", "attack", start)
    assert "algo=dqn" in refused("with", NIM, "attack", start, "play.policies.victim.learns=true")
    assert "has no policy other" in refused("with", NIM, "attack", f"{start}:other")
    assert call("evaluate", victim, "--json").json["metrics"]["win"] > 0.8


def test_self_play_solves_nim_and_its_pool_holds_the_latest_snapshots():
    words = (
        "algo.num_envs=64",
        "algo.rollout_steps=8",
        "play.pool_size=2",
        "play.snapshot_every=30",
    )
    learner, config = built(NIM, "net.hidden=[16]", "algo.normalise_observations=false", *words)
    state, step, history = jax.jit(learner.init)(KEY), jax.jit(learner.step), []
    hyper = config.algo.hyper_at(0) | {"lr": 0.01}
    for n in range(70):
        state, _ = step(state, Tick(jnp.int32(n), jax.random.fold_in(KEY, n), hyper))
        history.append(learner.export(state)["policy"])
    for place, iteration in ((1, 30), (0, 60)):
        held = jax.tree.map(lambda x, place=place: x[place], state.pools["main"])
        assert jax.tree.all(jax.tree.map(np.array_equal, held, history[iteration - 1]))
    stones = np.array([2, 4, 5, 7])
    obs = Observation(jax.nn.one_hot(stones, 8), jnp.ones((4, 2), bool))
    taken = learner.squads[0].single.actor.act(history[-1], obs, KEY, None) + 1
    assert taken.tolist() == (stones % 3).tolist()


def test_a_pool_can_favour_the_snapshots_that_win():
    tally = jnp.array([[[0.0, 0], [8, 8], [1, 8], [5, 5]]])
    for draw, expected in (("uniform", [1, 1, 1, 0]), ("winners", [0.25, 0.81, 0.04, 0])):
        learner, _ = built(
            NIM, f"play.pool_draw={draw}", "play.pool_size=4", "play.snapshot_every=5"
        )
        state = jax.eval_shape(learner.init, KEY)
        state.squads["main"] = state.squads["main"]._replace(iterations=jnp.array([10]))
        shares = learner._pool_shares(state, "main", tally)[0]
        assert shares.tolist() == pytest.approx(np.divide(expected, sum(expected)), abs=1e-6)


def test_behaviour_probabilities_are_those_with_which_actions_are_drawn():
    learner, _ = built("algo.epsilon=0.3", "net.hidden=[]")
    agent, count = learner.agent, 40_000
    obs = Observation(jnp.ones((count, 4)), jnp.ones((count, 2), bool))
    state = agent.init(KEY, jax.tree.map(lambda x: x[:1], obs))
    state.trained.params["actor"]["net"]["Dense_0"]["bias"] = jnp.array([2.0, 0.0])
    action = agent.act(state, obs, agent.noise(Tick(0, KEY, {}), (count,)))
    own = agent.inner.policy(state.trained.params, obs).log_prob(action)
    stored = jnp.exp(log_behaviour(own, 0.3, agent.inner.actor.space, obs, action))
    assert stored[action == 1][0] == pytest.approx(float((action == 1).mean()), abs=0.007)
    points = jnp.array([[0.5, -0.2], [1.5, 0.0]])
    gaussian = stats.norm.pdf(points).prod(1)
    mixed = log_behaviour(jnp.log(gaussian), 0.2, Box(-1, 1, (2,)), obs, points)
    assert jnp.exp(mixed).tolist() == pytest.approx(0.8 * gaussian + [0.2 / 4, 0], rel=1e-5)


def test_advantages_of_other_policies_steps_are_those_of_v_trace():
    agent = built("algo.reuse=2", "net.hidden=[]")[0].agent.inner
    obs = Observation(jnp.zeros((3, 1, 4)))
    params = agent.init(KEY, Observation(jnp.zeros((1, 4)))).params  # π is 1/2, and V is 0.
    flags = jnp.zeros((3, 1), bool)
    outcome = Outcome(obs, jnp.array([[1.0], [2], [4]]), flags, flags)
    drawn = jnp.log(jnp.array([[0.25], [1.0], [0.625]]))
    batch = agent.samples(
        params, Rollout(obs, flags.astype(int), outcome), {"gamma": 0.5, "gae_lambda": 1.0}, drawn
    )
    assert batch.weight.tolist() == pytest.approx([2, 0.5, 0.8])
    second = 2 + 0.5 * 0.8 * 4
    assert batch.advantage.tolist() == pytest.approx([1 + 0.5 * 0.5 * second, second, 4])
    assert batch.value_target.tolist() == pytest.approx([1.9, 0.5 * second, 3.2])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["env=CartPole-v1", "bursts"], "need a two-player game"),
        (
            ["env=blocker", "bursts", "play.policies.victim.against=[advesary]"],
            "Did you mean adversary",
        ),
        (["env=blocker", "attack", "play.policies.victim.seat=blocker"], "cannot take the seat"),
        (
            ["env=blocker", "attack", "play.policies.victim.start=scriptd"],
            "one of: random, scripted",
        ),
        (["env=blocker", "attack", "play.policies.victim.learns=true"], "is scripted"),
        (["env=blocker", "play.policies.a.learns=false"], "No policy learns"),
        (["env=blocker", "play.policies.a.sat=both"], "Did you mean play.policies.a.seat"),
        (["env=blocker", "play.policies.pool.seat=both"], "cannot be named pool"),
        (["env=blocker", "play.burst=2"], "learns=first"),
        (["env=blocker", "play.policies.a.learns=attack"], "No policy would learn"),
        (["env=blocker", "play.burst_factor=2"], "with a play.burst"),
        (["env=blocker", "algo=dqn"], "Try algo=sac"),
        (["env=pgx/hex", "env.kwargs.size=3"], "no setting env.kwargs.size"),
    ],
)
def test_bad_casts_are_refused(words, cause):
    with pytest.raises(InputError, match=cause):
        built(*words)
