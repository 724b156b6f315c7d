"""The `setup` task."""

import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from provision.facts import common
from provision.model.fact_names import MOMENTARY_FACTS
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.state import NotYet, State
from provision.transport.calls import Call


@dataclass(frozen=True, kw_only=True)
class Setup(Resource):
    """Reads the host's facts again, except the time, the load and the free memory. It is also called `gather_facts`."""

    is_in_ansible = True
    only_reads = True
    ansible_names = ("gather_facts",)
    filter: tuple[str, ...] = arg(
        "names", "Patterns for the facts to read, such as `ansible_local`. By default, all", ()
    )
    gather_subset: tuple[str, ...] = arg(
        "names", "The kinds of facts to read. The quick ones are always read, so it can only leave `mounts` out", ()
    )
    gather_timeout: int = arg("number", "Seconds to wait for a mount or for DNS", common.GATHER_SECONDS)
    fact_path: str = arg("path", "The folder of the files for `ansible_local`", common.LOCAL_FACTS_FOLDER)
    parallel: bool = arg("bool", "Has no effect, since one call reads them all", False)

    def _is_wanted(self, name: str) -> bool:
        if name in MOMENTARY_FACTS or (name == "mounts" and self._leaves_hardware_out):
            return False
        spellings = (name.removeprefix("ansible_"), common.variable_name(name))
        return any(fnmatchcase(spelling, pattern) for spelling in spellings for pattern in self.filter or ["*"])

    @property
    def _leaves_hardware_out(self) -> bool:
        subsets = set(self.gather_subset)
        if subsets & {"!hardware", "!mounts"}:
            return True
        return "!all" in subsets and not subsets & {"hardware", "mounts"}

    @property
    def _slow_reads(self) -> dict[str, Call[Any]]:
        calls = common.slow_calls(self.account, self.fact_path, self.gather_timeout)
        return {name: call for name, call in calls.items() if self._is_wanted(name)}

    def reads(self) -> list[Call[Any]]:
        return [common.quick_call(self.account), *self._slow_reads.values()]

    def _readable(self, state: State) -> Iterable[tuple[str, Any]]:
        quick = state.value(common.quick_call(self.account))
        facts = common.common_facts(quick, self.account, self._slow_reads, state.value)
        for name in filter(self._is_wanted, facts):
            try:
                yield name, facts[name]
            except NotYet:  # slow DNS fails only the task that uses the host's full name
                continue

    def returned(self, state: State) -> Mapping[str, Any]:
        return {"ansible_facts": {common.variable_name(name): value for name, value in self._readable(state)}}

    def answer_holds(self, state: State) -> bool:
        """Facts come from the files at the top of /etc, such as /etc/hosts, and from the folder of local ones."""
        return not any(posixpath.dirname(path) in ("/etc", self.fact_path.rstrip("/")) for path in state.files)


TASK = Setup
