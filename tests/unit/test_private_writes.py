"""A file that is not for everyone stays so while it is replaced."""

import base64
import os
import struct

import pytest

from provision.remote import files
from provision.remote.wire import Failure

CONTENT = base64.b64encode(b"hunter2").decode()
ACL = "system.posix_acl_access"


def test_a_private_file_is_never_readable_while_it_is_written(tmp_path, monkeypatch):
    modes, chmod = [], os.chmod
    monkeypatch.setattr(os, "chmod", lambda path, mode: modes.append(mode) or chmod(path, mode))
    (tmp_path / "old").write_text("public")
    for name in ("old", "new"):
        files.write(str(tmp_path / name), CONTENT, attributes={"mode": 0o600})
    assert modes == [0o600, 0o600]


def test_an_acl_is_kept(tmp_path):
    nobody = 0xFFFFFFFF
    entries = [(0x01, 6, nobody), (0x02, 6, 54321), (0x04, 4, nobody), (0x10, 6, nobody), (0x20, 4, nobody)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    (path := tmp_path / "file").write_text("old")
    os.setxattr(path, ACL, acl)
    files.write(str(path), CONTENT)
    assert os.getxattr(path, ACL) == acl


@pytest.mark.parametrize(("mode", "is_shown"), [(0o640, False), (0o644, True)])
def test_a_failed_validation_quotes_only_a_public_file(tmp_path, mode, is_shown):
    with pytest.raises(Failure) as failure:
        files.write(str(tmp_path / "file"), CONTENT, validate=["sh", "-c", "cat %s; false"], attributes={"mode": mode})
    assert ("hunter2" in str(failure.value)) == is_shown
    assert not list(tmp_path.iterdir())
