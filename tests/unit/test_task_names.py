"""The names by which roles reach our tasks."""

import subprocess
import sys

import pytest

from provision.resources.registry import is_task, own_name, task_class, task_names


@pytest.mark.parametrize(
    ("written", "short"),
    [
        ("copy", "copy"),
        ("ansible.builtin.copy", "copy"),
        ("ansible.legacy.copy", "copy"),
        ("ansible.posix.mount", "mount"),
        ("ansible.builtin.mount", "mount"),
    ],
)
def test_each_spelling_means_the_same_task(written, short):
    assert is_task(written)
    assert own_name(written) == short
    assert task_class(written) is task_class(short)


@pytest.mark.parametrize("name", ["yum", "ansible.builtin.conda_env", "some.collection.copy", "ansible.posix.user"])
def test_other_modules_are_not_taken_for_ours(name):
    assert not is_task(name)


def test_every_declared_name_is_found():
    for short_name in task_names():
        for name in task_class(short_name).ansible_names:
            assert own_name(name) == short_name


def test_looking_a_name_up_imports_no_other_task():
    script = (
        "import sys; from provision.resources.registry import is_task;"
        "is_task('ansible.posix.mount'); is_task('community.general.ufw');"
        "print(*[name for name in sys.modules if name.endswith('_task')])"
    )
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert imported.split() == ["provision.resources.system.mount_task"]
