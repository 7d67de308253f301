"""Tiny Gymnasium environments."""

import os
import time

import gymnasium
import numpy as np
from gymnasium import spaces


class Limited(gymnasium.Env):
    """Shows its step count. It terminates at `ends`, and is cut off at `limit`."""

    observation_space = spaces.Box(0, 99, (2,))
    action_space = spaces.Discrete(2)

    def __init__(self, ends=99, limit=99, noisy=False, breaks_at=-1):
        self.ends, self.limit, self.noisy, self.breaks_at = ends, limit, noisy, breaks_at

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.array([0, self.np_random.random()]), {}

    def step(self, action):
        self.steps += 1
        if self.steps == self.breaks_at:
            raise ValueError("the simulator broke")
        obs = np.array([self.steps, np.random.default_rng().random() if self.noisy else 0])
        return (
            obs,
            action,
            self.steps >= self.ends,
            self.steps >= self.limit,
            {"metrics": {"count": self.steps}},
        )


class Slow(Limited):
    """Its episodes have random lengths, and it names its process."""

    def step(self, action):
        time.sleep(0.001)
        obs, reward, *_ = super().step(action)
        return obs, reward, self.np_random.random() < 0.1, False, {"metrics": {"pid": os.getpid()}}


class Composite(gymnasium.Env):
    """One step, which pays for each choice that matches what it shows. It checks its actions."""

    observation_space = spaces.Dict(cue=spaces.Discrete(3, start=1), noise=spaces.Box(-1, 1, (2,)))
    action_space = spaces.Dict(a=spaces.Discrete(3, start=1), b=spaces.MultiDiscrete([2, 4]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = {"cue": self.np_random.integers(1, 4), "noise": np.zeros(2, np.float32)}
        return self.obs, {}

    def step(self, action):
        assert self.action_space.contains(action), action
        hits = [
            action["a"] == self.obs["cue"],
            action["b"][0] == 1,
            action["b"][1] == self.obs["cue"],
        ]
        return self.obs, float(sum(hits)), True, False, {"metrics": {"pid": os.getpid()}}
