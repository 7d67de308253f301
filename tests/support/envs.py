"""Tiny environments, each of which isolates one mistake. Configs name them as file.py:Name."""

import os
import time

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces

from experiment.rl.envs.base import Box, Discrete, Observation, Outcome


class Constant:
    """Reward 1 on every step. The episode is cut off, or terminates, after `limit` steps."""

    action_space = Discrete(2)

    def __init__(self, limit=5, terminates=False, continuous=False):
        self.limit, self.terminates = limit, terminates
        self.action_space = Box(-1.0, 1.0, (1,)) if continuous else Discrete(2)

    def reset(self, key):
        return jnp.int32(0), Observation(jnp.ones(1))

    def step(self, key, state, action):
        over = state + 1 >= self.limit
        flags = over & self.terminates, over & (not self.terminates)
        return state + 1, Outcome(Observation(jnp.ones(1)), 1.0, *flags)


class Masked:
    """One step. Higher actions pay more, one of the four is illegal, and taking it pays NaN."""

    action_space = Discrete(4)

    def reset(self, key):
        illegal = jax.random.randint(key, (), 0, 4)
        return illegal, Observation(jnp.ones(1), jnp.arange(4) != illegal)

    def step(self, key, illegal, action):
        reward = jnp.where(action == illegal, jnp.nan, action)
        return illegal, Outcome(self.reset(key)[1], reward, True, False)


class Target:
    """One step, which pays most for an action of 7 in [2, 10]."""

    action_space = Box(2.0, 10.0, (1,))

    def reset(self, key):
        return (), Observation(jnp.ones(1))

    def step(self, key, state, action):
        return (), Outcome(Observation(jnp.ones(1)), -abs(action[0] - 7), True, False)


class Unbounded(Target):
    action_space = Box(-jnp.inf, jnp.inf, (1,))


class Counter:
    """Shows its step count. It terminates at `ends`, and is cut off at `limit`."""

    action_space = Discrete(2)

    def __init__(self, ends=99, limit=99):
        self.ends, self.limit = ends, limit

    def reset(self, key):
        return 0, Observation(jnp.array([0, jax.random.uniform(key)]))

    def step(self, key, steps, action):
        steps += 1
        obs = Observation(jnp.array([steps, 0]))
        return steps, Outcome(
            obs, action, steps >= self.ends, steps >= self.limit, {"count": steps}
        )


@struct.dataclass
class CounterParams(environment.EnvParams):
    ends: int = 99


class GymnaxCounter(environment.Environment):
    def __init__(self, limit=99):
        self.limit = limit

    @property
    def default_params(self):
        return CounterParams(max_steps_in_episode=self.limit)

    def reset_env(self, key, params):
        return Counter().reset(key)[1].features, environment.EnvState(time=0)

    def step_env(self, key, state, action, params):
        steps, outcome = Counter(params.ends).step(key, state.time, action)
        return (
            outcome.obs.features,
            state.replace(time=steps),
            action,
            outcome.terminated,
            {"metrics": outcome.metrics},
        )

    def action_space(self, params=None):
        return spaces.Discrete(2)

    def observation_space(self, params):
        return spaces.Box(0, 99, (2,))


class ShortOrLong:
    """Half of the episodes last one step, and half last 101."""

    action_space = Discrete(2)

    def reset(self, key):
        return 1 + 100 * jax.random.bernoulli(key), Observation(jnp.ones(1))

    def step(self, key, left, action):
        return left - 1, Outcome(Observation(jnp.ones(1)), 1.0, left == 1, False)


class Fragile:
    """Never ends. Some seeds' first environment starts paying NaN after 40 steps."""

    action_space = Discrete(2)

    def reset(self, key):
        return (jnp.int32(0), jax.random.bernoulli(key)), Observation(jnp.ones(1))

    def step(self, key, state, action):
        steps, doomed = state
        reward = jnp.where(doomed & (steps >= 40), jnp.nan, 1.0)
        return (steps + 1, doomed), Outcome(Observation(jnp.ones(1)), reward, False, False)


class KeepsKey:
    """Holds a typed random key in its state."""

    action_space = Discrete(2)

    def reset(self, key):
        return key, Observation(jnp.ones(2))

    def step(self, _, key, action):
        key, draw = jax.random.split(key)
        noise = jax.random.normal(draw, (2,))
        return key, Outcome(Observation(noise), noise[action], noise[0] > 1, False)


class Troubled(Constant):
    """Misbehaves in its process after 40 steps of training."""

    def __init__(self, trouble="raise", marker=""):
        super().__init__(limit=10**9)
        self.trouble, self.marker = trouble, marker

    def step(self, key, state, action):
        jax.debug.callback(self._misbehave, state)
        return super().step(key, state, action)

    def _misbehave(self, steps):
        if steps != 40 or (self.marker and os.path.exists(self.marker)):
            return
        if self.marker:
            open(self.marker, "w").close()
        print("about to misbehave")
        if self.trouble == "exit":
            os._exit(7)
        if self.trouble == "hang":
            time.sleep(3600)
        raise ValueError("the simulator broke")


class Broken(Constant):
    def step(self, key, state, action):
        raise ZeroDivisionError("a mistake in step")
