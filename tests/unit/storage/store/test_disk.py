import errno
import os
import stat

import pytest

from windowshop.storage.store.disk import read_json, write_json


def refuse_sync(monkeypatch, is_kind, number):
    def fsync(descriptor):
        if is_kind(os.fstat(descriptor).st_mode):
            raise OSError(number, os.strerror(number))

    monkeypatch.setattr(os, "fsync", fsync)


@pytest.mark.parametrize("number", [errno.EINVAL, errno.ENOTSUP, errno.EACCES])
def test_a_disk_that_cannot_sync_a_folder_is_written_to(tmp_path, monkeypatch, number):
    refuse_sync(monkeypatch, stat.S_ISDIR, number)
    write_json({"a": 1}, tmp_path / "file.json")
    assert read_json(tmp_path / "file.json") == {"a": 1}


@pytest.mark.parametrize(("is_kind", "number"), [(stat.S_ISDIR, errno.EIO), (stat.S_ISREG, errno.EINVAL)])
def test_any_other_failure_to_sync_is_raised(tmp_path, monkeypatch, is_kind, number):
    refuse_sync(monkeypatch, is_kind, number)
    with pytest.raises(OSError, match=os.strerror(number)):
        write_json({"a": 1}, tmp_path / "file.json")
