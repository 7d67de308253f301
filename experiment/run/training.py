"""What the training process does, as a stream of events."""

import platform
import sys
import traceback
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from pathlib import Path
from queue import SimpleQueue
from threading import Semaphore, Thread

import jax

from experiment.config.layers import Layer
from experiment.config.resolve import resolve
from experiment.errors import DISK_FULL, InputError, SimulatorError, disk_message
from experiment.run import checkpoints, machine, workload
from experiment.run.cohort import SPEED, Cohort, Keep, Report, Save, Workload
from experiment.run.cores import cores
from experiment.run.memory import Memory
from experiment.run.messages import (
    Accepted,
    Artifact,
    Crashed,
    Event,
    Job,
    Ready,
    Refused,
    Saved,
)
from experiment.run.orders import Orders
from experiment.run.programs import Compiler
from observers.sources import Source


def train(
    job: Job, orders: Orders, memory: Memory, on_error: Callable[[Exception], None] | None = None
) -> Generator[Event]:
    """Check the config, compile, wait for `Go`, and train."""
    stage: type[Event] | None = None
    try:
        for event in _events(job, orders, memory):
            stage = type(event) if isinstance(event, Accepted | Ready) else stage
            yield event
    except Exception as error:
        if isinstance(error, InputError) and stage is not Ready:
            yield Refused(str(error))
            return
        if on_error:
            on_error(error)
        trace = _described(error)
        if stage is Accepted:
            yield Ready(*_provenance(memory.sources(), 0), failure=trace)
        yield Crashed(trace)


def _events(job: Job, orders: Orders, memory: Memory) -> Iterator[Event]:
    config = resolve([Layer(*each) for each in job.layers]).config
    seeds = job.seeds or list(config.seed_range)
    yield Accepted(config.recorded(), seeds)
    built = memory.built(config, len(seeds), cores() if job.trains else 1)
    timetable = workload.timetable_for(config, built.learner, job)
    form = workload.form_for(config, len(seeds), job, hosted=bool(built.learner.hosts))
    sizes = (timetable.batch, timetable.iterations * timetable.batch)
    if not job.trains:
        compiler = built.compiler = built.compiler or Compiler(built.learner, form)
        names = [*compiler.metric_names(), *timetable.scheduled, SPEED] if job.lists_metrics else []
        yield Ready(*_provenance(memory.sources(), form.lanes), *sizes, metrics=names)
        return
    if form not in built.programs:
        sources = memory.sources().values()
        built.programs[form] = workload.programs_for(
            config, built.learner, form, len(seeds), sources
        )
    programs = built.programs[form]
    machine.check_programs_fit(
        programs, form.lanes or len(seeds), workload.workers_for(form, len(seeds))
    )
    first_state = workload.first_state_for(config, programs, job)
    work = Workload(programs, form, timetable, first_state, config.checkpoint.every_seconds)
    go = orders.wait_for_go()
    files = {seed: Path(go.folder, name) for seed, name in go.checkpoints.items()}
    cohorts = workload.cohorts_for(work, seeds, files)
    yield Ready(*_provenance(memory.sources(), form.lanes), *sizes)
    with closing(_reports(cohorts, workload.workers_for(form, len(seeds)), orders)) as reports:
        for report in reports:
            yield from _stored(report, Path(go.folder))
    for host in built.learner.hosts:
        host.forget()


def _provenance(sources: dict[str, Source], lanes: int) -> tuple[list, list[str], dict]:
    files = [(each.name, each.import_path, str(each.path), each.data) for each in sources.values()]
    devices = [device.device_kind for device in jax.local_devices()]
    modules = sorted({name.partition(".")[0] for name in list(sys.modules)})
    return (
        files,
        modules,
        {
            "devices": devices,
            "cores": cores(),
            "lanes": lanes,
            "interpreter": platform.python_version(),
        },
    )


def _reports(cohorts: list[Cohort], workers: int, orders: Orders) -> Generator[Report]:
    """Give the cohorts turns on a pool of threads. XLA releases the GIL while it computes."""
    waiting: SimpleQueue[Iterator[list[Report]] | None] = SimpleQueue()
    done: SimpleQueue[list[Report] | BaseException | None] = SimpleQueue()
    # Training runs ahead of the writing of checkpoints, but not so far that memory fills up.
    unwritten = Semaphore(workers)

    def work() -> None:
        while (turns := waiting.get()) is not None and not closed:
            try:
                reports = next(turns, None)
            except BaseException as error:
                done.put(error)
                return
            if _saves(reports):
                unwritten.acquire()
            done.put(reports)
            if reports is not None:
                waiting.put(turns)

    closed, going = False, len(cohorts)
    for cohort in cohorts:
        waiting.put(cohort.turns(orders))
    for _ in range(workers):
        Thread(target=work, name="training", daemon=True).start()
    try:
        while going:
            reports = done.get()
            if isinstance(reports, BaseException):
                raise reports
            going -= reports is None
            yield from reports or ()
            if _saves(reports):
                unwritten.release()
    finally:
        closed = True
        unwritten.release(workers)
        for _ in range(workers):
            waiting.put(None)


def _saves(reports: list[Report] | None) -> bool:
    return any(isinstance(report, Save) for report in reports or ())


def _stored(report: Report, folder: Path) -> Iterator[Event]:
    if isinstance(report, Keep):
        for name, data in checkpoints.export_files(report.exports, report.env_steps).items():
            yield Artifact(report.seed, report.name.format(name), data)
    elif isinstance(report, Save):
        file = checkpoints.file_name(report.seed, report.env_steps)
        yield Saved(
            report.seed, report.env_steps, file, checkpoints.save(report.snapshot, folder / file)
        )
    else:
        yield report


def _described(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in DISK_FULL:
        return f"{disk_message(error)}\n"
    if own := SimulatorError.traceback_in(error):
        return own
    # JAX adds a note on the frames that it hides, which would stand where the cause should.
    error.__notes__ = [x for x in getattr(error, "__notes__", []) if "JAX_TRACEBACK" not in x]
    return "".join(traceback.format_exception(error))
