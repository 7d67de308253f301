"""On `pricing`: constant actions, one-step departures from the best, and PPO.

python benchmarks/pricing.py
"""

import jax
import jax.numpy as jnp
import numpy as np
from harness import ROLLBOOK, private_home, timed

from experiment.policy import load_policy
from experiment.rl.envs.pricing import Pricing

EPISODES = 1_000


@jax.jit
def returns(actions: jax.Array) -> jax.Array:
    """Of one action for each step, on the same episodes every time."""
    env = Pricing()

    def episode(key: jax.Array) -> jax.Array:
        def step(state: object, inputs: tuple) -> tuple:
            state, outcome = env.step(inputs[0], state, inputs[1])
            return state, outcome.reward

        keys = jax.random.split(key, len(actions) + 1)
        return jax.lax.scan(step, env.reset(keys[0])[0], (keys[1:], actions))[1].sum()

    return jax.vmap(episode)(jax.random.split(jax.random.key(0), EPISODES))


def main() -> None:
    means = [float(returns(jnp.full(100, level)).mean()) for level in range(9)]
    best = jnp.full(100, int(np.argmax(means)))
    print("Constant actions:", *(f"{each:,.0f}" for each in means))
    base = returns(best)
    gains = [
        returns(best.at[step].set(level)) - base for step in (0, 1, 5, 50, 99) for level in (1, 8)
    ]
    print(f"The best one-step departure gains {max(each.mean() for each in gains):,.1f}.")
    print(f"Episodes in which any departure gains: {np.mean(np.max(gains, 0) > 0):.1%}")
    with private_home():
        for radius in (0.15, 0):
            settings = ("env=pricing", "seeds=2", f"env.kwargs.robust_radius={radius}")
            runs = timed([*ROLLBOOK, "--json", "with", *settings]).result
            for share in (0.15, 0.3, 0.45):
                at = {"env.kwargs.alpha": share, "env.kwargs.robust_radius": 0}
                mean = np.mean(
                    [load_policy(run["id"], settings=at).play(200).returns for run in runs]
                )
                print(f"PPO trained with radius {radius}, at a bot share of {share}: {mean:,.0f}")
            print(f"Its own result: {np.mean([run['result'] for run in runs]):,.0f}")


if __name__ == "__main__":
    main()
