"""Named arrays as rows of the store, and from there into files that a server's workers map."""

import fcntl
import struct
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ValidationError

from abo_core.compute.arrays import frozen
from abo_core.compute.jit import Array
from abo_core.files import remove
from abo_core.stores import StoreError

PIECE_BYTES = 4 << 20  # Bigtable advises at most 10 MB for a cell
CONTENTS = "contents"  # the id of the row that describes a bundle
_HEADER = struct.Struct("<II")  # a piece's length and checksum, before compression
_ROWS_CHECKED_AT_ONCE = 1 << 18

Arrays = Iterable[tuple[str, Array]]  # a long array comes in several stretches, in order


class DamageError(StoreError):
    """What the store holds is not what was written."""


class Contents(BaseModel):
    pieces: dict[str, int]
    details: dict[str, Any] = {}


def bundle_rows(arrays: Arrays, details: Mapping[str, Any]) -> Iterator[tuple[str, bytes]]:
    """Yield the ids and values of a bundle's rows, `CONTENTS` last."""
    pieces = Counter[str]()
    for name, values in arrays:
        content = _as_bytes(values)
        for start in range(0, len(content), PIECE_BYTES):
            piece = content[start : start + PIECE_BYTES].data
            header = _HEADER.pack(len(piece), zlib.crc32(piece))
            yield f"{name}#{pieces[name]}", header + pa.compress(piece, "zstd", asbytes=True)
            pieces[name] += 1
    yield CONTENTS, Contents(pieces=pieces, details=dict(details)).model_dump_json().encode()


def stored_bundle(read: Callable[[str], bytes | None]) -> tuple[dict[str, Any], Arrays]:
    """Return a bundle's details, and its arrays, which are read only when they are iterated."""
    try:
        contents = Contents.model_validate_json(read(CONTENTS) or b"")
    except ValidationError:
        raise DamageError("it has no list of its arrays") from None
    pieces = ((name, number) for name, count in contents.pieces.items() for number in range(count))
    return contents.details, (
        (name, _unpacked(read(f"{name}#{number}"), name)) for name, number in pieces
    )


def mapped_arrays(arrays: Arrays, folder: Path, dtypes: Mapping[str, Any]) -> dict[str, Array]:
    """Map the folder's arrays, which the first process to ask writes there from `arrays`."""
    with made_once(folder) as draft:
        if draft:
            with ExitStack() as stack:
                files = {name: stack.enter_context((draft / name).open("wb")) for name in dtypes}
                for name, values in arrays:
                    require(name in files, "arrays")
                    files[name].write(_as_bytes(values).data)
    return {name: _mapped(folder / name, dtype) for name, dtype in dtypes.items()}


@contextmanager
def made_once(folder: Path) -> Iterator[Path | None]:
    """Give an empty folder that will become this one, or None if another process has made it."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if folder.exists():
            yield None
            return
        remove(draft := folder.with_suffix(".draft"))
        draft.mkdir()
        yield draft
        draft.rename(folder)


def require(is_sound: bool, part: str) -> None:
    if not is_sound:
        raise DamageError(f"its {part} are not valid")


def stretches(values: Array) -> Iterator[Array]:
    """Yield a mapped array bit by bit, so that checking it takes little memory."""
    return (
        values[at : at + _ROWS_CHECKED_AT_ONCE]
        for at in range(0, len(values), _ROWS_CHECKED_AT_ONCE)
    )


def are_within(values: Array, low: int, stop: int) -> bool:
    return not len(values) or bool(low <= values.min() and values.max() < stop)


def are_offsets(offsets: Array, end: int) -> bool:
    pairs = zip(stretches(offsets[:-1]), stretches(offsets[1:]), strict=True)
    is_rising = all((earlier <= later).all() for earlier, later in pairs)
    return len(offsets) > 0 and is_rising and are_within(offsets, 0, end + 1)


def _as_bytes(values: Array) -> Array:
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8)


def _unpacked(row: bytes | None, name: str) -> Array:
    try:
        length, checksum = _HEADER.unpack_from(row or b"")
        piece = pa.decompress((row or b"")[_HEADER.size :], min(length, PIECE_BYTES), "zstd")
    except (struct.error, OSError, pa.ArrowException):
        raise DamageError(f"a piece of its {name} is missing or cut short") from None
    require(zlib.crc32(piece) == checksum, name)
    return np.frombuffer(piece, np.uint8)


def _mapped(file: Path, dtype: Any) -> Array:
    content = np.memmap(file, np.uint8, "r") if file.stat().st_size else np.empty(0, np.uint8)
    require(len(content) % np.dtype(dtype).itemsize == 0, file.name)
    return frozen(np.asarray(content).view(dtype))
