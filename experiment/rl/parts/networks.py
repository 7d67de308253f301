"""MLP and CNN policies and value functions. Inputs have one leading batch axis."""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from pydantic import Field, JsonValue, field_validator

from experiment.errors import InputError
from experiment.rl.envs.base import ActionSpace, Box, Discrete, MultiDiscrete, Observation
from experiment.rl.parts.distributions import Categorical, Choices, Gaussian, Squashed
from experiment.rl.settings import AnyCase, Flag, Settings, Whole

Widths = Annotated[tuple[Annotated[Whole, Field(ge=1, le=2**20)], ...], Field(max_length=64)]


class NetConfig(Settings):
    """The shape of every network of an agent."""

    kind: str = "mlp"
    """mlp; cnn; battle, for Showdown; or a Flax module before the dense layers, as file.py:Name"""
    kwargs: dict[str, JsonValue] = Field(default_factory=dict)
    """The fields of that module"""
    hidden: Widths = (64, 64)
    """Units in each dense hidden layer"""
    activation: Annotated[Literal["tanh", "relu", "elu", "gelu", "swish"], AnyCase] = "tanh"
    """The function after each hidden layer"""
    layer_norm: Flag = False
    """Normalise each dense hidden layer before its activation"""
    channels: Annotated[Widths, Field(min_length=1)] = (16,)
    """cnn: filters in each convolutional layer"""
    kernel_size: Whole = Field(3, ge=1, le=1024)
    """cnn: height and width of each filter"""
    stride: Whole = Field(1, ge=1, le=1024)
    """cnn: pixels between applications of a filter"""
    _torso: Callable[[], nn.Module] | None = None
    _whole: Callable[..., nn.Module] | None = None

    @field_validator("kind")
    @classmethod
    def _known_kind(cls, kind: str) -> str:
        if ":" not in kind and kind.lower() not in ("mlp", "cnn", "battle"):
            raise ValueError("must be mlp, cnn, battle, or a Flax module as file.py:Name")
        return kind if ":" in kind else kind.lower()

    def with_torso(self, torso: Callable[[], nn.Module]) -> NetConfig:
        """A copy whose networks begin with the user's module, once that has been loaded."""
        copy = self.model_copy()
        copy._torso = torso
        return copy

    def with_whole(self, network: Callable[..., nn.Module]) -> NetConfig:
        """A copy whose networks are this module, which has the fields of `Network`."""
        copy = self.model_copy()
        copy._whole = network
        return copy


def scaled_normal(gain: float) -> nn.initializers.Initializer:
    """Weights as large as those of an orthogonal matrix times `gain`.

    True orthogonal weights need a QR decomposition, which can deadlock jaxlib 0.10 on a CPU.
    """

    def init(key: Array, shape: Any, dtype: Any = jnp.float32, out_sharding: Any = None) -> Array:
        longer_side = max(math.prod(shape[:-1]), shape[-1])
        return jax.random.normal(key, shape, dtype) * (gain / math.sqrt(longer_side))

    return init


class Network(nn.Module):
    """Maps features [B, ...], and any continuous actions [B, A], to outputs [B, outputs]."""

    config: NetConfig
    outputs: int
    output_gain: float

    @nn.compact
    def __call__(self, x: Array, action: Array | None = None) -> Array:
        if self.config._whole:
            return self.config._whole(self.config, self.outputs, self.output_gain)(x)
        activation = getattr(nn, self.config.activation)
        hidden_init = scaled_normal(math.sqrt(2))
        if self.config.kind == "cnn":
            x = _as_images(x, self.config)
            kernel, stride = (self.config.kernel_size,) * 2, self.config.stride
            for filters in self.config.channels:
                x = activation(
                    nn.Conv(
                        filters,
                        kernel,
                        stride,
                        "VALID",
                        kernel_init=hidden_init,
                        conv_general_dilated=_convolved,
                    )(x)
                )
        if self.config._torso:
            x = self.config._torso()(x)
        x = x.reshape(len(x), -1)
        if action is not None:
            x = jnp.concatenate([x, action], axis=1)
        x = hidden_layers(x, self.config.hidden, self.config)
        return nn.Dense(self.outputs, kernel_init=scaled_normal(self.output_gain))(x)


