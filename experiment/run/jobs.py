"""From what the user has set to a job."""

from collections.abc import Sequence

from experiment.config.layers import Layer, merged
from experiment.run.messages import Job


def job_from(layers: Sequence[Layer], url: str | None, *, trains: bool = True) -> Job:
    """For a warm start, this pins the parent to its id and fetches its policy."""
    settings, policy = {key: value for key, (value, _) in merged(layers).items()}, None
    if settings.get("warm_start.run") is not None:
        from experiment.run.parents import policy_of
        from mongo.opening import open_run

        store, parent = open_run(url, str(settings["warm_start.run"]))
        policy = policy_of(store, parent.id, settings.get("warm_start.policy", "last"))
        # Weights of the same shapes compute something else under another activation.
        inherited = Layer("parent run", {"net.activation": parent.config["net"]["activation"]})
        layers = [inherited, *layers, Layer("command line", {"warm_start.run": parent.id})]
    return Job([(*each,) for each in layers], trains=trains, initial_policy=policy)
