"""MetaGenRL's meta-training: agents in several environments improve one objective."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from experiment.rl.agents.metagenrl import MetaAgent
from experiment.rl.agents.metagenrl_config import MetaGenRLConfig
from experiment.rl.agents.td3 import TD3State
from experiment.rl.learner import Host, Mean, Metrics, PyTree, Tick
from experiment.rl.learners.single import SingleAgent, SingleState
from experiment.rl.parts import objective as objectives
from experiment.rl.parts.descent import Trained, clipped

_AXIS = "agents"
_BY_AGENT, _SHARED = PartitionSpec(_AXIS), PartitionSpec()


class Group(NamedTuple):
    """The agents of one environment."""

    single: SingleAgent
    size: int

    @property
    def agent(self) -> MetaAgent:
        return cast(MetaAgent, self.single.agent)

    def each(self, function: Callable[..., Any], *stacked: PyTree, plays: bool = False) -> PyTree:
        """`function` for every agent, as one batch unless it `plays` a Python simulator."""
        if len(jax.tree.leaves(stacked)[0]) == 1:
            alone = jax.tree.map(lambda x: x.reshape(x.shape[1:]), stacked)
            return jax.tree.map(lambda x: jnp.asarray(x)[None], function(*alone))
        if plays and self.single.hosts:
            return jax.lax.map(lambda own: function(*own), stacked)
        return jax.vmap(function)(*stacked)


class Members(NamedTuple):
    """Stacked by agent."""

    numbers: Array
    """In the whole population. They decide each agent's keys, on whichever device it is."""
    single: SingleState


class PopulationState(NamedTuple):
    groups: dict[str, Members]
    objective: Trained


