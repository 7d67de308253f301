"""Finding the policy that a warm start names."""

import re

from experiment.errors import InputError
from experiment.run.checkpoints import BEST_POLICY, LAST_POLICY
from mongo import files, reading
from mongo.store import Store


def policy_of(store: Store, run_id: int, which: object) -> bytes:
    """The file of a run's `last` or `best` policy, or of the one at a step of its history."""
    artifacts = reading.details(store, [run_id], output=False)[run_id].artifacts
    history = filter(None, (re.fullmatch(r"policy_(\d+)\.npz", name) for name in artifacts))
    names = {"last": LAST_POLICY, "best": BEST_POLICY} | {hit[1]: hit[0] for hit in history}
    stored = {choice: artifacts[name] for choice, name in names.items() if name in artifacts}
    choice = str(int(which)) if isinstance(which, float) else str(which).lower()
    if choice not in stored:
        raise InputError(
            f"Run {run_id} has no policy {which}. It has: {', '.join(stored) or 'none'}."
        )
    if (data := files.content(store, stored[choice])) is not None:
        return data
    raise InputError(f"The file of run {run_id}'s policy {which} has been deleted.")
