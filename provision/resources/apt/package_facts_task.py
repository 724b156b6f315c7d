"""The `package_facts` task."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from provision import remote
from provision.resources.apt.specs import without_native_architecture
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.state import State
from provision.transport.calls import Call

_FIELDS = "${db:Status-Status}\t${binary:Package}\t${Version}\t${Architecture}\t${Section}\n"
_LISTING = Call(remote.commands.run, argv=["dpkg-query", "-W", "-f", _FIELDS])


@dataclass(frozen=True, kw_only=True)
class PackageFacts(Resource):
    """Makes the fact `packages`, which has each installed package's `name`, `version`, `arch` and `category`."""

    is_in_ansible = True
    only_reads = True
    manager: tuple[str, ...] = arg("names", "It must have `auto` or `apt`", ("auto",))
    strategy: str = arg("name", "Has no effect, since only apt is asked", "first", choices=("first", "all"))

    def expand(self) -> Iterable[Resource]:
        if not {"auto", "apt"}.intersection(name.lower() for name in self.manager):
            raise self.origin.error("only apt's packages can be listed", "write `manager: auto`")
        return [self]

    def reads(self) -> list[Call[Any]]:
        return [_LISTING]

    def returned(self, state: State) -> Mapping[str, Any]:
        packages = {}
        for line in state.value(_LISTING)["stdout"].splitlines():
            status, name, version, arch, section = line.split("\t")
            if status not in ("not-installed", "config-files"):
                name = without_native_architecture(name)
                packages[name] = [
                    {"name": name, "version": version, "arch": arch, "category": section, "source": "apt"}
                ]
        return {"ansible_facts": {"packages": packages}}

    def answer_holds(self, state: State) -> bool:
        return True


TASK = PackageFacts
