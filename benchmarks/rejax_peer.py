"""rejax's side of a benchmark row. Runs in the peer's own virtual environment.

Takes a JSON object of settings, trains without recording or evaluating, and prints one JSON line.
"""

import json
import sys
import time

import jax
import optax
import rejax


def ppo(row: dict) -> tuple[type, dict, int]:
    """The algorithm, its own settings, and the steps that it will really take."""
    batch_size = row["algo.num_envs"] * row["algo.rollout_steps"]
    iterations = -(-row["steps"] // batch_size)
    updates = iterations * row["algo.epochs"] * row["algo.minibatches"]
    settings = {
        "agent_kwargs": {
            "hidden_layer_sizes": row["net.hidden"],
            "activation": row["net.activation"],
        },
        "num_steps": row["algo.rollout_steps"],
        "num_epochs": row["algo.epochs"],
        "num_minibatches": row["algo.minibatches"],
        "learning_rate": optax.linear_schedule(row["algo.lr"]["start"], 0, updates),
        "max_grad_norm": 0.5,
    }
    return rejax.PPO, settings, iterations * batch_size


def with_replay(row: dict) -> tuple[type, dict, int]:
    settings = {
        "agent_kwargs": {"activation": row["net.activation"]},
        "batch_size": row["algo.batch_size"],
        "buffer_size": row["algo.buffer_size"],
        "fill_buffer": row["algo.warmup_steps"],
        "num_epochs": round(row["algo.updates_per_step"] * row["algo.num_envs"]),
        "learning_rate": row["algo.lr"],
        "polyak": 1 - row["algo.tau"],
    }
    if row["algo"] == "sac":
        return rejax.SAC, settings | {"hidden_layer_sizes": row["net.hidden"]}, row["steps"]
    return rejax.DQN, settings | {"exploration_fraction": 0.2}, row["steps"]


def main() -> None:
    row = json.loads(sys.argv[1])
    jax.config.update("jax_compilation_cache_dir", row["cache"])
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    kind, settings, steps = (ppo if row["algo"] == "ppo" else with_replay)(row)
    algo = kind.create(
        env=row["env"],
        num_envs=row["algo.num_envs"],
        total_timesteps=row["steps"],
        eval_freq=row["steps"],
        skip_initial_evaluation=True,
        **settings,
    )
    # Scoring is a separate, untimed launch, so that the peer pays nothing for it.
    if not row["score"]:
        algo = algo.replace(eval_callback=lambda *_: ())

    def train(key: jax.Array) -> object:
        state, evaluation = algo.train(key)
        return (state.q_ts if row["algo"] == "dqn" else state.actor_ts).params, evaluation

    keys = jax.random.split(jax.random.PRNGKey(0), row["seeds"])
    program, keys = (jax.vmap(train), keys) if row["seeds"] > 1 else (train, keys[0])
    compiled = jax.jit(program).lower(keys).compile()
    started = time.perf_counter()
    _, evaluation = jax.block_until_ready(compiled(keys))
    speed = steps * row["seeds"] / (time.perf_counter() - started)
    score = float(evaluation[1].mean()) if row["score"] else None
    print(json.dumps({"steps_per_second": speed, "return": score}))


if __name__ == "__main__":
    main()
