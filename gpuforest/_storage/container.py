"""The file itself: safetensors, with a header entry (the seal) for version, size and checksum."""

import contextlib
import functools
import io
import os
import re
import secrets
import stat
import sys
import zlib
from pathlib import Path
from typing import IO, Any, TypeAlias

from gpuforest._arrays import Array
from gpuforest._estimators.stored import FORMAT_VERSION
from gpuforest._storage.packing import require

File: TypeAlias = str | os.PathLike[str] | IO[bytes]

# Fixed widths let the seal be filled in once the rest of the file is known. Every version of
# the format keeps this seal, so that any release can tell a newer file from a damaged one.
_SEAL = "version=%04d size=%016d crc32=%08x"
_SEAL_PATTERN = re.compile(rb'"gpuforest":"(version=(\d{4}) size=(\d{16}) crc32=([0-9a-f]{8}))"')
_OPENING = b'{"__metadata__":{"gpuforest":"'
_LENGTH_BYTES = 8
_HEAD_BYTES = 128
_BYTES_AT_ONCE = 2**24


def sealed(tensors: dict[str, Array]) -> bytearray:
    """The bytes of a file."""
    import safetensors.numpy

    content = bytearray(safetensors.numpy.save(tensors, {"gpuforest": _SEAL % (0, 0, 0)}))
    reseal(content, FORMAT_VERSION)
    return content


def reseal(content: bytearray, version: int) -> None:
    seal = _SEAL_PATTERN.search(bytes(content[:_HEAD_BYTES]))
    assert seal is not None
    span = slice(*seal.span(1))
    content[span] = (_SEAL % (version, len(content), 0)).encode()
    content[span] = (_SEAL % (version, len(content), _checksum(content, seal))).encode()


def _checksum(content: bytes | bytearray, seal: re.Match[bytes]) -> int:
    """The CRC-32 of every byte but the checksum's own digits."""
    view = memoryview(content)
    return zlib.crc32(view[seal.end(4) :], zlib.crc32(view[: seal.start(4)]))


def write(content: bytearray, target: File) -> None:
    if isinstance(target, str | os.PathLike):
        _replace(content, Path(target))
        return
    rest = memoryview(content)
    _check_binary(target, "write")
    while rest:  # An unbuffered file may take only a part. Some objects report no count.
        n_written = target.write(bytes(rest[:_BYTES_AT_ONCE]))
        rest = rest[_BYTES_AT_ONCE if n_written is None else n_written :]


def _check_binary(file: Any, method: str) -> None:
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise TypeError(f"Expected a path or a file in binary mode, not {type(file).__name__}.")


def _replace(content: bytearray, path: Path) -> None:
    """Readers of `path` see the old file or the new one, whenever this is interrupted."""
    path = Path(os.path.realpath(path))  # A link stays a link.
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is a folder or a device, which a model must not replace.")
    unfinished = path.with_name(f".gpuforest-{secrets.token_hex(8)}.tmp")
    try:
        old = path.stat() if path.exists() else None
        # It is created with the old file's mode, in case the mode cannot be set later.
        opener = functools.partial(os.open, mode=old.st_mode & 0o777 if old else 0o666)
        with open(unfinished, "xb", opener=opener) as file:
            if old:
                _copy_access(old, unfinished)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        unfinished.unlink(missing_ok=True)


def _copy_access(old: os.stat_result, path: Path) -> None:
    """Copy the owner and mode if allowed: only root may chown, and some mounts have no modes."""
    if sys.platform != "win32":
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(path, owner, group)
    with contextlib.suppress(OSError):
        path.chmod(stat.S_IMODE(old.st_mode))


def name_of(source: File) -> str:
    """The file's name for error messages."""
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return str(name) if isinstance(name, str | os.PathLike) else "The file"


def read(source: File) -> bytes:
    """The bytes of a file that is whole, unaltered and of a known version."""
    if isinstance(source, str | os.PathLike):
        with open(source, "rb", buffering=0) as file:
            _seal_of(file.read(_HEAD_BYTES), name_of(source))  # Another kind of file may be huge.
            file.seek(0)
            return read(file)
    _check_binary(source, "read")
    content, path = source.read(), name_of(source)
    seal = _seal_of(content[:_HEAD_BYTES], path)
    version, size = int(seal[2]), int(seal[3])
    if _checksum(content, seal) != int(seal[4], 16):
        if len(content) < size and not _only_size_was_altered(content, seal):
            raise ValueError(f"{path} is truncated: it has {len(content):,} of {size:,} bytes.")
        raise ValueError(f"{path} was altered or damaged: it does not match its checksum.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} is from a newer gpuforest: it has format version {version}, and this "
            f"release reads up to version {FORMAT_VERSION}. Upgrade gpuforest."
        )
    return content


def _seal_of(head: bytes, path: str) -> re.Match[bytes]:
    if seal := _SEAL_PATTERN.search(head):
        return seal
    if head.startswith(b"\x80") and head[_LENGTH_BYTES : _LENGTH_BYTES + 1] != b"{":
        raise ValueError(
            f"{path} is not a gpuforest model file, and looks like a pickle. Opening a pickle can "
            "run any code: if you trust it, use pickle.load or joblib.load."
        )
    if len(head) < _HEAD_BYTES and _OPENING.startswith(head[_LENGTH_BYTES:][: len(_OPENING)]):
        raise ValueError(
            f"{path} is truncated, or not a gpuforest model file: it has only {len(head)} bytes."
        )
    raise ValueError(f"{path} is not a gpuforest model file, or its first bytes were altered.")


def _only_size_was_altered(content: bytes, seal: re.Match[bytes]) -> bool:
    repaired = bytearray(content)
    reseal(repaired, int(seal[2]))
    return repaired[slice(*seal.span(4))] == seal[4]


def tensors_of(content: bytes) -> dict[str, Array]:
    import safetensors.numpy

    tensors = safetensors.numpy.load(content)
    # An empty tensor of several axes could claim any length.
    require(all(tensor.ndim == 1 for tensor in tensors.values()), "a tensor is not flat")
    return tensors
