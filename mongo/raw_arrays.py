"""Numbers from BSON arrays straight into NumPy, several times faster than through Python lists.

A BSON array is a length, then for each item a type byte, its index as text, a zero byte and its
value. If all items have one type, every value's place follows from the array's length alone.
"""

import functools
import struct
from collections.abc import Iterator
from typing import Any

import bson
import numpy as np
from numpy.typing import NDArray

from mongo.store import Document

_NUMBERS: dict[int, np.dtype[Any]] = {1: np.dtype("<f8"), 16: np.dtype("<i4"), 18: np.dtype("<i8")}
_STRING, _ARRAY = 2, 4
_length = struct.Struct("<i").unpack_from


def documents(batch: bytes) -> Iterator[Document]:
    """Decode a cursor's raw batch. An array of one type of number comes as a NumPy array."""
    start = 0
    while start < len(batch):
        end = start + _length(batch, start)[0]
        yield _flat_document(batch, start, end) or bson.decode(batch[start:end])
        start = end


def _flat_document(data: bytes, start: int, end: int) -> Document | None:
    """None unless every field is a number, text or an array."""
    document: Document = {}
    at = start + 4
    while at < end - 1:
        kind, value_at = data[at], data.index(0, at + 1) + 1
        name = data[at + 1 : value_at - 1].decode()
        if kind in _NUMBERS:
            document[name] = np.frombuffer(data, _NUMBERS[kind], 1, value_at).item()
            at = value_at + _NUMBERS[kind].itemsize
        elif kind == _STRING:
            at = value_at + 4 + _length(data, value_at)[0]
            document[name] = data[value_at + 4 : at - 1].decode()
        elif kind == _ARRAY:
            at = value_at + _length(data, value_at)[0]
            document[name] = _array(data, value_at, at)
        else:
            return None
    return document


def _array(data: bytes, start: int, end: int) -> NDArray[Any] | list[Any]:
    kind = data[start + 4]
    if kind in _NUMBERS and (runs := _runs(end - start - 5, _NUMBERS[kind].itemsize)):
        parts = []
        for offset, count, stride in runs:
            first = start + 4 + offset
            if data[first : first + count * stride : stride].count(kind) != count:
                break
            value_at = first + stride - _NUMBERS[kind].itemsize
            parts.append(np.ndarray(count, _NUMBERS[kind], data, value_at, (stride,)))
        else:
            return np.concatenate(parts)
    return list(bson.decode(data[start:end]).values())


@functools.lru_cache(maxsize=1024)
def _runs(size: int, value_size: int) -> tuple[tuple[int, int, int], ...]:
    """Offset, count and stride of the items with indices of one digit, of two, and so on."""
    runs, offset, digits = [], 0, 1
    while offset < size:
        stride = 2 + digits + value_size
        count = min(10 if digits == 1 else 9 * 10 ** (digits - 1), -(-(size - offset) // stride))
        runs.append((offset, count, stride))
        offset, digits = offset + count * stride, digits + 1
    return tuple(runs) if offset == size else ()
