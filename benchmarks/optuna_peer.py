"""Row H's peer: an Optuna loop around rejax, with the same input and output as rejax_peer.py.

With `reuses`, it is compiled once and given each trial's numbers. Otherwise each trial creates its
own algorithm, as rejax's examples do.
"""

import json
import sys
import time

import jax
import optuna
import rejax
from rejax_peer import ppo


def main() -> None:
    row = json.loads(sys.argv[1])
    jax.config.update("jax_compilation_cache_dir", row["cache"])
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    _, settings, steps = ppo(row)

    def created() -> rejax.PPO:
        return rejax.PPO.create(
            env=row["env"],
            num_envs=row["algo.num_envs"],
            total_timesteps=row["steps"],
            eval_freq=row["steps"],
            skip_initial_evaluation=True,
            **settings,
        )

    shared, key = created(), jax.random.PRNGKey(0)
    train = jax.jit(lambda algo: algo.train(key)[1][1].mean())

    def objective(trial: optuna.Trial) -> float:
        numbers = {
            "learning_rate": trial.suggest_float("lr", *row["ranges"]["algo.lr"], log=True),
            "ent_coef": trial.suggest_float("ent", *row["ranges"]["algo.entropy_coef"], log=True),
        }
        if row["reuses"]:
            return float(train(shared.replace(**numbers)))
        return float(jax.jit(created().replace(**numbers).train)(key)[1][1].mean())

    started = time.perf_counter()
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(objective, row["trials"], n_jobs=row["jobs"])
    speed = steps * row["trials"] / (time.perf_counter() - started)
    print(json.dumps({"steps_per_second": speed, "return": study.best_value}))


if __name__ == "__main__":
    main()
