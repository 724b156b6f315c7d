"""The `package` task."""

from dataclasses import dataclass

from provision.resources.apt.apt_task import Apt
from provision.resources.arguments import arg


@dataclass(frozen=True, kw_only=True)
class Package(Apt):
    """Does what `apt` does."""

    use: str = arg("name", "The package manager", "auto", choices=("auto", "apt", "ansible.builtin.apt"))


TASK = Package
