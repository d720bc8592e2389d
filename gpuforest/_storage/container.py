"""The file itself: safetensors, with a seal that gives its version, size and checksum."""

import os
import re
import secrets
import shutil
import zlib
from pathlib import Path

from gpuforest._arrays import Array

FILE_VERSION = 2

# Fixed widths let the seal be filled in once the rest of the file is known. Every version of
# the format keeps this seal, so that any release can tell a newer file from a damaged one.
_SEAL = "version=%04d size=%016d crc32=%08x"
_SEAL_PATTERN = re.compile(rb'"gpuforest":"(version=(\d{4}) size=(\d{16}) crc32=([0-9a-f]{8}))"')
_OPENING = b'{"__metadata__":{"gpuforest":"'
_LENGTH_BYTES = 8
_HEAD_BYTES = 128


def sealed(tensors: dict[str, Array]) -> bytearray:
    """The bytes of a file."""
    import safetensors.numpy

    content = bytearray(safetensors.numpy.save(tensors, {"gpuforest": _SEAL % (0, 0, 0)}))
    reseal(content, FILE_VERSION)
    return content


def reseal(content: bytearray, version: int) -> None:
    seal = _SEAL_PATTERN.search(bytes(content[:_HEAD_BYTES]))
    assert seal is not None
    span = slice(*seal.span(1))
    content[span] = (_SEAL % (version, len(content), 0)).encode()
    content[span] = (_SEAL % (version, len(content), _checksum(content, seal))).encode()


def _checksum(content: bytes | bytearray, seal: re.Match[bytes]) -> int:
    """Of every byte but the checksum's own digits."""
    view = memoryview(content)
    return zlib.crc32(view[seal.end(4) :], zlib.crc32(view[: seal.start(4)]))


def write(content: bytearray, path: Path) -> None:
    """Readers of `path` see the old file or the new one, whenever this is interrupted."""
    path = Path(os.path.realpath(path))  # A link stays a link.
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is a folder or a device, which a model must not replace.")
    unfinished = path.with_name(f".gpuforest-{secrets.token_hex(8)}.tmp")
    try:
        with unfinished.open("xb") as file:
            if path.exists():
                shutil.copymode(path, unfinished)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        unfinished.unlink(missing_ok=True)


def read(path: Path) -> bytes:
    """The bytes of a file that is whole, unaltered and of a known version."""
    with path.open("rb", buffering=0) as file:
        head = file.read(_HEAD_BYTES)
        if (seal := _SEAL_PATTERN.search(head)) is None:
            raise ValueError(f"{path} {_without_seal(head)}")
        file.seek(0)
        content = file.readall()
    version, size = int(seal[2]), int(seal[3])
    if _checksum(content, seal) != int(seal[4], 16):
        if len(content) < size and not _is_whole_but_for_size(content, seal):
            raise ValueError(f"{path} is truncated: it has {len(content):,} of {size:,} bytes.")
        raise ValueError(f"{path} was altered or damaged: it does not match its checksum.")
    if version > FILE_VERSION:
        raise ValueError(
            f"{path} is from a newer gpuforest: it has format version {version}, and this "
            f"release reads up to version {FILE_VERSION}. Upgrade gpuforest."
        )
    return content


def _is_whole_but_for_size(content: bytes, seal: re.Match[bytes]) -> bool:
    mended = bytearray(content)
    reseal(mended, int(seal[2]))
    return mended[slice(*seal.span(4))] == seal[4]


def _without_seal(head: bytes) -> str:
    if head.startswith(b"\x80") and head[_LENGTH_BYTES : _LENGTH_BYTES + 1] != b"{":
        return (
            "is not a gpuforest model file, and looks like a pickle. Opening a pickle can run any "
            "code: if you trust it, use pickle.load or joblib.load."
        )
    if len(head) < _HEAD_BYTES and _OPENING.startswith(head[_LENGTH_BYTES:][: len(_OPENING)]):
        return f"is truncated, or not a gpuforest model file: it has only {len(head)} bytes."
    return "is not a gpuforest model file, or its first bytes were altered."


def tensors_of(content: bytes) -> dict[str, Array]:
    import safetensors.numpy

    return safetensors.numpy.load(content)
