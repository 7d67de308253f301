"""Named policies that learn a two-player game against each other.

Each policy that learns is a `SingleAgent` in an `Arena` of its own, whose opponents are the others
as they stood at the start of the iteration.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from experiment.rl.games import players
from experiment.rl.games.arena import BOTH, Arena, Bench
from experiment.rl.games.base import Game
from experiment.rl.learner import Host, Mean, Metrics, PyTree, Tick
from experiment.rl.learners import bursts
from experiment.rl.learners.cast import POOL, Role
from experiment.rl.learners.play_config import PlayConfig
from experiment.rl.learners.single import SingleAgent, SingleState
from experiment.rl.names import MAIN_EXPORT
from experiment.rl.parts.actor import Actor

_TALLY_DECAY = 0.9


class Squad(NamedTuple):
    """Policies that learn with one compiled program, and so have their states stacked."""

    single: SingleAgent
    members: Sequence[Role]

    @property
    def name(self) -> str:
        return self.members[0].name


class Frozen(NamedTuple):
    actor: Actor
    hyper: Mapping[str, float] | None
    """How it explores; None is greedy."""


class SquadState(NamedTuple):
    single: SingleState
    iterations: Array
    """In how many each member has learned."""


class SelfPlayState(NamedTuple):
    squads: dict[str, SquadState]
    frozen: dict[str, PyTree]
    pools: dict[str, PyTree]
    """Rings of a policy's weights, stacked."""


