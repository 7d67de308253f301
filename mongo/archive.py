"""The archive format: a ZIP file of whole runs, in which every member has a checksum.

manifest.json    {"format": 1, "runs": count, "sha256": {member: checksum}}
sweeps/N.bson    a sweep that some of the runs are of, and then its trials
runs/N.bson      the Nth run's document
metrics/N.bson   its metric chunks, or its metric documents if stock Sacred wrote it
files/ID         the content of a file in GridFS
headers/ID.bson  that file's name, type and metadata
"""

import hashlib
import json
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Self, cast

import bson
from bson.errors import BSONError

from experiment.errors import InputError
from mongo import archived_sweeps, files
from mongo.files import FileId
from mongo.store import Document, Store, operation

FORMAT = 1
MAX_EXPANSION = 100
"""An archive may unpack to this many times its size, and 256 MiB more."""
_MANIFEST = "manifest.json"
_MEMBER = re.compile(
    r"(runs|metrics|sweeps)/\d{1,9}\.bson|files/[0-9a-f]{24}|headers/[0-9a-f]{24}\.bson"
)
_OPTIONS = bson.CodecOptions[Document](tz_aware=True)
DAMAGE = (zipfile.BadZipFile, zlib.error, BSONError, EOFError, RuntimeError, NotImplementedError)


def file_ids(run: Document) -> list[FileId]:
    """Every file that a run's document names."""
    pairs = [pair for code in code_sections(run) for pair in code.get("sources") or []]
    ids = [file_id for _, file_id in pairs]
    ids += [each["file_id"] for each in run.get("artifacts") or []]
    return ids + [each["file"] for each in run.get("rollbook", {}).get("checkpoints", [])]


def code_sections(run: Document) -> list[Document]:
    return [run.get("experiment") or {}, *run.get("rollbook", {}).get("later_code", [])]


def is_packed(run: Document) -> bool:
    return "format" in run.get("rollbook", {})


@operation
def write(store: Store, run_ids: Sequence[int], file: IO[bytes]) -> None:
    file.seek(0)
    file.truncate()
    checksums: dict[str, str] = {}
    # Not compressed: weights do not shrink, and an empty replay would break the limit on expansion.
    with zipfile.ZipFile(file, "w", zipfile.ZIP_STORED) as archive:

        def add(name: str, pieces: Iterable[bytes]) -> None:
            digest = hashlib.sha256()
            with archive.open(name, "w", force_zip64=True) as content:
                for piece in pieces:
                    content.write(piece)
                    digest.update(piece)
            checksums[name] = digest.hexdigest()

        count = 0
        for count, run in enumerate(
            store.db.runs.find({"_id": {"$in": list(run_ids)}}).sort("_id", 1), 1
        ):
            add(f"runs/{count}.bson", [bson.encode(run)])
            new = [each for each in file_ids(run) if f"files/{each}" not in checksums]
            for header in store.db.fs.files.find({"_id": {"$in": new}}):
                add(f"headers/{header['_id']}.bson", [bson.encode(header)])
                add(f"files/{header['_id']}", files.pieces(store, header["_id"]))
            collection = store.db.metric_chunks if is_packed(run) else store.db.metrics
            batches = collection.find_raw_batches({"run_id": run["_id"]})
            add(f"metrics/{count}.bson", cast(Iterable[bytes], batches))
        names = store.db.runs.distinct("meta.sweep", {"_id": {"$in": list(run_ids)}})
        for number, documents in enumerate(archived_sweeps.documents(store, map(str, names)), 1):
            add(f"sweeps/{number}.bson", map(bson.encode, documents))
        archive.writestr(
            _MANIFEST, json.dumps({"format": FORMAT, "runs": count, "sha256": checksums})
        )


class Archive:
    """An archive whose names, sizes and checksums are all in order. Nothing is ever extracted."""

    def __init__(self, path: Path) -> None:
        self._headers: dict[FileId, Document] = {}
        try:
            self._zip = zipfile.ZipFile(path)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        except DAMAGE:
            raise InputError(f"{path} is not an archive of runs, or has been cut short.") from None
        try:
            self.runs, self.checksums = self._checked(path.stat().st_size)
        except (*DAMAGE, ValueError, KeyError, TypeError, AttributeError) as error:
            self._zip.close()
            raise InputError(f"{path} is refused: {error}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._zip.close()

    def open(self, name: str) -> IO[bytes]:
        return self._zip.open(name)

    def documents(self, name: str) -> Iterator[Document]:
        with self.open(name) as file:
            yield from bson.decode_file_iter(file, _OPTIONS)

    def header(self, file_id: FileId) -> Document:
        """Most files are sources, which many runs share."""
        if file_id not in self._headers:
            (self._headers[file_id],) = self.documents(f"headers/{file_id}.bson")
        return self._headers[file_id]

    def _checked(self, size: int) -> tuple[int, dict[str, str]]:
        names = self._zip.namelist()
        for name in names:
            if name != _MANIFEST and not _MEMBER.fullmatch(name):
                raise ValueError(f"it holds the path {name[:200]!r}, which no archive of runs has.")
        if _MANIFEST not in names:
            raise ValueError(f"it has no {_MANIFEST}, so it is not an archive of runs.")
        if sum(each.file_size for each in self._zip.infolist()) > MAX_EXPANSION * size + 2**28:
            raise ValueError(f"it would unpack to more than {MAX_EXPANSION} times its size.")
        manifest = json.loads(self._zip.read(_MANIFEST))
        if manifest["format"] > FORMAT:
            raise ValueError("it is from a newer Rollbook. Upgrade to import it.")
        if sorted(names) != sorted([*manifest["sha256"], _MANIFEST]):
            raise ValueError("its members are not those that its manifest lists.")
        for name, expected in manifest["sha256"].items():
            with self.open(name) as member:
                if hashlib.file_digest(member, "sha256").hexdigest() != expected:  # type: ignore[call-overload]
                    raise ValueError(f"the checksum of {name} is wrong.")
        return int(manifest["runs"]), manifest["sha256"]
