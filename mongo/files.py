"""Files in GridFS.

The two collections are written directly, in bulk and with upserts. PyMongo's GridFS takes several
round trips a file, and deletes the other writer's chunks when two store the same id at once.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import NamedTuple, TypeAlias

from bson import ObjectId
from pymongo import ReplaceOne

from experiment.errors import ServiceError
from mongo.store import Document, Store, operation

FileId: TypeAlias = ObjectId
_CHUNK_BYTES = 255 * 1024


class File(NamedTuple):
    name: str
    data: bytes
    content_type: str | None = None
    metadata: Document | None = None


def derived_id(data: bytes) -> ObjectId:
    """An id that is the same whenever `data` is, so that storing twice stores once."""
    return ObjectId(hashlib.sha256(data).digest()[:12])


@operation
def put(store: Store, files: Mapping[FileId, File]) -> None:
    """Store the files that are not there yet. A file is visible only once it is whole."""
    present = set(store.db.fs.files.distinct("_id", {"_id": {"$in": list(files)}}))
    chunks, headers = [], []
    for file_id in files.keys() - present:
        file = files[file_id]
        for n, start in enumerate(range(0, len(file.data), _CHUNK_BYTES)):
            key = {"files_id": file_id, "n": n}
            data = file.data[start : start + _CHUNK_BYTES]
            chunks.append(ReplaceOne(key, key | {"data": data}, upsert=True))
        headers.append(ReplaceOne({"_id": file_id}, _header(file), upsert=True))
    for collection, writes in ((store.db.fs.chunks, chunks), (store.db.fs.files, headers)):
        if writes:
            collection.bulk_write(writes)


def _header(file: File) -> Document:
    optional = {"contentType": file.content_type, "metadata": file.metadata}
    return {
        "filename": file.name,
        "length": len(file.data),
        "chunkSize": _CHUNK_BYTES,
        "uploadDate": datetime.now(UTC),
    } | {name: value for name, value in optional.items() if value is not None}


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