def hidden_layers(x: Array, widths: Sequence[int], config: NetConfig) -> Array:
    """Dense layers of the module that is being built."""
    for units in widths:
        x = nn.Dense(units, kernel_init=scaled_normal(math.sqrt(2)))(x)
        x = getattr(nn, config.activation)(nn.LayerNorm()(x) if config.layer_norm else x)
    return x


def _convolved(x: Array, kernel: Array, strides: Any, *rest: Any, **options: Any) -> Array:
    """On a CPU, patches times a matrix: XLA's gradient of a convolution is many times slower."""
    if jax.default_backend() != "cpu":
        return jax.lax.conv_general_dilated(x, kernel, strides, *rest, **options)
    rows, columns = (x.shape[1 + n] - kernel.shape[n] + 1 for n in (0, 1))
    wide = jnp.concatenate(
        [x[:, :, j : j + columns : strides[1]] for j in range(kernel.shape[1])], -1
    )
    patches = jnp.concatenate(
        [wide[:, i : i + rows : strides[0]] for i in range(kernel.shape[0])], -1
    )
    product = jax.lax.collapse(patches, 0, 3) @ jax.lax.collapse(kernel, 0, 3)
    return product.reshape(*patches.shape[:3], -1)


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
    def __call__(self, obs: Observation) -> Categorical | Choices | Gaussian:
        # Small outputs make the first policy nearly the same in every state.
        output = Network(self.config, self.space.size, output_gain=0.01, name="net")(obs.features)
        if isinstance(self.space, Discrete):
            return Categorical.masked(output, obs.legal)
        if isinstance(self.space, MultiDiscrete):
            return Choices.of(output, self.space)
        log_std = self.param("log_std", nn.initializers.zeros, (self.space.size,))
        return Gaussian(output, jnp.broadcast_to(log_std, output.shape))


class Value(nn.Module):
    """The value [B] of each observation."""

    config: NetConfig

    @nn.compact
    def __call__(self, obs: Observation) -> Array:
        return Network(self.config, 1, output_gain=1.0, name="net")(obs.features)[:, 0]


class SquashedPolicy(nn.Module):
    """A policy on [-1, 1] whose spread depends on the observation."""

    config: NetConfig
    space: Box

    @nn.compact
    def __call__(self, obs: Observation) -> Squashed:
        output = Network(self.config, 2 * self.space.size, output_gain=0.01, name="net")(
            obs.features
        )
        mean, log_std = jnp.split(output, 2, axis=1)
        return Squashed(Gaussian(mean, jnp.clip(log_std, -20, 2)))


class DeterministicPolicy(nn.Module):
    """Actions [B, A] in [-1, 1]."""

    config: NetConfig
    space: Box
    output_gain: float = 0.01

    @nn.compact
    def __call__(self, obs: Observation) -> Array:
        return jnp.tanh(
            Network(self.config, self.space.size, self.output_gain, name="net")(obs.features)
        )


class ActionValue(nn.Module):
    """The value [B] of each observation and continuous action."""

    config: NetConfig

    @nn.compact
    def __call__(self, obs: Observation, action: Array) -> Array:
        return Network(self.config, 1, output_gain=1.0, name="net")(obs.features, action)[:, 0]


class ActionValues(nn.Module):
    """The values [B, A] of all discrete actions; if `dueling`, by eq. 9 of Wang et al. (2016)."""

    config: NetConfig
    actions: int
    dueling: bool = False

    @nn.compact
    def __call__(self, obs: Observation) -> Array:
        output = Network(self.config, self.actions + self.dueling, output_gain=1.0, name="net")(
            obs.features
        )
        if not self.dueling:
            return output
        value, advantage = output[:, :1], output[:, 1:]
        return value + advantage - advantage.mean(1, keepdims=True)
