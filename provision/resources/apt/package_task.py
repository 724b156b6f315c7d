"""The `package` task."""

from collections.abc import Iterable
from dataclasses import dataclass

from provision.resources.apt.apt_task import Apt
from provision.resources.arguments import arg
from provision.resources.base import Resource

# Roles for several distributions write these, with `omit` or a condition for Ubuntu.
_FOR_DNF = "Only for dnf, so it must be empty on a host that runs the task"


@dataclass(frozen=True, kw_only=True)
class Package(Apt):
    """Does what `apt` does."""

    use: str = arg("name", "The package manager", "auto", choices=("auto", "apt", "ansible.builtin.apt"))
    enablerepo: tuple[str, ...] = arg("names", _FOR_DNF, ())
    disablerepo: tuple[str, ...] = arg("names", _FOR_DNF, ())
    exclude: tuple[str, ...] = arg("names", _FOR_DNF, ())
    disable_gpg_check: bool = arg("bool", _FOR_DNF, False)

    def expand(self) -> Iterable[Resource]:
        for name in ("enablerepo", "disablerepo", "exclude", "disable_gpg_check"):
            if getattr(self, name):
                hint = "give the task `when: ansible_os_family == 'RedHat'`, or take that argument out"
                raise self.origin.error(f"`{name}` is for dnf, and this host has apt", hint)
        return super().expand()


TASK = Package
