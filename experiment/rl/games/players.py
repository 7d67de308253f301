"""Scripts and networks in one form, which moves in a batch of games."""

from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
from jax import Array

from experiment.errors import InputError, suggestion
from experiment.rl.envs.auto_reset import strongly_typed, typed_observation
from experiment.rl.envs.base import Observation
from experiment.rl.games.base import Game, Result
from experiment.rl.learner import PyTree
from experiment.rl.parts.actor import Actor

type Move = Callable[[PyTree, Array, PyTree, Array], Array]
"""From weights, a key, N states and the player's seat in each, to N actions."""


def script_names(game: Game) -> list[str]:
    return ["random", *game.scripts(), "normal"]


def scripted(game: Game, name: str) -> Move:
    if name not in script_names(game):
        near = suggestion(name, script_names(game)) or f" It has: {', '.join(script_names(game))}."
        raise InputError(f"This game has no scripted player {name}.{near}")
    script = game.scripts().get(game.normal if name == "normal" else name)

    def move(_: PyTree, key: Array, states: PyTree, seats: Array) -> Array:
        if script is None:
            return game.action_space.random(key, observed(game, states, seats))
        return jax.vmap(script)(jax.random.split(key, len(seats)), states, seats)

    return move


def networked(game: Game, actor: Actor, hyper: Mapping[str, Array | float] | None) -> Move:
    """Greedy, or else exploring as these hyperparameters say."""
    return lambda weights, key, states, seats: actor.act(
        weights, observed(game, states, seats), key, hyper
    )


def observed(game: Game, states: PyTree, seats: Array) -> Observation:
    return jax.vmap(lambda state, seat: typed_observation(game.observe(state, seat)))(states, seats)


def started(game: Game, key: Array, wanted: Array, chosen: Array | None = None) -> PyTree:
    """A game for each of `wanted` [N]. Where that is false, the state means nothing."""
    chosen = jnp.full(2, game.default_choice, int) if chosen is None else chosen
    states = game.reset_all(jax.random.split(key, len(wanted)), chosen, wanted)
    return jax.tree.map(strongly_typed, states)


def stepped(
    game: Game, key: Array, states: PyTree, actions: Array, wanted: Array
) -> tuple[PyTree, Result]:
    """Advance the `wanted` games alone. `actions` [N, 2, ...] are in the agents' form."""
    actions = jax.vmap(jax.vmap(game.action_space.from_agent))(actions)
    after, result = game.step_all(jax.random.split(key, len(actions)), states, actions, wanted)
    reward, shaping = (
        jnp.where(wanted, x, 0).astype(jnp.float32) for x in (result.reward, result.shaping)
    )
    return where(wanted, after, states), Result(reward, wanted & result.ended.astype(bool), shaping)


def illegal(game: Game, states: PyTree, actions: Array) -> Array:
    """How many of each game's `actions` [N, 2, ...] break its rules."""
    moving, count = jax.vmap(game.to_move)(states), jnp.zeros(len(actions), int)
    for seat in (0, 1):
        if (legal := observed(game, states, jnp.full(len(actions), seat)).legal) is not None:
            count += moving[:, seat] & ~jnp.take_along_axis(legal, actions[:, seat, None], 1)[:, 0]
    return count


def where(rows: Array, new: PyTree, old: PyTree) -> PyTree:
    """`new` in these rows [N], and `old` in the others."""
    return jax.tree.map(lambda a, b: jax.vmap(jnp.where)(rows, a, b), new, old)
