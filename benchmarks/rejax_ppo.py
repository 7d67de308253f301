"""The peer's side of a benchmark row. Runs in the peer's own virtual environment.

Takes a JSON object of settings, trains without recording or evaluating, and prints one JSON line.
"""

import json
import sys
import time

import jax
import optax
import rejax


def main() -> None:
    row = json.loads(sys.argv[1])
    jax.config.update("jax_compilation_cache_dir", row["cache"])
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    batch_size = row["num_envs"] * row["rollout_steps"]
    iterations = -(-row["steps"] // batch_size)
    updates = iterations * row["epochs"] * row["minibatches"]
    ppo = rejax.PPO.create(
        env=row["env"],
        agent_kwargs={"hidden_layer_sizes": row["hidden"], "activation": row["activation"]},
        num_envs=row["num_envs"],
        num_steps=row["rollout_steps"],
        num_epochs=row["epochs"],
        num_minibatches=row["minibatches"],
        learning_rate=optax.linear_schedule(row["lr"], 0, updates),
        max_grad_norm=0.5,
        total_timesteps=row["steps"],
        eval_freq=row["steps"],
        skip_initial_evaluation=True,
    )
    # Scoring is a separate, untimed launch, so that the peer pays nothing for it.
    if not row["score"]:
        ppo = ppo.replace(eval_callback=lambda *_: ())

    def train(key: jax.Array) -> object:
        state, evaluation = ppo.train(key)
        return state.actor_ts.params, evaluation

    keys = jax.random.split(jax.random.PRNGKey(0), row["seeds"])
    program, keys = (jax.vmap(train), keys) if row["seeds"] > 1 else (train, keys[0])
    compiled = jax.jit(program).lower(keys).compile()
    started = time.perf_counter()
    _, evaluation = jax.block_until_ready(compiled(keys))
    speed = iterations * batch_size * row["seeds"] / (time.perf_counter() - started)
    score = float(evaluation[1].mean()) if row["score"] else None
    print(json.dumps({"steps_per_second": speed, "return": score}))


if __name__ == "__main__":
    main()