@dataclass(frozen=True, eq=False)
class SelfPlay:
    """A `Learner`. An iteration's steps count once, however many policies take that many."""

    game: Game
    config: PlayConfig
    cast: Mapping[str, Role]
    squads: Sequence[Squad]
    frozen: Mapping[str, Frozen]

    @property
    def env_steps_per_iteration(self) -> int:
        return self.squads[0].single.env_steps_per_iteration

    @property
    def hosts(self) -> Sequence[Host]:
        return self.game.hosts

    def init(self, key: Array) -> SelfPlayState:
        squad_keys, frozen_keys = (
            jax.random.split(k, len(self.cast)) for k in jax.random.split(key)
        )
        squads = {
            x.name: self._started(x, k) for x, k in zip(self.squads, squad_keys, strict=False)
        }
        obs = self.squads[0].single.env.start(key, 1)[1]
        pairs = zip(self.frozen.items(), frozen_keys, strict=False)
        frozen = {name: each.actor.fresh(k, obs) for (name, each), k in pairs}
        return self._with_new_pools(SelfPlayState(squads, frozen, {}))

    def step(self, state: SelfPlayState, tick: Tick) -> tuple[SelfPlayState, Metrics]:
        turns, squads = bursts.turns(self.config, tick), {}
        by_role: dict[str, Metrics] = {}
        for squad, key in zip(
            self.squads, jax.random.split(tick.key, len(self.squads)), strict=True
        ):
            learns = jnp.stack([turns[role.learns] for role in squad.members])
            squads[squad.name], metrics = self._trained(
                state, squad, learns, tick._replace(key=key)
            )
            by_role |= {role.name: _member(metrics, n) for n, role in enumerate(squad.members)}
        after = state._replace(squads=squads)
        pools = {name: self._with_snapshot(state, after, name) for name in state.pools}
        return after._replace(pools=pools), self._named(by_role, "train/return")

    def evaluate(self, state: SelfPlayState, key: Array, at_random: Array) -> Metrics:
        by_role = {}
        for squad in self.squads:
            rivals = [{role.rival: 1.0} for role in squad.members]
            benches, chances = self._lineup(state, rivals, None)

            def measured(
                own: PyTree, squad: Squad = squad, benches: list[Bench] = benches
            ) -> Metrics:
                single = replace(squad.single, env=Arena(self.game, benches, *own[1:]))
                return single.evaluate(own[0], key, at_random)

            metrics = jax.lax.map(
                measured, (state.squads[squad.name].single, chances, _seats(squad))
            )
            for n, role in enumerate(squad.members):
                by_role[role.name] = _member(metrics, n) | self._measures(state, role, squad)
        return self._named(by_role, "eval/return")

    def export(self, state: SelfPlayState) -> dict[str, PyTree]:
        networks = (role for role in self.cast.values() if not role.script)
        return {role.export: self._weights(state, role.name) for role in networks}

    def adopt(self, state: SelfPlayState, exports: dict[str, PyTree]) -> SelfPlayState:
        squads = {}
        for squad in self.squads:
            own = state.squads[squad.name]
            weights = jax.tree.map(
                lambda *x: jnp.stack(x), *(exports[x.export] for x in squad.members)
            )
            single = jax.vmap(squad.single.adopt)(own.single, {MAIN_EXPORT: weights})
            squads[squad.name] = own._replace(single=single)
        frozen = {name: exports[name] for name in self.frozen}
        return self._with_new_pools(SelfPlayState(squads, frozen, {}))

    def _started(self, squad: Squad, key: Array) -> SquadState:
        """No weights exist yet, so an opponent opens the very first games at random."""
        chances = self._chances_with_first_snapshots(squad)
        benches = [Bench(players.scripted(self.game, "random"), chances.shape[1])]

        def init(own: tuple[Array, Array, Array]) -> SingleState:
            return replace(squad.single, env=Arena(self.game, benches, *own[1:])).init(own[0])

        keys = jax.random.split(key, len(chances))
        return SquadState(
            jax.lax.map(init, (keys, chances, _seats(squad))), jnp.zeros(len(keys), int)
        )

    def _trained(
        self, state: SelfPlayState, squad: Squad, learns: Array, tick: Tick
    ) -> tuple[SquadState, Metrics]:
        against, size = [role.against for role in squad.members], len(squad.members)
        before = state.squads[squad.name]
        benches, chances = self._lineup(
            state, against, tick.hyper, before.single.position.env_state.tally
        )

        def learned(single: SingleState, n: Array | int) -> tuple[SingleState, Metrics]:
            arena = Arena(self.game, benches, chances[n], _seats(squad)[n])
            own = Tick(before.iterations[n], jax.random.fold_in(tick.key, n), tick.hyper)
            single, metrics = replace(squad.single, env=arena).step(_faded(_member(single, n)), own)
            return single, {name: Mean.of(value) for name, value in metrics.items()}

        def turn(i: Array, carry: PyTree) -> PyTree:
            n = jnp.nonzero(learns, size=size)[0][i] if size > 1 else 0
            return jax.tree.map(lambda x, new: _with_member(x, n, new), carry, learned(carry[0], n))

        learned = jax.jit(learned, static_argnums=() if size > 1 else 1)
        shapes = jax.eval_shape(lambda: learned(before.single, jnp.int32(0) if size > 1 else 0))[1]
        none = jax.tree.map(lambda x: jnp.zeros((size, *x.shape), x.dtype), shapes)
        single, metrics = jax.lax.fori_loop(0, learns.sum(), turn, (before.single, none))
        return SquadState(single, before.iterations + learns), metrics

    def _slots(self, against: Iterable[Mapping[str, float]]) -> dict[str, list[str]]:
        """The benches that hold these opponents, each with the names in its places."""
        slots: dict[str, list[str]] = {}
        for name in dict.fromkeys(name for each in against for name in each):
            if name in self._places:
                squad = self._places[name][0]
                slots[squad.name] = [role.name for role in squad.members]
            else:
                slots[name] = [name] * (self.config.pool_size if name.endswith(POOL) else 1)
        return slots

    def _chances_with_first_snapshots(self, squad: Squad) -> Array:
        against = [role.against for role in squad.members]
        names = [name for places in self._slots(against).values() for name in places]
        return jnp.array([[x.get(name, 0) / names.count(name) for name in names] for x in against])

    def _lineup(
        self,
        state: SelfPlayState,
        against: Sequence[Mapping[str, float]],
        hyper: Mapping[str, Array] | None,
        tally: Array | None = None,
    ) -> tuple[list[Bench], Array]:
        """The benches, and each member's chances of their places. Without `hyper`, greedy."""
        benches, chances, first = [], [], 0
        for name, places in self._slots(against).items():
            benches.append(self._bench(state, name, len(places), hyper))
            shares = jnp.asarray(
                np.array([[x.get(place, 0) for place in places] for x in against], np.float32)
            )
            if name.endswith(POOL) and tally is not None:
                shares *= self._pool_shares(
                    state, name.removesuffix(POOL), tally[:, first : first + len(places)]
                )
            chances.append(shares)
            first += len(places)
        return benches, jnp.concatenate(chances, 1)

    def _pool_shares(self, state: SelfPlayState, name: str, tally: Array) -> Array:
        snapshots = self._iterations(state, name) // self.config.snapshot_every + 1
        wins = (tally[..., 0] + 1) / (tally[..., 1] + 2)
        weights = wins**2 if self.config.pool_draw == "winners" else jnp.ones_like(wins)
        weights = jnp.where(jnp.arange(self.config.pool_size)[None] < snapshots, weights, 0.0)
        return weights / weights.sum(1, keepdims=True)

    def _bench(
        self, state: SelfPlayState, name: str, size: int, hyper: Mapping[str, Array] | None
    ) -> Bench:
        role = self.cast[name.removesuffix(POOL)]
        if role.script:
            return Bench(players.scripted(self.game, role.script))
        if name in self.frozen:
            actor, own = self.frozen[name]
            move = players.networked(self.game, actor, None if hyper is None else own)
            return Bench(move, 1, lambda _: state.frozen[name])
        squad = self._places[role.name][0]
        stacked = state.pools[role.name] if name.endswith(POOL) else self._stacked(state, squad)
        move = players.networked(self.game, squad.single.actor, hyper)
        return Bench(move, size, lambda n: _member(stacked, n))

    def _with_new_pools(self, state: SelfPlayState) -> SelfPlayState:
        wanted = (name for role in self.cast.values() for name in role.against if POOL in name)
        pools = {
            name: jax.tree.map(
                lambda x: jnp.broadcast_to(x, (self.config.pool_size, *x.shape)),
                self._weights(state, name),
            )
            for name in (each.removesuffix(POOL) for each in wanted)
        }
        return state._replace(pools=pools)

    def _with_snapshot(self, before: SelfPlayState, after: SelfPlayState, name: str) -> PyTree:
        count = self._iterations(after, name)
        number, rest = jnp.divmod(count, self.config.snapshot_every)
        is_due, place = (
            (rest == 0) & (count > self._iterations(before, name)),
            number % self.config.pool_size,
        )
        return jax.tree.map(
            lambda ring, new: ring.at[place].set(jnp.where(is_due, new, ring[place])),
            after.pools[name],
            self._weights(after, name),
        )

    @cached_property
    def _places(self) -> dict[str, tuple[Squad, int]]:
        return {role.name: (x, n) for x in self.squads for n, role in enumerate(x.members)}

    def _iterations(self, state: SelfPlayState, name: str) -> Array:
        squad, n = self._places[name]
        return state.squads[squad.name].iterations[n]

    def _stacked(self, state: SelfPlayState, squad: Squad) -> PyTree:
        return jax.vmap(squad.single.export)(state.squads[squad.name].single)[MAIN_EXPORT]

    def _weights(self, state: SelfPlayState, name: str) -> PyTree:
        if name in self.frozen:
            return state.frozen[name]
        squad, n = self._places[name]
        return _member(self._stacked(state, squad), n)

    def _measures(self, state: SelfPlayState, role: Role, squad: Squad) -> Metrics:
        weights, actor = self._weights(state, role.name), squad.single.actor
        own = (
            self.game.measures(lambda obs: actor.probabilities(weights, obs))
            if role.seat == BOTH
            else {}
        )
        return {f"eval/{name}": value for name, value in own.items()}

    def _named(self, by_role: Mapping[str, Metrics], headline: str) -> Metrics:
        """With several policies, `loss/value` becomes `loss/NAME/value`."""
        main = by_role[self.squads[0].name]
        if len(by_role) == 1:
            return main
        return {headline: main[headline]} | {
            metric.replace("/", f"/{name}/", 1): value
            for name, metrics in by_role.items()
            for metric, value in metrics.items()
        }


def _seats(squad: Squad) -> Array:
    return jnp.array([role.seat for role in squad.members])


def _member(stacked: PyTree, n: Array | int) -> PyTree:
    return jax.tree.map(lambda x: x[n] if len(x) > 1 else x.reshape(x.shape[1:]), stacked)


def _with_member(stacked: Array, n: Array | int, new: Array) -> Array:
    """A lone member is reshaped and not copied, since it may hold a replay buffer."""
    return stacked.at[n].set(new) if len(stacked) > 1 else new[None]


def _faded(single: SingleState) -> SingleState:
    tables = single.position.env_state
    tables = tables._replace(tally=_TALLY_DECAY * tables.tally)
    return single._replace(position=single.position._replace(env_state=tables))
