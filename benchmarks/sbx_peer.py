"""SBX's side of a benchmark row, with the same input and output as rejax_peer.py.

SBX has no way to train seeds together, so they take turns in one process.
"""

import json
import statistics
import sys
import time

import flax.linen as nn
import jax
import sbx
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize


def model_for(row: dict, seed: int):
    env = make_vec_env(row["env"], row["algo.num_envs"], seed)
    shared = {
        "seed": seed,
        "learning_rate": row["algo.lr"],
        "policy_kwargs": {
            "net_arch": row["net.hidden"],
            "activation_fn": getattr(nn, row["net.activation"]),
        },
    }
    if row["algo"] == "sac":
        return sbx.SAC(
            "MlpPolicy",
            env,
            batch_size=row["algo.batch_size"],
            buffer_size=row["algo.buffer_size"],
            learning_starts=row["algo.warmup_steps"],
            gradient_steps=round(row["algo.updates_per_step"] * row["algo.num_envs"]),
            **shared,
        )
    batch_size = row["algo.num_envs"] * row["algo.rollout_steps"] // row["algo.minibatches"]
    steps = {"n_steps": row["algo.rollout_steps"], "n_epochs": row["algo.epochs"]}
    return sbx.PPO("MlpPolicy", VecNormalize(env), batch_size=batch_size, **steps, **shared)


def main() -> None:
    row = json.loads(sys.argv[1])
    jax.config.update("jax_compilation_cache_dir", row["cache"])
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    started = time.perf_counter()
    models = [model_for(row, seed).learn(row["steps"]) for seed in range(row["seeds"])]
    speed = sum(each.num_timesteps for each in models) / (time.perf_counter() - started)
    scores = (evaluate_policy(each, each.get_env(), 20)[0] for each in models)
    print(
        json.dumps(
            {
                "steps_per_second": speed,
                "return": statistics.fmean(scores) if row["score"] else None,
            }
        )
    )


if __name__ == "__main__":
    main()
