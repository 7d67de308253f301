"""The adapter for pgx's two-player games."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from experiment.rl.envs.base import Discrete, Observation
from experiment.rl.games import board_scripts, kuhn
from experiment.rl.games.base import Game, Result, Script
from experiment.rl.learner import Metrics

IDS = (
    *("animal_shogi", "backgammon", "chess", "connect_four", "gardner_chess", "go_9x9", "go_19x19"),
    *("hex", "kuhn_poker", "leduc_holdem", "othello", "shogi", "tic_tac_toe"),
)
_WITH_STAKES = ("backgammon", "kuhn_poker", "leduc_holdem")
_NORMAL = {"connect_four": "tactical", "kuhn_poker": "nash", "tic_tac_toe": "perfect"}


class PgxState(NamedTuple):
    inner: Any
    first: Array
    """The player who began. pgx draws that at random, and counts rewards by player."""


class Pgx(Game):
    replay_suffixes = (".svg",)

    def __init__(self, env_id: str) -> None:
        self.id, self._env = env_id, importlib.import_module("pgx").make(env_id)
        example = jax.eval_shape(lambda: self._env.init(jax.random.key(0)))
        self.action_space = Discrete(len(example.legal_action_mask))
        self.has_stakes, self.normal = env_id in _WITH_STAKES, _NORMAL.get(env_id, "random")

    def reset(self, key: Array, chosen: Array) -> PgxState:
        inner = self._env.init(key)
        return PgxState(inner, inner.current_player)

    def to_move(self, state: PgxState) -> Array:
        begins = state.inner.current_player == state.first
        return jnp.stack([begins, ~begins])

    def observe(self, state: PgxState, seat: Array) -> Observation:
        features = state.inner.observation.astype(jnp.float32)
        # A board shows whose it is to move, but a hand of cards does not.
        features = jnp.append(features, seat) if features.ndim == 1 else features
        return Observation(features, state.inner.legal_action_mask)

    def step(self, key: Array, state: PgxState, actions: Array) -> tuple[PgxState, Result]:
        inner = self._env.step(state.inner, jnp.where(self.to_move(state)[0], *actions), key)
        result = Result(inner.rewards[state.first], inner.terminated | inner.truncated)
        return state._replace(inner=inner), result

    def scripts(self) -> Mapping[str, Script]:
        both = (board_scripts.tactical, board_scripts.lookahead)
        board: dict[str, Script] = {each.__name__: partial(each, self) for each in both}
        by_game: dict[str, dict[str, Script]] = {
            "connect_four": board,
            "tic_tac_toe": board | {"perfect": partial(board_scripts.perfect, self)},
            "kuhn_poker": {"nash": lambda key, *rest: kuhn.nash(key, self.observe(*rest))},
        }
        return by_game.get(self.id, {})

    def write_replay(self, states: Sequence[PgxState], names: Sequence[str], path: Path) -> None:
        """Write an SVG that shows the states in turn, and lingers on the last."""
        frames = [each.inner for each in (*states, states[-1], states[-1])]
        importlib.import_module("pgx").save_svg_animation(frames, path, frame_duration_seconds=0.7)

    def measures(self, probabilities: Callable[[Observation], Array]) -> Metrics:
        if self.id != "kuhn_poker":
            return {}
        return {
            "exploitability": kuhn.exploitability(probabilities(kuhn.situations())[:, kuhn.BET])
        }