@dataclass(frozen=True, eq=False)
class Population:
    """A `Learner`. An iteration's steps are those of each agent."""

    config: MetaGenRLConfig
    groups: Mapping[str, Group]

    @property
    def env_steps_per_iteration(self) -> int:
        return self._first.single.env_steps_per_iteration

    @property
    def hosts(self) -> Sequence[Host]:
        return [host for group in self.groups.values() for host in group.single.hosts]

    def placement(self, state: PopulationState) -> PyTree | None:
        """On which devices each array lies, if there are several."""
        if self.config.devices == 1:
            return None
        parts = zip(state, (_BY_AGENT, _SHARED), strict=True)
        placed = (jax.tree.map(lambda _, s=s: NamedSharding(self._mesh, s), x) for x, s in parts)
        return PopulationState(*placed)

    def init(self, key: Array) -> PopulationState:
        agents_key, objective_key = jax.random.split(key)

        def started(numbers: dict[str, Array], key: Array) -> dict[str, Members]:
            return {
                name: Members(
                    numbers[name], x.each(x.single.init, _keys(key, numbers[name]), plays=True)
                )
                for name, x in self.groups.items()
            }

        count = len(self.groups)
        numbers = {
            name: n + count * jnp.arange(x.size) for n, (name, x) in enumerate(self.groups.items())
        }
        groups = self._sharded(started, _BY_AGENT, _BY_AGENT)(numbers, agents_key)
        return PopulationState(groups, Trained.of(objectives.untrained(objective_key)))

    def step(self, state: PopulationState, tick: Tick) -> tuple[PopulationState, Metrics]:
        specs = PopulationState(_BY_AGENT, _SHARED)  # type: ignore[arg-type]
        return self._sharded(self._step, specs, (specs, _SHARED))(state, tick)

    def evaluate(self, state: PopulationState, key: Array, at_random: Array) -> Metrics:
        def measured(groups: dict[str, Members], given: tuple[Array, Array]) -> Metrics:
            by_env = {}
            for name, group in self.groups.items():
                numbers, single = groups[name]
                evaluate = partial(group.single.evaluate, at_random=given[1])
                by_env[name] = group.each(evaluate, single, _keys(given[0], numbers), plays=True)
            return self._named(by_env, "eval/return")

        return self._sharded(measured, _BY_AGENT, _SHARED)(state.groups, (key, at_random))

    def export(self, state: PopulationState) -> dict[str, PyTree]:
        """`policy` is the first agent's, with the objective."""
        agents = {name: state.groups[name].single.agent for name in self.groups}
        weights = {name: x.agent.weights(agents[name]) for name, x in self.groups.items()}
        first = jax.tree.map(lambda x: x[0], weights[next(iter(self.groups))])
        exports = {"policy": first | {"objective": state.objective.params}, "population": weights}
        replays = {
            name: each.replay._replace(example=None)._asdict() for name, each in agents.items()
        }
        return exports | ({"replay": replays} if self.config.keep_replay else {})

    def adopt(self, state: PopulationState, exports: dict[str, PyTree]) -> PopulationState:
        groups = {}
        for name, group in self.groups.items():
            numbers, single = state.groups[name]
            agent = jax.vmap(group.agent.with_weights)(single.agent, exports["population"][name])
            if "replay" in exports:
                stored = exports["replay"][name] | {"example": agent.replay.example}
                agent = agent._replace(replay=agent.replay._replace(**stored))
            groups[name] = Members(numbers, single._replace(agent=agent))
        return PopulationState(groups, Trained.of(exports["policy"]["objective"]))

    def _step(self, state: PopulationState, tick: Tick) -> tuple[PopulationState, Metrics]:
        play_key, reset_key, learn_key = jax.random.split(tick.key, 3)
        played, by_env, td3 = {}, {}, {}
        for name, group in self.groups.items():
            numbers, single = state.groups[name]
            single, by_env[name] = group.each(
                lambda own, key, x=group.single: x.step(own, tick._replace(key=key)),
                single,
                _keys(play_key, numbers),
                plays=True,
            )
            played[name] = Members(numbers, single)
            td3[name] = group.each(
                partial(self._after_reset, group, tick._replace(key=reset_key)), *played[name]
            )

        learn = partial(self._round, played, tick)
        (td3, objective), metrics = self._first.agent.rounds(
            learn, (td3, state.objective), tick._replace(key=learn_key)
        )
        groups = {
            name: Members(numbers, single._replace(agent=single.agent._replace(td3=td3[name])))
            for name, (numbers, single) in played.items()
        }
        return PopulationState(groups, objective), metrics | self._named(by_env, "train/return")

    def _after_reset(
        self, group: Group, tick: Tick, number: Array, single: SingleState
    ) -> TD3State:
        """Policies start afresh in turn, so that there is always one with much to learn."""
        td3 = single.agent.td3
        if not self.config.reset_every:
            return td3
        period = max(1, round(self.config.reset_every / self.env_steps_per_iteration))
        is_due = (tick.iteration + number * period // self.config.agents) % period == 0
        # The first policy, which may be a restored one, has its turn too.
        frozen = 0 if self.config.learns_in_warmup else self.config.warmup_steps
        is_due &= tick.iteration >= frozen // self.env_steps_per_iteration + period
        fresh = group.agent.td3.init(
            jax.random.fold_in(tick.key, number), single.position.obs
        ).actor
        return td3._replace(actor=jax.tree.map(partial(jnp.where, is_due), fresh, td3.actor))

    def _round(
        self, members: Mapping[str, Members], rollout: Tick, carry: PyTree, tick: Tick
    ) -> tuple[PyTree, Metrics]:
        (before, objective), config = carry, self.config
        own_key, meta_key = jax.random.split(tick.key)
        share = jnp.minimum(
            1.0,
            (rollout.iteration + 1.0) * self.env_steps_per_iteration / max(config.blend_steps, 1),
        )
        due = self._first.agent.is_due(rollout, tick, config.policy_delay)
        td3, by_env = {}, {}
        for name, group in self.groups.items():
            numbers, single = members[name]
            td3[name], by_env[name] = group.each(
                lambda own, replay, key, x=group.agent: x.round(
                    own, replay, objective.params, tick._replace(key=key), due, share
                ),
                before[name],
                single.agent.replay,
                _keys(own_key, numbers),
            )
        segments = {
            name: x.each(
                partial(x.agent.sampled, batches=2),
                members[name].single.agent.replay,
                _keys(meta_key, members[name].numbers),
            )
            for name, x in self.groups.items()
        }
        due = self._first.agent.is_due(rollout, tick, config.objective_delay)
        objective, norm = jax.lax.cond(
            due,
            lambda: self._improved(objective, td3, segments, tick.hyper),
            lambda: (objective, jnp.zeros(())),
        )
        return (td3, objective), self._named(by_env) | {
            "loss/meta_grad_norm": Mean(norm, due * 1.0)
        }

    def _improved(
        self, objective: Trained, td3: PyTree, segments: PyTree, hyper: dict[str, Array]
    ) -> tuple[Trained, Array]:
        """One step down the mean of the agents' clipped meta-gradients, and their mean norm."""

        def gradient(agent: MetaAgent, td3: TD3State, segments: PyTree) -> tuple[Array, Array]:
            grads = jax.grad(agent.meta_loss)(objective.params, td3, segments, hyper)
            return clipped(grads, hyper["max_grad_norm"])

        found = [
            x.each(partial(gradient, x.agent), td3[n], segments[n]) for n, x in self.groups.items()
        ]
        flat, norm = (
            self._total(jnp.concatenate(each)) / self.config.agents
            for each in zip(*found, strict=True)
        )
        return objective.stepped(flat, hyper["objective_lr"]), norm

    def _named(self, by_env: Mapping[str, Metrics], overall: str = "") -> Metrics:
        """Means over each environment's agents: `loss/value` becomes `loss/ENV/value`."""
        named: dict[str, Mean] = {}
        for env, metrics in by_env.items():
            for name, x in metrics.items():
                named[name.replace("/", f"/{env}/", 1)] = Mean(*map(self._total, Mean.of(x)))
        if overall:
            parts = (named[overall.replace("/", f"/{env}/", 1)] for env in by_env)
            named[overall] = jax.tree.map(lambda *x: sum(x), *parts)
        return dict(named)

    def _total(self, stacked: Array) -> Array:
        return jax.lax.psum(stacked.sum(0), _AXIS) if self.config.devices > 1 else stacked.sum(0)

    def _sharded(
        self, function: Callable[..., Any], given: PyTree, result: PyTree
    ) -> Callable[..., Any]:
        """For a function whose second argument is the same on every device."""
        if self.config.devices == 1:
            return function
        specs = {"in_specs": (given, _SHARED), "out_specs": result}
        return jax.shard_map(function, mesh=self._mesh, check_vma=False, **specs)

    @property
    def _mesh(self) -> Mesh:
        return Mesh(jax.local_devices()[: self.config.devices], (_AXIS,))

    @property
    def _first(self) -> Group:
        return next(iter(self.groups.values()))


def _keys(key: Array, numbers: Array) -> Array:
    return jax.vmap(jax.random.fold_in, (None, 0))(key, numbers)
