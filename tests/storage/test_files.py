"""File objects, and the access rights of a file that is replaced."""

import errno
import gzip
import io
import os

import numpy as np
import pytest

import gpuforest
from tests.backends import CPU
from tests.storage.files import assert_same

X = np.random.default_rng(0).random((50, 2))


@pytest.fixture(scope="module")
def model():
    return CPU.regressor(2).fit(X, X[:, 0])


class Pipe(io.RawIOBase):
    """It cannot seek, and moves a few bytes at a time."""

    def __init__(self):
        self.held = bytearray()

    def write(self, data):
        self.held += data[:50]
        return len(data[:50])

    def readinto(self, buffer):
        taken, self.held = self.held[:50], self.held[50:]
        buffer[: len(taken)] = taken
        return len(taken)


def test_a_file_object_is_used_from_its_position(model, tmp_path):
    file = io.BytesIO()
    file.write(b"header")
    gpuforest.save(model, file)
    gpuforest.save(model, tmp_path / "model")
    assert file.getvalue() == b"header" + (tmp_path / "model").read_bytes()
    file.seek(6)
    assert_same(gpuforest.load(file), model)
    assert not file.closed


def test_streams(model, tmp_path):
    gpuforest.save(model, pipe := Pipe())
    assert_same(gpuforest.load(pipe), model)
    with gzip.open(tmp_path / "model.gz", "wb") as file:
        gpuforest.save(model, file)
    with gzip.open(tmp_path / "model.gz") as file:
        assert_same(gpuforest.load(file), model)


def test_wrong_file_objects(model):
    for file in (io.StringIO(), None):
        with pytest.raises(TypeError, match="a path or a file in binary mode"):
            gpuforest.save(model, file)
        with pytest.raises(TypeError, match="a path or a file in binary mode"):
            gpuforest.load(file)
    gpuforest.save(model, file := io.BytesIO())
    with pytest.raises(ValueError, match=r"The file is truncated.* only 0 bytes"):
        gpuforest.load(file)
    with pytest.raises(ValueError, match="The file is truncated"):
        gpuforest.load(io.BytesIO(file.getvalue()[:-1]))


@pytest.mark.skipif(
    os.name != "posix" or os.geteuid() != 0, reason="Only root can give files away."
)
def test_saving_over_a_file_keeps_its_owner(model, tmp_path):
    (path := tmp_path / "model").touch()
    os.chown(path, 1234, 5678)
    path.chmod(0o660)
    gpuforest.save(model, path)
    found = path.stat()
    assert (found.st_uid, found.st_gid, found.st_mode & 0o777) == (1234, 5678, 0o660)


@pytest.mark.skipif(os.name != "posix", reason="It needs modes.")
@pytest.mark.parametrize("code", [errno.EPERM, errno.ENOTSUP])
def test_saving_where_access_rights_cannot_be_set(model, tmp_path, monkeypatch, code):
    def refuse(*_, **__):
        raise OSError(code, os.strerror(code))

    (path := tmp_path / "model").touch(0o600)
    monkeypatch.setattr(os, "chmod", refuse)
    monkeypatch.setattr(os, "chown", refuse)
    gpuforest.save(model, path)
    assert path.stat().st_mode & 0o777 == 0o600
    assert_same(gpuforest.load(path), model)
