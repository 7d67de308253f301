"""What runs have produced and the database has not yet confirmed."""

import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from threading import Lock

from mongo import series, writing
from mongo.files import File
from mongo.series import Points, SeriesKey
from mongo.store import Document, Store
from mongo.writing import Claim, Ending

# A chunk with fewer points is rewritten as it grows, so a slow metric makes few documents.
_FULL_CHUNK_POINTS = 512
_VIEW_EVERY_SECONDS = 30.0
_VIEW_SHARE_OF_TIME = 0.01


@dataclass
class _Tail:
    """The end of a series, from `position` on."""

    position: int = 0
    parts: list[Points] = field(default_factory=list)
    length: int = 0
    sent: int = 0
    viewed: int = 0


class Outbox:
    """Collects from one thread while another sends. Nothing leaves it until it is stored."""

    def __init__(self, store: Store, claims: list[Claim]) -> None:
        self._store = store
        self._collecting, self._sending = Lock(), Lock()
        self._env_steps = dict.fromkeys(claims, 0)
        self._tails: dict[SeriesKey, _Tail] = {}
        self._artifacts: list[tuple[Claim, File]] = []
        self._endings: dict[Claim, Ending] = {}
        self._sent_output = ""
        self._views_due = 0.0

    @property
    def open(self) -> list[Claim]:
        """The runs whose ending is not stored yet."""
        with self._collecting:
            return list(self._env_steps)

    def add_points(self, claim: Claim, name: str, points: Points) -> None:
        with self._collecting:
            tail = self._tails.setdefault((claim.run_id, name), _Tail())
            tail.parts.append(points)
            tail.length += points.size

    def advance(self, claim: Claim, env_steps: int) -> None:
        with self._collecting:
            self._env_steps[claim] = env_steps

    def add_artifact(self, claim: Claim, file: File) -> None:
        with self._collecting:
            self._artifacts.append((claim, file))

    def end(self, claim: Claim, ending: Ending) -> None:
        """Keep the first ending that a run is given."""
        with self._collecting:
            self._endings.setdefault(claim, ending)

    def send(self, info: Document, output: str) -> None:
        """Store everything collected so far. Statuses go last, so none is ahead of its data."""
        with self._sending:
            with self._collecting:
                env_steps, artifacts = dict(self._env_steps), list(self._artifacts)
                endings = {
                    claim: self._endings[claim] for claim in env_steps.keys() & self._endings
                }
            self._send_points()
            self._send_views({claim.run_id for claim in endings})
            writing.attach(self._store, artifacts)
            changed = None if output == self._sent_output else output
            writing.beat(self._store, env_steps, datetime.now(UTC), info, changed)
            writing.end(self._store, endings)
            with self._collecting:
                self._sent_output = output
                del self._artifacts[: len(artifacts)]
                for claim in endings:
                    del self._env_steps[claim]

    def _send_points(self) -> None:
        with self._collecting:
            due = {key: tail for key, tail in self._tails.items() if tail.length > tail.sent}
            for tail in due.values():
                tail.parts[:] = [Points.joined(tail.parts)]
            batch = {key: (tail.position, tail.parts[0]) for key, tail in due.items()}
        series.put_points(self._store, batch)
        with self._collecting:
            for key, (position, points) in batch.items():
                due[key].sent = position + points.size
                if points.size >= _FULL_CHUNK_POINTS:
                    due[key].position = due[key].sent
                    del due[key].parts[0]

    def _send_views(self, ending_run_ids: set[int]) -> None:
        started = time.monotonic()
        all_due = started >= self._views_due
        with self._collecting:
            lengths = {
                key: tail.sent
                for key, tail in self._tails.items()
                if tail.sent > tail.viewed and (all_due or key[0] in ending_run_ids)
            }
        series.refresh_views(self._store, lengths)
        for key, length in lengths.items():
            self._tails[key].viewed = length
        if all_due and lengths:
            took = time.monotonic() - started
            self._views_due = started + max(_VIEW_EVERY_SECONDS, took / _VIEW_SHARE_OF_TIME)
