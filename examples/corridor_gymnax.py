"""A gymnax environment. Its parameters are config keys.

python -m experiment with env=examples/corridor_gymnax.py:Corridor env.kwargs.slip=0.2 steps=3e4
"""

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces


@struct.dataclass
class State(environment.EnvState):
    position: jax.Array


@struct.dataclass
class Params(environment.EnvParams):
    slip: float = 0.1
    max_steps_in_episode: int = 30


class Corridor(environment.Environment):
    """Walk right along eight cells, on a floor that sometimes slips."""

    @property
    def default_params(self):
        return Params()

    def reset_env(self, key, params):
        return jnp.int32(0), State(time=0, position=jnp.int32(0))

    def step_env(self, key, state, action, params):
        move = jnp.where(jax.random.bernoulli(key, params.slip), 0, 2 * action - 1)
        position = jnp.clip(state.position + move, 0, 7)
        arrived = position == 7
        return (
            position,
            State(time=state.time + 1, position=position),
            jnp.where(arrived, 1.0, -0.1),
            arrived,
            {},
        )

    def action_space(self, params=None):
        return spaces.Discrete(2)

    def observation_space(self, params):
        return spaces.Discrete(8)
