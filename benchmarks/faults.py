"""Kill the training process, the supervisor and mongod at seeded random moments.

Every run must complete with the metrics and weights of an unbroken one, bit for bit.

python benchmarks/faults.py [--kills 100] [--seed 0]
"""

import argparse
import random
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress

import psutil
from harness import ROLLBOOK, private_home

import analysis
from experiment import folders
from experiment.run.checkpoints import load_export
from mongo.embedded import EmbeddedServer

SETTINGS = (
    *("seeds=2", "algo.normalise_observations=true", "algo.normalise_rewards=true"),
    *("eval.every=20000", "checkpoint.every_seconds=0.1", "supervisor.max_restarts=1000"),
)
VICTIMS = ("child", "supervisor", "mongod")


def start(*words: str) -> psutil.Popen:
    return psutil.Popen([*ROLLBOOK, *words], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def fingerprints(group: str) -> list[dict[str, bytes]]:
    runs, found = analysis.load(group), []
    series = runs.series()
    for run in sorted(runs, key=lambda run: run.config["seed"]):
        arrays = {
            n: p.steps.tobytes() + p.values.astype(float).tobytes()
            for n, p in series[run.id].items()
        }
        for name in ("policy.npz", "best_policy.npz"):
            arrays |= {
                name + path: x.tobytes()
                for path, x in load_export(run.artifacts[name].data).items()
            }
        found.append({name: data for name, data in arrays.items() if not name.startswith("time/")})
    return found


def wait_for_moment(supervisor: psutil.Popen, rng: random.Random) -> str:
    """Any moment of starting or training, or one at which a checkpoint is being written."""
    kind = rng.choice(["at any time", "while training", "in mid-checkpoint"])
    if kind != "at any time":
        seen = set(folders.unsent().glob("*/*.npz"))
        while supervisor.poll() is None and set(folders.unsent().glob("*/*.npz")) <= seen:
            time.sleep(0.01)
    if kind == "in mid-checkpoint":
        while supervisor.poll() is None and not _writes_checkpoint(supervisor):
            pass
    else:
        time.sleep(rng.uniform(0, 2.0 if kind == "at any time" else 0.4))
    return kind


def _writes_checkpoint(supervisor: psutil.Popen) -> bool:
    """The training process is writing one to disk, or the supervisor is sending one."""
    with suppress(psutil.Error, OSError):
        trainer = _trainer(supervisor)
        writing = trainer and any(each.path.endswith(".partial") for each in trainer.open_files())
        return writing or any(each.path.endswith(".npz") for each in supervisor.open_files())
    return False


def _trainer(supervisor: psutil.Popen) -> psutil.Process | None:
    return next((each for each in supervisor.children() if "-P" in each.cmdline()), None)


def kill(victim: str, supervisor: psutil.Popen) -> bool:
    with suppress(psutil.Error):
        targets = {
            "supervisor": supervisor,
            "child": _trainer(supervisor),
            "mongod": EmbeddedServer().process(),
        }
        if supervisor.poll() is None and (target := targets[victim]):
            target.kill()
            return True
    return False


def broken_run(group: str, steps: int, rng: random.Random, kills: Counter, wanted: int) -> None:
    """Go on as a user would: resume what exists, and start again what was never recorded."""
    while True:
        subprocess.run([*ROLLBOOK, "sync"], check=True, stdout=subprocess.DEVNULL)
        statuses = [run.status for run in analysis.load(f"group={group}")]
        if statuses and set(statuses) == {"COMPLETED"}:
            return
        fresh = ("with", *SETTINGS, f"steps={steps}", f"group={group}")
        supervisor = start(*(("resume", group) if statuses else fresh))
        while supervisor.poll() is None and kills.total() < wanted:
            moment, victim = wait_for_moment(supervisor, rng), rng.choice(VICTIMS)
            if kill(victim, supervisor):
                kills[victim, moment] += 1
                if victim == "supervisor":
                    break
        if supervisor.wait() == 2:
            sys.exit(f"Refused: {supervisor.args}")


def trial(wanted: int, steps: int, seed: int) -> tuple[Counter, list[bool]]:
    """The kills that were made, and for each broken launch whether it equals the unbroken one."""
    rng, kills, equal = random.Random(seed), Counter(), []
    start("with", *SETTINGS, f"steps={steps}", "group=unbroken").wait()
    while kills.total() < wanted:
        group = f"broken{len(equal)}"
        broken_run(group, steps, rng, kills, wanted)
        equal.append(fingerprints(group) == fingerprints("unbroken"))
    return kills, equal


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with private_home():
        kills, equal = trial(args.kills, 1_000_000, args.seed)
    for (victim, moment), count in sorted(kills.items()):
        print(f"{count:4} kills of the {victim} {moment}")
    print(f"{sum(equal)} of {len(equal)} launches of two seeds are identical to the unbroken one.")
    sys.exit(not all(equal))


if __name__ == "__main__":
    main()
