"""A network for battles, after Metagrok's (Huang and Lee 2019)."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from experiment.errors import InputError
from experiment.rl.parts.networks import NetConfig, hidden_layers, scaled_normal
from experiment.showdown import layout
from experiment.showdown.layout import ACTIONS, SLOTS, TEAM


class BattleNetwork(nn.Module):
    """Maps features [B, F] to a score for each action, to a value, or to a value and then those.

    One encoder serves all twelve Pokémon, one head all moves and one all switches. So a score
    belongs to a move or a Pokémon, and not to its place in a list.
    """

    config: NetConfig
    outputs: int
    output_gain: float
    embedding: int = 16
    """Numbers for each species, item, ability and move."""
    width: int = 48
    """Units for each Pokémon, and in each head."""

    @nn.compact
    def __call__(self, features: Array) -> Array:
        if features.shape[1:] != (layout.FEATURES,):
            raise InputError(
                "net.kind=battle is for Showdown, as in env=showdown/gen7randombattle."
            )
        sizes = (2 * TEAM * layout.POKEMON_WIDTH, SLOTS * layout.MOVE_WIDTH)
        pokemon, moves, field = jnp.split(features, [sizes[0], sum(sizes)], 1)
        pokemon, moves = self._embedded(
            pokemon.reshape(-1, layout.POKEMON_WIDTH), moves.reshape(-1, layout.MOVE_WIDTH)
        )
        teams = hidden_layers(pokemon, [self.width], self.config).reshape(len(field), 2, TEAM, -1)
        parts = (teams[:, :, 0], teams.mean(2), field)
        state = jnp.concatenate([x.reshape(len(field), -1) for x in parts], 1)
        state = hidden_layers(state, self.config.hidden, self.config)
        value = [self._output(state, 1)] if self.outputs != ACTIONS else []
        if self.outputs == 1:
            return value[0]
        by_move = self._head(moves.reshape(len(state), SLOTS, -1), state, 1 + len(layout.SPECIALS))
        switches = self._head(teams[:, 0], state, 1)
        # A special move is the plain one and something more.
        specials = (by_move[..., :1] + by_move[..., 1:]).swapaxes(1, 2).reshape(len(state), -1)
        return jnp.concatenate([*value, by_move[..., 0], switches[..., 0], specials], 1)

    def _embedded(self, pokemon: Array, moves: Array) -> tuple[Array, Array]:
        """Each row with embeddings in the place of its ids. A Pokémon's moves are averaged."""
        init = nn.initializers.normal(0.1)
        tables = [
            self.param(kind, init, (rows, self.embedding)) for kind, rows in layout.NAMES.items()
        ]
        ids, own = (
            jnp.round(x * layout.ID_SCALE).astype(int)
            for x in (pokemon[:, : layout.POKEMON_IDS], moves[:, 0])
        )
        found = [tables[n][ids[:, n]] for n in range(3)] + [tables[3][ids[:, 3:]].mean(1)]
        return (
            jnp.concatenate([*found, pokemon[:, layout.POKEMON_IDS :]], 1),
            jnp.concatenate([tables[3][own], moves[:, 1:]], 1),
        )

    def _head(self, options: Array, state: Array, outputs: int) -> Array:
        """Scores [B, N, outputs] of options [B, N, ...] in each state."""
        own, shared = (nn.Dense(self.width, kernel_init=scaled_normal(1.0)) for _ in range(2))
        hidden = getattr(nn, self.config.activation)(own(options) + shared(state)[:, None])
        return self._output(hidden, outputs)

    def _output(self, x: Array, outputs: int) -> Array:
        return nn.Dense(outputs, kernel_init=scaled_normal(self.output_gain))(x)
