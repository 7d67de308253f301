"""Filming one episode of a policy."""

import itertools
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium
import jax
import numpy as np
from numpy.typing import NDArray

from experiment.config import makers, user_code
from experiment.errors import InputError, import_extra
from experiment.policy.loading import Policy
from experiment.rl.envs.auto_reset import AutoReset
from experiment.rl.games.arena import Arena

MAX_FRAMES = 2_000
_FRAMES_PER_SECOND = 30
_LEAST_SECONDS = 4
"""A short episode is slowed down to about this."""
_LEAST_SIDE = 320
_CHANNEL_COLOURS = np.array(
    [
        [76, 114, 176],
        [221, 132, 82],
        [85, 168, 104],
        [196, 78, 82],
        [129, 114, 179],
        [218, 139, 195],
        [204, 185, 116],
        [100, 181, 205],
    ]
)


def film(policy: Policy, path: Path, seed: int) -> None:
    if isinstance(policy.learner.env, Arena):
        raise InputError("To watch a game, use: versus RUN normal --replay FILE")
    write_frames(_frames(policy, seed), path)


def write_frames(frames: Iterator[NDArray[Any]], path: Path) -> None:
    """Write an MP4 or a GIF, by the suffix of `path`."""
    imageio = import_extra("imageio.v2", "video")
    is_gif = path.suffix.lower() == ".gif"
    first = list(itertools.islice(frames, _FRAMES_PER_SECOND * _LEAST_SECONDS))
    rate = max(2, len(first) // _LEAST_SECONDS)
    timing = (
        {"duration": 1000 / rate, "loop": 0} if is_gif else {"fps": rate, "macro_block_size": 2}
    )
    with warnings.catch_warnings(), imageio.get_writer(path, **timing) as writer:
        # JAX warns of any fork, but this one becomes ffmpeg at once.
        warnings.filterwarnings("ignore", r"os\.fork")
        for frame in itertools.islice(itertools.chain(first, frames), MAX_FRAMES):
            zoom = max(1, _LEAST_SIDE // min(frame.shape[:2]))
            frame = frame.astype(np.uint8).repeat(zoom, 0).repeat(zoom, 1)
            even = [(0, side % 2) for side in frame.shape[:2]] + [(0, 0)] * (frame.ndim - 2)
            writer.append_data(np.pad(frame, even, "edge"))


def _frames(policy: Policy, seed: int) -> Iterator[NDArray[Any]]:
    name, env = policy.config.env.name, policy.learner.env
    kwargs = policy.config.env.kwargs | {"render_mode": "rgb_array"}
    twin = name.removeprefix("gymnax/").removeprefix(makers.PREFIX)
    if isinstance(env, AutoReset) and twin not in gymnasium.registry:
        return _jax_frames(policy, env, seed)
    if isinstance(env, AutoReset) and policy.config.env.kwargs:
        raise InputError(f"gymnax cannot draw {twin}, and Gymnasium's has other env.kwargs.")
    if name.startswith(makers.PREFIX) or not user_code.is_reference(name):
        return _gymnasium_frames(policy, makers.registered(twin, kwargs), seed)
    own = env.make()  # type: ignore[attr-defined]
    own.unwrapped.render_mode = "rgb_array"
    return _gymnasium_frames(policy, own, seed)


def _gymnasium_frames(policy: Policy, env: gymnasium.Env, seed: int) -> Iterator[NDArray[Any]]:
    with env:
        (obs, info), ended = env.reset(seed=seed), [False]
        while True:
            try:
                frame = np.asarray(env.render())
            except Exception as error:  # Each graphics library has its own.
                advice = "Without a screen, MuJoCo needs MUJOCO_GL=egl or osmesa."
                raise InputError(f"The environment cannot be drawn: {error!r}. {advice}") from None
            if frame.ndim != 3:
                raise InputError("The environment's render() must return an RGB image.")
            yield frame
            if any(ended):
                return
            obs, _, *ended, info = env.step(policy(obs, info.get("action_mask")))


def _jax_frames(policy: Policy, env: AutoReset, seed: int) -> Iterator[NDArray[Any]]:
    key, step, ended = jax.random.key(seed), jax.jit(env.env.step), False
    state, obs = env.env.reset(key)
    for number in itertools.count():
        render = getattr(env.env, "render", None)
        yield np.asarray(render(state)) if render else _painted(np.asarray(obs.features))
        if ended:
            return
        state, outcome = step(jax.random.fold_in(key, number), state, policy(obs))
        obs, ended = outcome.obs, outcome.ended


def _painted(features: NDArray[Any]) -> NDArray[Any]:
    """An observation that is a grid, with a colour for each channel."""
    if features.ndim not in (2, 3):
        raise InputError(
            "This environment has no render(state), and its observations are not images."
        )
    grid = np.clip(features.reshape(*features.shape[:2], -1), 0, 1)
    return np.clip(grid @ np.resize(_CHANNEL_COLOURS, (grid.shape[2], 3)), 0, 255)
