"""MLP and CNN policies and value functions. Inputs have one leading batch axis."""

import math
from typing import Annotated, Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from pydantic import Field

from experiment.errors import InputError
from experiment.rl.envs.base import ActionSpace, Discrete, Observation
from experiment.rl.parts.distributions import Categorical, Gaussian
from experiment.rl.settings import AnyCase, Settings, Whole

Widths = Annotated[tuple[Annotated[Whole, Field(ge=1, le=2**20)], ...], Field(max_length=64)]


class NetConfig(Settings):
    """The shape of every network of an agent."""

    kind: Annotated[Literal["mlp", "cnn"], AnyCase] = "mlp"
    """mlp flattens the observation; cnn first convolves it as a [height, width, channels] image"""
    hidden: Widths = (64, 64)
    """Units in each dense hidden layer"""
    activation: Annotated[Literal["tanh", "relu", "elu", "gelu", "swish"], AnyCase] = "tanh"
    """The function after each hidden layer"""
    channels: Annotated[Widths, Field(min_length=1)] = (16,)
    """cnn: filters in each convolutional layer"""
    kernel_size: Whole = Field(3, ge=1, le=1024)
    """cnn: height and width of each filter"""
    stride: Whole = Field(1, ge=1, le=1024)
    """cnn: pixels between applications of a filter"""


def _scaled_normal(gain: float) -> nn.initializers.Initializer:
    """Weights as large as those of an orthogonal matrix times `gain`.

    True orthogonal weights need a QR decomposition, which can deadlock jaxlib 0.10 on a CPU.
    """

    def init(key: Array, shape: Any, dtype: Any = jnp.float32, out_sharding: Any = None) -> Array:
        longer_side = max(math.prod(shape[:-1]), shape[-1])
        return jax.random.normal(key, shape, dtype) * (gain / math.sqrt(longer_side))

    return init


class Network(nn.Module):
    """Maps features [B, ...] to outputs [B, outputs]."""

    config: NetConfig
    outputs: int
    output_gain: float

    @nn.compact
    def __call__(self, x: Array) -> Array:
        activation = getattr(nn, self.config.activation)
        hidden_init = _scaled_normal(math.sqrt(2))
        if self.config.kind == "cnn":
            x = _as_images(x, self.config)
            kernel, stride = (self.config.kernel_size,) * 2, self.config.stride
            for filters in self.config.channels:
                x = activation(
                    nn.Conv(filters, kernel, stride, "VALID", kernel_init=hidden_init)(x)
                )
        x = x.reshape(len(x), -1)
        for units in self.config.hidden:
            x = activation(nn.Dense(units, kernel_init=hidden_init)(x))
        return nn.Dense(self.outputs, kernel_init=_scaled_normal(self.output_gain))(x)


def _as_images(x: Array, config: NetConfig) -> Array:
    shape = list(x.shape[1:])
    if len(shape) not in (2, 3):
        raise InputError(f"net.kind=cnn needs images, but observations have shape {shape}.")
    side = min(shape[:2])
    for _ in config.channels:
        side = (side - config.kernel_size) // config.stride + 1
    if side < 1:
        raise InputError(
            f"net.channels, net.kernel_size and net.stride leave nothing of a {shape} image."
        )
    return x.reshape(*x.shape[:3], -1)


class Policy(nn.Module):
    """A masked categorical policy, or a Gaussian one whose spread ignores the observation."""

    config: NetConfig
    space: ActionSpace

    @nn.compact
    def __call__(self, obs: Observation) -> Categorical | Gaussian:
        # Small outputs make the first policy nearly the same in every state.
        output = Network(self.config, self.space.size, output_gain=0.01, name="net")(obs.features)
        if isinstance(self.space, Discrete):
            return Categorical.masked(output, obs.legal)
        log_std = self.param("log_std", nn.initializers.zeros, (self.space.size,))
        return Gaussian(output, jnp.broadcast_to(log_std, output.shape))


class Value(nn.Module):
    """The value [B] of each observation."""

    config: NetConfig

    @nn.compact
    def __call__(self, obs: Observation) -> Array:
        return Network(self.config, 1, output_gain=1.0, name="net")(obs.features)[:, 0]
