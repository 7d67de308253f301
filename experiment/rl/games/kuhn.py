"""Kuhn poker (Kuhn 1950), solved. A policy is its chance of betting in each of twelve situations.

The situations are, for each of J, Q and K: the first seat opening; the second after a pass; the
second facing a bet; and the first facing a bet.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from experiment.rl.envs.base import Observation

BET, PASS = 0, 1
# The seat, its chips beyond the ante, and the opponent's.
_SPOTS = ((0, 0, 0), (1, 0, 0), (1, 0, 1), (0, 0, 1))
# The equilibrium in which the first seat bluffs a jack one time in six.
_EQUILIBRIUM = ((1 / 6, 0, 1 / 2), (1 / 3, 0, 1), (0, 1 / 3, 1), (0, 1 / 2, 1))


def situations() -> Observation:
    """All twelve, as pgx shows them, with the seat at the end."""
    features = [
        [*np.eye(3)[card], *np.eye(2)[own], *np.eye(2)[other], seat]
        for seat, own, other in _SPOTS
        for card in range(3)
    ]
    return Observation(jnp.array(features, jnp.float32), jnp.ones((12, 2), bool))


def exploitability(bets: Array) -> Array:
    """The mean over both seats of what a best response wins in a game, given `bets` [12]."""
    opens, stabs, calls, calls_late = (each[None] for each in bets.reshape(4, 3))
    cards = jnp.arange(3.0)
    # Rows are the responder's card, and columns the policy's.
    showdown = jnp.sign(cards[:, None] - cards[None])

    def worth(payoff: Array) -> Array:
        return (abs(showdown) / 6 * payoff).sum(1)

    def facing(bet: Array) -> Array:
        return jnp.maximum(worth(2 * showdown * bet), worth(-bet))

    def betting(call: Array) -> Array:
        return 2 * showdown * call + (1 - call)

    first = jnp.maximum(worth(betting(calls)), worth(showdown * (1 - stabs)) + facing(stabs))
    after_pass = jnp.maximum(
        worth((1 - opens) * betting(calls_late)), worth((1 - opens) * showdown)
    )
    return (first.sum() + (facing(opens) + after_pass).sum()) / 2


def nash(key: Array, obs: Observation) -> Array:
    here = (situations().features == obs.features[None]).all(1)
    return jnp.where(jax.random.uniform(key) < here @ jnp.array(_EQUILIBRIUM).ravel(), BET, PASS)
