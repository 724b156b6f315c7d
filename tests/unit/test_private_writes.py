"""A file that is not for everyone stays so while it is replaced."""

import base64
import os
import struct

import pytest

from provision.remote import files
from provision.remote.wire import Failure

SECRET = "hunter2"
CONTENT = base64.b64encode(SECRET.encode()).decode()
ACL_ATTRIBUTE = "system.posix_acl_access"


def acl_that_lets_in(uid):
    """Return the ACL of a file that everyone can read, and that its owner and this account can write to."""
    version = 2
    no_id = 0xFFFFFFFF
    entries = [
        (0x01, 6, no_id),  # the owner
        (0x02, 6, uid),  # a named account
        (0x04, 4, no_id),  # the group
        (0x10, 6, no_id),  # the mask
        (0x20, 4, no_id),  # others
    ]
    return struct.pack("<I", version) + b"".join(struct.pack("<HHI", *entry) for entry in entries)


def test_a_private_file_is_never_readable_while_it_is_written(tmp_path, monkeypatch):
    modes_set = []
    real_chmod = os.chmod

    def recording_chmod(path, mode):
        modes_set.append(mode)
        real_chmod(path, mode)

    monkeypatch.setattr(os, "chmod", recording_chmod)
    (tmp_path / "old").write_text("public")

    files.write(str(tmp_path / "old"), CONTENT, attributes={"mode": 0o600})
    files.write(str(tmp_path / "new"), CONTENT, attributes={"mode": 0o600})

    assert modes_set == [0o600, 0o600]


def test_an_acl_is_kept(tmp_path):
    acl = acl_that_lets_in(54321)
    path = tmp_path / "file"
    path.write_text("old")
    os.setxattr(path, ACL_ATTRIBUTE, acl)

    files.write(str(path), CONTENT)

    assert os.getxattr(path, ACL_ATTRIBUTE) == acl


@pytest.mark.parametrize(("mode", "is_shown"), [(0o640, False), (0o644, True)])
def test_a_failed_validation_quotes_only_a_public_file(tmp_path, mode, is_shown):
    print_and_fail = ["sh", "-c", "cat %s; false"]

    with pytest.raises(Failure) as failure:
        files.write(str(tmp_path / "file"), CONTENT, validate=print_and_fail, attributes={"mode": mode})

    assert (SECRET in str(failure.value)) == is_shown
    assert not list(tmp_path.iterdir())
