"""Files in GridFS.

The two collections are written directly, in bulk and with upserts. PyMongo's GridFS takes several
round trips a file, and deletes the other writer's chunks when two store the same id at once.
"""

import hashlib
import io
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

from bson import ObjectId
from pymongo import ReplaceOne

from experiment.errors import ServiceError
from mongo.store import Document, Store, operation

type FileId = ObjectId
_CHUNK_BYTES = 255 * 1024
_CHUNKS_PER_WRITE = 32
_FILES_PER_READ = 5_000


class File(NamedTuple):
    name: str
    data: bytes
    content_type: str | None = None
    metadata: Document | None = None


class Upload(NamedTuple):
    """A file to store, which may be too large for memory."""

    header: Document
    content: IO[bytes]
    tags: Document
    """Put on every chunk too, so that the remains of a broken upload can be found."""

    @classmethod
    def of(cls, file: File, tags: Document | None = None) -> Upload:
        optional = {"contentType": file.content_type, "metadata": file.metadata}
        header = {name: value for name, value in optional.items() if value is not None}
        return cls({"filename": file.name, **header}, io.BytesIO(file.data), tags or {})


def derived_id(data: bytes) -> ObjectId:
    """An id that is the same whenever `data` is, so that storing twice stores once."""
    return ObjectId(hashlib.sha256(data).digest()[:12])


def artifact_path(run_id: int, name: str) -> str:
    """An artifact's name in GridFS, as Sacred forms it."""
    return f"artifact://runs/{run_id}/{name}"


def as_artifact(file: File, tags: Document) -> tuple[FileId, Upload]:
    """The copy of the run that `tags` names. Omniboard deletes artifacts with their run."""
    path = artifact_path(tags["run_id"], file.name)
    return derived_id(path.encode() + file.data), Upload.of(file._replace(name=path), tags)


def put_shared(store: Store, files: Iterable[File]) -> None:
    """Store files under the id of their content, once for all runs."""
    put(store, {derived_id(file.data): Upload.of(file) for file in files})


@operation
def put(
    store: Store, uploads: Mapping[FileId, Upload], on_progress: Callable[[], None] = lambda: None
) -> None:
    """Store the files that are not there yet. A file is visible only once it is whole."""
    if not uploads:
        return
    missing = {file_id: uploads[file_id] for file_id in absent(store, uploads)}
    chunks = (write for item in missing.items() for write in _chunk_writes(*item))
    while writes := list(islice(chunks, _CHUNKS_PER_WRITE)):
        store.db.fs.chunks.bulk_write(writes)
        on_progress()
    if missing:
        store.db.fs.files.bulk_write([_header_write(*item) for item in missing.items()])


def absent(store: Store, file_ids: Collection[FileId]) -> list[FileId]:
    """Only for use inside an `operation`."""
    present = set(store.db.fs.files.distinct("_id", {"_id": {"$in": list(file_ids)}}))
    return [each for each in file_ids if each not in present]


def _chunk_writes(file_id: FileId, upload: Upload) -> Iterator[ReplaceOne[Document]]:
    upload.content.seek(0)
    for n, data in enumerate(iter(lambda: upload.content.read(_CHUNK_BYTES), b"")):
        key = {"files_id": file_id, "n": n}
        yield ReplaceOne(key, key | upload.tags | {"data": data}, upsert=True)


def _header_write(file_id: FileId, upload: Upload) -> ReplaceOne[Document]:
    sizes = {"length": upload.content.tell(), "chunkSize": _CHUNK_BYTES}
    header = upload.header | upload.tags | sizes | {"uploadDate": datetime.now(UTC)}
    return ReplaceOne({"_id": file_id}, header, upsert=True)


@operation
def get(store: Store, file_ids: Iterable[FileId]) -> dict[FileId, File]:
    """The files with these ids, in two queries. One that was deleted is left out."""
    wanted = {"$in": list(file_ids)}
    pieces: dict[FileId, dict[int, bytes]] = defaultdict(dict)
    for chunk in store.db.fs.chunks.find({"files_id": wanted}):
        pieces[chunk["files_id"]][chunk["n"]] = chunk["data"]
    files = {}
    for header in store.db.fs.files.find({"_id": wanted}):
        name = header.get("filename") or ""
        data = b"".join(piece for _, piece in sorted(pieces.pop(header["_id"], {}).items()))
        if len(data) != header["length"]:
            raise ServiceError(f"The stored file {name} is damaged: a part is missing.")
        files[header["_id"]] = File(name, data, header.get("contentType"), header.get("metadata"))
    return files


def content(store: Store, file_id: FileId | None) -> bytes | None:
    """One file's bytes, if there is such a file."""
    return next((file.data for file in get(store, filter(None, [file_id])).values()), None)


def pieces(store: Store, file_id: FileId) -> Iterator[bytes]:
    """A file's content, a piece at a time. Only for use inside an `operation`."""
    chunks = store.db.fs.chunks.find({"files_id": file_id}, batch_size=_CHUNKS_PER_WRITE)
    return (chunk["data"] for chunk in chunks.sort("n", 1))


@operation
def download(store: Store, file_id: FileId, path: Path) -> str:
    """Write whatever is stored of a file to `path`, and return the SHA-256 of that."""
    digest = hashlib.sha256()
    with path.open("wb") as file:
        for piece in pieces(store, file_id):
            file.write(piece)
            digest.update(piece)
    return digest.hexdigest()


@operation
def fingerprints(store: Store, file_ids: Iterable[FileId]) -> dict[FileId, FileId]:
    """An id for each file's content. Stock Sacred stores the same source anew for every run."""
    wanted = list(set(file_ids))
    found: dict[FileId, FileId] = {}
    for start in range(0, len(wanted), _FILES_PER_READ):
        read = get(store, wanted[start : start + _FILES_PER_READ])
        found |= {file_id: derived_id(file.data) for file_id, file in read.items()}
    return found


@operation
def delete(store: Store, file_ids: Collection[FileId]) -> None:
    store.db.fs.files.delete_many({"_id": {"$in": list(file_ids)}})
    store.db.fs.chunks.delete_many({"files_id": {"$in": list(file_ids)}})
