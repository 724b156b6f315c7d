"""The `cudnn_archive` task."""

import io
import tarfile

import pytest

TOOLKIT = "/usr/local/cuda-12.8"
LIBRARY = f"{TOOLKIT}/lib64/libcudnn.so"


@pytest.fixture(autouse=True)
def toolkit(lab):
    lab.box.make_folder(f"{TOOLKIT}/lib64")


def header(version):
    parts = zip(("MAJOR", "MINOR", "PATCHLEVEL"), version.split("."), strict=True)
    return "".join(f"#define CUDNN_{name} {number}\n" for name, number in parts)


def archive(version, folder):
    """Return an archive whose files only their owner may read."""
    files = {
        "cudnn/include/cudnn_version.h": header(version),
        f"cudnn/{folder}/libcudnn.so.{version}": "library",
        "cudnn/LICENSE": "terms",
    }
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            member.mode = 0o600
            tar.addfile(member, io.BytesIO(text.encode()))
        link = tarfile.TarInfo(f"cudnn/{folder}/libcudnn.so.{version.split('.')[0]}")
        link.type = tarfile.SYMTYPE
        link.linkname = f"libcudnn.so.{version}"
        tar.addfile(link)
    return buffer.getvalue()


def want(lab, version, archived=None, folder="lib"):
    # The controller remembers a file's digest by its path, so each version has a file of its own.
    name = f"cudnn-{archived or version}.tar"
    lab.write(f"roles/mine/files/{name}", archive(archived or version, folder))
    lab.role([{"cudnn_archive": {"toolkit": TOOLKIT, "version": version, "src": name}}])


def copy_in_by_hand(host, version):
    """As `cp` without -P does it, which makes a copy of each link."""
    host.write(f"{TOOLKIT}/include/cudnn_version.h", header(version))
    host.write(f"{LIBRARY}.{version}", "library", mode=0o600)
    host.write(f"{LIBRARY}.{version.split('.')[0]}", "library")


def files_in_toolkit(host):
    return sorted(path.name for path in host.disk.path(TOOLKIT).rglob("*") if not path.is_dir())


@pytest.mark.parametrize("folder", ["lib", "lib64"])
def test_either_layout_is_installed_readable_by_all(lab, folder):
    want(lab, "9.1.0", folder=folder)
    assert lab.converge().summaries() == [f"cuDNN 9.1.0 in {TOOLKIT}"]
    assert files_in_toolkit(lab.box) == ["cudnn_version.h", "libcudnn.so.9", "libcudnn.so.9.1.0"]
    assert lab.box.mode(f"{LIBRARY}.9.1.0") == 0o644


def test_another_major_version_needs_consent_and_leaves_nothing_of_the_old(lab, snapshot):
    copy_in_by_hand(lab.box, "8.9.7")
    want(lab, "9.1.0")
    assert lab.plan() == snapshot
    lab.apply(expect=3)
    lab.converge("--yes")
    assert files_in_toolkit(lab.box) == ["cudnn_version.h", "libcudnn.so.9", "libcudnn.so.9.1.0"]


def test_an_archive_of_another_version_changes_nothing(lab, snapshot):
    copy_in_by_hand(lab.box, "8.6.0")
    before = files_in_toolkit(lab.box)
    want(lab, "8.8.1", archived="8.9.7")
    assert lab.apply(expect=1).host()["error"] == snapshot
    assert files_in_toolkit(lab.box) == before


def test_damage_to_the_right_version_has_it_installed_again(lab):
    want(lab, "9.1.0")
    lab.apply()
    lab.box.disk.path(f"{LIBRARY}.9.1.0").unlink()
    assert lab.apply().summaries() == [f"cuDNN 9.1.0 again (a library is missing) in {TOOLKIT}"]
    lab.box.write(f"{LIBRARY}.8", "old")
    assert lab.converge().summaries() == [f"cuDNN 9.1.0 again (another version's files are there) in {TOOLKIT}"]


def test_links_and_permissions_are_repaired_without_the_archive(lab):
    copy_in_by_hand(lab.box, "8.9.7")
    lab.role([{"cudnn_archive": {"toolkit": TOOLKIT, "version": "8.9.7"}}])
    lab.converge()
    assert lab.box.disk.path(f"{LIBRARY}.8").is_symlink() and lab.box.mode(f"{LIBRARY}.8.9.7") == 0o644
    lab.box.write(f"{LIBRARY}.8.9.7", "library", mode=0o600)
    assert lab.converge().summaries() == [f"make cuDNN in {TOOLKIT} readable by all"]


def test_absent_removes_the_files_and_what_an_interrupted_run_left(lab):
    copy_in_by_hand(lab.box, "8.9.7")
    lab.role([{"cudnn_archive": {"toolkit": TOOLKIT, "state": "absent"}}])
    assert lab.converge().summaries() == [f"cuDNN 8.9.7 in {TOOLKIT}"]
    lab.box.write(f"{TOOLKIT}/.provision-cudnn/lib64/libcudnn.so.8", "half")
    assert lab.converge().summaries() == [f"{TOOLKIT}/.provision-cudnn, which an interrupted run left"]
    assert files_in_toolkit(lab.box) == []
