import numpy as np
import pytest
from support.cli import TINY, call, refused, train

import analysis
from experiment.run.checkpoints import load_export

FROZEN = (*TINY, "steps=64", "algo.lr=1e-30", "seed=5")


def weights(run_id, name="policy.npz"):
    return load_export(analysis.load(run_id)[0].artifacts[name].data)


def same(ours, theirs, our_part, their_part=None):
    paths = [path for path in ours if path.startswith(our_part)]
    assert paths
    return all(
        np.allclose(
            ours[p], theirs[p.replace(our_part, their_part or our_part, 1)], rtol=0, atol=1e-20
        )
        for p in paths
    )


@pytest.fixture
def parent(store):
    return train(
        *TINY, "steps=1920", "eval.every=64", "checkpoint.policy_every=640", "algo.lr=0.05"
    )[0]


def test_all_weights_are_taken_and_the_parent_is_kept(parent):
    (child,) = train(*FROZEN, "warm_start=latest")
    run = analysis.load(child)[0]
    assert same(weights(child), weights(parent), "")
    assert (run.parents.ids, run.config["warm_start"]["run"], run.env_steps) == (
        [parent],
        parent,
        64,
    )
    assert f"Run {child} depends on run {parent}" in refused("rm", parent, "--yes")
    call("resume", parent, "with", "steps=2560")
    assert call("reproduce", child, "--json").json["identical"]


def test_chosen_parts_of_a_chosen_policy_are_mapped_onto_ours(parent):
    (part,) = train(
        *FROZEN, f"warm_start={parent}", "warm_start.parts=[actor]", "warm_start.policy=640"
    )
    earlier = weights(parent, "policy_640.npz")
    assert same(weights(part), earlier, "actor")
    assert not same(weights(part), earlier, "critic")
    assert not same(earlier, weights(parent), "actor")
    mapping = "warm_start.parts={'critic/net/Dense_0': 'actor/net/Dense_0'}"
    (mapped,) = train(*FROZEN, f"warm_start={parent}", mapping, "warm_start.policy=best")
    assert same(
        weights(mapped),
        weights(parent, "best_policy.npz"),
        "critic/net/Dense_0",
        "actor/net/Dense_0",
    )


def test_the_best_policy_is_from_the_best_evaluation(parent):
    run = analysis.load(parent)[0]
    returns = run.metrics("eval/return").set_index("step")["eval/return"]
    with np.load(run.artifacts["best_policy.npz"].save(".")) as best:
        assert best["env_steps"] == returns[::-1].idxmax()


def test_a_wrong_name_or_shape_lists_what_is_there(parent):
    start = ("with", f"warm_start={parent}")
    assert "last, best, 640, 1280, 1920" in refused(*start, "warm_start.policy=7")
    assert "Its parts are: actor, actor/net/Dense_0" in refused(
        *start, *FROZEN, "warm_start.parts=[actr]"
    )
    assert "actor/net/Dense_0/kernel [4, 8]" in refused(*start)
    assert "There is no run 9" in refused("with", "warm_start=9")
    assert len(analysis.load()) == 1
