"""Finding the policy that `12`, `12:name` or `12:name@best` stands for. Needs no JAX."""

from typing import Any, NamedTuple

from experiment.config.ancestry import RUN_PLAYER
from experiment.errors import InputError, suggestion
from experiment.rl.names import MAIN_EXPORT, copies_of
from experiment.run import checkpoints, parents, records
from mongo import control
from mongo.control import Stored
from mongo.opening import open_run, trained
from mongo.store import Store


class StoredPlayer(NamedTuple):
    store: Store
    run: Stored
    name: str
    export: str
    which: str
    settings: dict[str, Any]
    """Its entry in the run's `play.policies`."""

    @property
    def label(self) -> str:
        """Names it for good, as `latest` does not."""
        name = "" if self.export == MAIN_EXPORT else f":{self.name}"
        return f"{self.run.summary.id}{name}{'' if self.which == 'last' else f'@{self.which}'}"

    @property
    def source(self) -> dict[str, Any]:
        """What it takes to build the policy again."""
        config, earlier = self.run.summary.config, self.settings["source"] or {}
        own = {"env": config["env"]["name"], "algo": config["algo"], "net": config["net"]}
        if earlier and self.settings["learns"] != "never":
            scaling = {"normalise_observations": earlier["algo"]["normalise_observations"]}
            earlier = {"net": earlier["net"], "algo": config["algo"] | scaling}
        return own | earlier | {"seat": self.settings["seat"]}

    @property
    def code(self) -> list[str]:
        """The names of its algorithm and its kind of network."""
        return [self.source["algo"]["name"], self.source["net"]["kind"]]

    def arrays(self) -> checkpoints.Arrays:
        data = parents.policy_of(self.store, self.run.summary.id, self.which, self.export)
        return checkpoints.load_export(data)

    def snapshots(self) -> list[StoredPlayer]:
        summary = self.run.summary
        stored = parents.policies_of(self.store, summary.id, self.export)
        return [self._replace(which=x) for x in parents.snapshots_among(stored, summary.env_steps)]


def named(text: str, url: str | None) -> StoredPlayer | str:
    """A run's policy, or else the name of a scripted player."""
    return find(text, url) if RUN_PLAYER.fullmatch(text) else text


def find(text: str, url: str | None) -> StoredPlayer:
    parts = RUN_PLAYER.fullmatch(text)
    assert parts
    store, summary = open_run(url, trained(parts["run"]))
    (run,) = control.read(store, [summary.id])
    records.past_of(run)
    if "play" not in summary.config:
        raise InputError(
            f"Run {summary.id} is of {summary.config['env']['name']}, which is no two-player game."
        )
    networks = {
        name: policy
        for entry, policy in summary.config["play"]["policies"].items()
        for name in copies_of(entry, policy["copies"])
        if policy["start"] == "fresh" or policy["source"]
    }
    entry = summary.config["play"]["main"]
    main = copies_of(entry, summary.config["play"]["policies"][entry]["copies"])[0]
    if (name := parts["name"] or main) not in networks:
        near = suggestion(name, networks)
        raise InputError(
            f"Run {summary.id} has no policy {name}. It has: {', '.join(networks)}.{near}"
        )
    export = MAIN_EXPORT if name == main else name
    return StoredPlayer(
        store, run, name, export, (parts["which"] or "last").lower(), networks[name]
    )


def started(key: str, text: str, url: str | None) -> parents.Fetched:
    """The settings that pin a `play.policies.NAME.start`, and its arrays under `@NAME/`."""
    player, section = find(text, url), key.removesuffix(".start")
    names_code = any(":" in name for name in player.code)
    if names_code and records.past_of(player.run).imported:
        raise InputError(
            f"Run {player.run.summary.id} was imported, and its agent is code that its record "
            "names. A run cannot start from it."
        )
    arrays = {f"@{section.rpartition('.')[2]}/{path}": x for path, x in player.arrays().items()}
    rules = {"env.kwargs": player.run.summary.config["env"]["kwargs"]}
    return parents.Fetched({key: player.label, f"{section}.source": player.source}, arrays, rules)
