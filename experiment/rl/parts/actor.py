"""An agent that only acts, from exported weights."""

from collections.abc import Mapping
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from experiment.rl.agents.base import Agent
from experiment.rl.envs.base import Observation
from experiment.rl.learner import PyTree, Tick
from experiment.rl.parts.normalise import Moments, standardised_obs

_PAST_ANY_WARMUP = 2**31 - 1


@dataclass(frozen=True, eq=False)
class Actor:
    agent: Agent
    normalises: bool

    def fresh(self, key: Array, obs: Observation) -> dict[str, PyTree]:
        """Untrained weights, given an example batch of observations."""
        moments = Moments.empty(obs.features.shape[1:]) if self.normalises else None
        return self.agent.weights(self.agent.init(key, obs)) | {"obs_moments": moments}

    def act(
        self,
        weights: PyTree,
        obs: Observation,
        key: Array,
        hyper: Mapping[str, Array | float] | None,
    ) -> Array:
        """Greedy, or else exploring as these hyperparameters say."""
        noise = None
        if hyper is not None:
            values = {name: jnp.float32(value) for name, value in hyper.items()}
            tick = Tick(jnp.int32(_PAST_ANY_WARMUP), key, values)
            noise = self.agent.noise(tick, (len(obs.features),))
        return self.agent.act(*self._ready(weights, obs), noise)

    def probabilities(self, weights: PyTree, obs: Observation) -> Array:
        """The chances [B, A] of discrete actions. An agent that cannot tell counts as greedy."""
        state, obs = self._ready(weights, obs)
        if (own := getattr(self.agent, "probabilities", lambda *_: None)(state, obs)) is not None:
            return own
        assert obs.legal is not None
        return jax.nn.one_hot(self.agent.act(state, obs, None), obs.legal.shape[1])

    def _ready(self, weights: PyTree, obs: Observation) -> tuple[PyTree, Observation]:
        # The compiler drops all of the fresh state that acting does not read, such as a replay.
        state = self.agent.init(jax.random.key(0), jax.tree.map(lambda x: x[:1], obs))
        own = {name: each for name, each in weights.items() if name != "obs_moments"}
        return self.agent.with_weights(state, own), standardised_obs(weights["obs_moments"], obs)
