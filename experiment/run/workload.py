"""From a config to compiled programs, and to cohorts that are ready to run."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import jax
import numpy as np

from experiment.config import catalogue, user_code
from experiment.config.schema import Config
from experiment.config.starts import starting_weights
from experiment.errors import InputError
from experiment.rl.learner import Learner
from experiment.run import checkpoints, executables, machine
from experiment.run.checkpoints import Snapshot
from experiment.run.cohort import Cohort, Workload
from experiment.run.cores import cores
from experiment.run.messages import Job
from experiment.run.programs import Compiler, Form, Layout, Leaves, Programs
from experiment.run.timetable import MAX_ITERATIONS, Stream, Timetable, keys
from observers.sources import Source


def timetable_for(config: Config, learner: Learner[Any], job: Job) -> Timetable:
    timetable = Timetable(
        learner.env_steps_per_iteration,
        config.steps,
        config.inputs(),
        config.eval.every,
        config.checkpoint.policy_every,
        job.budgets,
        config.supervisor.fresh_process_every,
        job.pause_at_step,
    )
    if timetable.iterations > MAX_ITERATIONS:
        raise InputError(f"steps={config.steps} takes more than {MAX_ITERATIONS:,} iterations.")
    return timetable


def form_for(config: Config, seeds: int, job: Job, *, hosted: bool = False) -> Form:
    if hosted and config.parallel == "vmap":
        raise InputError(
            "Seeds of a simulator that is not JAX cannot be vectorised. Use parallel=threads."
        )
    shards, devices = config.shards or 1, jax.local_device_count()
    if shards > 1 and config.parallel == "vmap":
        raise InputError("Seeds that are sharded over algo.devices cannot be vectorised too.")
    if job.trains and shards > devices:
        raise InputError(
            f"algo.devices is {shards}, but there are {devices}. On a CPU, set "
            f"XLA_FLAGS=--xla_force_host_platform_device_count={shards}."
        )
    vectorised = config.parallel == "vmap" or (
        config.parallel == "auto" and jax.default_backend() != "cpu" and not hosted and shards == 1
    )
    # What can be sharded must draw the same numbers whether or not it is.
    traced = (*config.agent_code(), "" if hosted else config.env.name)
    return Form(
        hyper=tuple(config.inputs()),
        prng="threefry2x32" if vectorised or config.shards else prng_for(traced),
        lanes=-(-max(seeds, job.lanes) // devices) * devices if vectorised else 0,
        warm_start=job.initial_policy is not None,
    )


def prng_for(traced: Iterable[str]) -> str:
    """For programs that are not sharded, given the names of the code in them.

    Philox compiles in half the time, but users' code may call jax.random.poisson, which lacks it.
    """
    ours = not any(map(user_code.is_reference, traced))
    return "philox2x32" if ours and jax.default_backend() == "cpu" else "threefry2x32"


def workers_for(form: Form, seeds: int) -> int:
    return 1 if form.lanes else min(seeds, cores())


def programs_for(
    config: Config, learner: Learner[Any], form: Form, seeds: int, sources: Iterable[Source]
) -> Programs:
    """Load or compile the programs, unless the states alone cannot fit in memory."""
    path, states, workers = None, form.lanes or seeds, workers_for(form, seeds)
    if catalogue.is_built_in(config) and config.shards in (None, 1):
        path = executables.path_for(config.static(), form, sources, cores())
    else:
        executables.use_jax_cache()

    def compiled() -> Programs:
        compiler = Compiler(learner, form)
        machine.check_states_fit(compiler.layout, states, workers)
        return compiler.compile()

    return executables.kept(path, form, compiled) if path else compiled()


def first_state_for(config: Config, programs: Programs, job: Job) -> Callable[[int], Leaves]:
    """The function from a seed to its state before the first iteration."""
    given, taken = [], []
    if job.initial_policy is not None:
        shapes = {path: shape for path, (shape, _) in programs.layout.exports.items()}
        by_path = starting_weights(config, checkpoints.load_export(job.initial_policy), shapes)
        for path, (shape, kind) in programs.layout.exports.items():
            given.append(np.asarray(by_path.get(path, np.zeros(shape)), kind))
            taken.append(path in by_path)
    return lambda seed: programs.init(
        keys(seed, Stream.INIT, 0, 1)[0], given, np.array(taken, bool)
    )


def cohorts_for(work: Workload, seeds: Sequence[int], files: Mapping[int, Path]) -> list[Cohort]:
    """Seeds advance together only if they are vectorised and stand at the same iteration."""
    saved = {
        seed: _fitting(checkpoints.load(file), work.programs.layout) for seed, file in files.items()
    }

    def together(seed: int) -> int:
        return seed if not work.form.lanes else saved[seed].iteration if seed in saved else 0

    groups = [list(group) for _, group in groupby(sorted(seeds, key=together), together)]
    return [
        Cohort(work, group, [saved[seed] for seed in group if seed in saved]) for group in groups
    ]


def _fitting(snapshot: Snapshot, layout: Layout) -> Snapshot:
    stored = {path: (array.shape, array.dtype.name) for path, array in snapshot.state.items()}
    paths = sorted(stored.keys() | layout.state.keys())
    if differing := [path for path in paths if stored.get(path) != layout.state.get(path)]:
        raise InputError(
            f"The checkpoint does not fit this code, at {', '.join(differing[:5])}. "
            "Resume with --code stored."
        )
    return snapshot
