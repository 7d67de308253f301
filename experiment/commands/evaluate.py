"""Measure a run's policy on fresh episodes. `with env.kwargs.NAME=...` changes the environment.

The interval is of this one policy's mean return. To judge an algorithm, `compare` several seeds.
"""

import mimetypes
import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from experiment import folders
from experiment.commands import shared
from experiment.errors import InputError
from experiment.terminal import note, print_json, print_table, say
from mongo.opening import open_run, open_store, trained

if TYPE_CHECKING:
    from experiment.policy import Policy

EXAMPLES = (
    "evaluate 12 --episodes 200",
    "evaluate latest --policy best --video best.mp4",
    "evaluate 12 with env.kwargs.gravity=15",
)
_MAX_EPISODES = 100_000
_EPISODES_AT_ONCE = 100


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="an id, or latest")
    shared.add_settings(parser)
    parser.add_argument("--episodes", type=shared.positive, default=100, help="by default 100")
    parser.add_argument("--policy", default="last", help="last, best, or a step of the history")
    parser.add_argument("--sampled", action="store_true", help="explore as at the end of training")
    parser.add_argument("--seed", type=int, default=0, help="of the episodes")
    parser.add_argument(
        "--video", metavar="FILE", help="film an episode as MP4 or GIF, and attach it"
    )
    parser.add_argument("-y", "--yes", action="store_true", help="trust a run that was imported")


def run(args: Namespace) -> None:
    check(args)
    result = evaluated(args, open_run(args.url, trained(args.run))[1].id)
    (print_json if args.json else print_result)(result)


def check(args: Namespace) -> None:
    if args.video:
        shared.output_path(args.video, (".mp4", ".gif"))
    if args.episodes > _MAX_EPISODES or not 0 <= args.seed < 2**32:
        raise InputError(f"--episodes is at most {_MAX_EPISODES:,}, and --seed from 0 to 2^32 - 1.")


def evaluated(args: Namespace, run_id: int, *, films: bool = True) -> dict[str, Any]:
    settings = shared.overrides_of(args.settings)
    from experiment.policy import load_policy
    from experiment.run import executables
    from mongo import control
    from mongo.files import File

    executables.use_jax_cache()
    policy = load_policy(
        run_id,
        args.policy,
        greedy=not args.sampled,
        seed=args.seed,
        settings=settings,
        trust=args.yes,
        url=args.url,
    )
    measured = _measured(policy, args.episodes)  # First, so that filming changes no episode.
    if args.video and films:
        video = Path(args.video).expanduser()
        file = File(video.name, _film(policy, video, args.seed), mimetypes.guess_type(video)[0])
        control.attach(open_store(args.url), run_id, file)
        note(f"Wrote {video}, and attached it to run {run_id}.")
    asked = {"id": run_id, "policy": args.policy, "greedy": not args.sampled}
    return asked | measured


def print_result(result: dict[str, Any]) -> None:
    kind, episodes = "greedy" if result["greedy"] else "sampled", result["episodes"]
    interval = f", 95% interval [{result['low']:.6g}, {result['high']:.6g}]" * (episodes > 1)
    say(f"Run {result['id']}, {result['policy']} policy, {kind}, {episodes} episodes")
    say(f"Mean return {result['mean']:.6g}{interval}")
    print_table(
        (),
        [
            *((name, result[name]) for name in ("std", "episode_length", "unfinished")),
            *result["metrics"].items(),
        ],
    )


def _film(policy: Policy, path: Path, seed: int) -> bytes:
    from experiment.policy.video import film

    with tempfile.TemporaryDirectory() as folder:
        film(policy, draft := Path(folder, f"video{path.suffix.lower()}"), seed)
        data = draft.read_bytes()
    folders.write(path, data)
    return data


def _measured(policy: Policy, count: int) -> dict[str, Any]:
    import numpy as np

    from analysis.intervals import mean_interval

    sizes = [min(_EPISODES_AT_ONCE, count - done) for done in range(0, count, _EPISODES_AT_ONCE)]
    played = [policy.play(size) for size in sizes]
    cut_off, returns, lengths = (
        np.concatenate([np.asarray(each[n], float) for each in played]) for n in range(3)
    )
    std = returns.std(ddof=1) if count > 1 else np.nan
    own_sums = {
        name: np.sum([each.own[name] for each in played], axis=0, dtype=float)
        for name in played[0].own
    }
    return {
        "episodes": count,
        **dict(zip(("mean", "low", "high"), mean_interval(returns), strict=True)),
        "std": std,
        "episode_length": lengths.mean(),
        "unfinished": int(cut_off.sum()),
        "metrics": {
            name: total / samples for name, (total, samples) in own_sums.items() if samples
        },
        "returns": returns.tolist(),
    }
