"""A task whose module provision lacks. ansible-core packs the module, and our agent runs it."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.model.change import Change, Outcome
from provision.model.errors import HostError, TaskFailed
from provision.model.values import parse_bool
from provision.resources.base import Resource
from provision.resources.foreign import ansible_core
from provision.resources.foreign.diffs import with_diff
from provision.resources.foreign.lookup import FoundModule, find_module
from provision.resources.foreign.payload import program_for, result_in
from provision.resources.state import NotYet, State
from provision.transport.calls import Call

# The arguments that say what a task is about. Any other may be a password, so no other is shown.
_SUBJECT_ARGUMENTS = ("name", "path", "dest")
# `invocation` repeats the arguments. The engine has its own `changed`, `failed` and `skipped`.
_UNREGISTERED_KEYS = ("invocation", "changed", "failed", "skipped", "exception", "warnings", "deprecations")


def _registered(result: Mapping[str, Any]) -> dict[str, Any]:
    values = {key: value for key, value in result.items() if key not in _UNREGISTERED_KEYS}
    for stream in ("stdout", "stderr"):
        if isinstance(values.get(stream), str):
            values.setdefault(f"{stream}_lines", values[stream].splitlines())
    return values


def _existing(folders: Iterable[Path]) -> list[str]:
    return [str(folder.absolute()) for folder in folders if folder.is_dir()]


@dataclass(frozen=True, kw_only=True)
class ForeignModule(Resource):
    """A module of ansible-core's, of a collection's, or of the lab's own."""

    module: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    free_text: str | None = None  # the task's bare text, apart from its `key=value` words
    libraries: tuple[Path, ...] = ()  # folders of the lab's own modules
    collection_folders: tuple[Path, ...] = ()
    collections: tuple[str, ...] = ()  # where a short name is looked for first
    creates: str | None = None  # a path; if it exists, the module is not run
    cause: str = ""  # for a task that provision has too, the argument that only Ansible's module has

    @cached_property
    def _search(self) -> dict[str, Any]:
        return {
            "module": self.module,
            "libraries": _existing(self.libraries),
            "collection_folders": _existing(self.collection_folders),
            "collections": list(self.collections),
        }

    @cached_property
    def _found(self) -> FoundModule:
        return find_module(self._search, self.arguments, self.origin.place, self.cause)

    @cached_property
    def _digest(self) -> str:
        text = json.dumps([self.account, self.module, self.arguments], default=str)
        return hashlib.sha256(text.encode()).hexdigest()

    @property
    def subject(self) -> str:
        for name in _SUBJECT_ARGUMENTS:
            if isinstance(self.arguments.get(name), str):
                return str(self.arguments[name])
        return ""

    def argument_texts(self) -> list[str]:
        return [str(value) for value in self.arguments.values()]

    def expand(self) -> Iterable[Resource]:
        name = self._found.name
        if self.free_text:
            raise self.origin.error(f"`{name}` takes no bare text", "write each argument as `name: value`")
        return [self]

    def _running(self, verb: str) -> Change:
        summary = f"{verb} the module {self.module}"
        if self.subject:
            summary += f" for {self.subject}"
        return Change("~", summary, actions=("module", self.module, self._digest))

    def _may_run(self, reason: str) -> Change:
        change = self._running("may run")
        return replace(change, summary=f"{change.summary}: {reason}", may_run=True, provisional=True)

    def reads(self) -> list[Call[Any]]:
        if self.creates is None:
            return []
        return [Call(remote.files.describe, path=self.creates).as_account(self.account)]

    def change(self, state: State) -> Change | None:
        if any(state.file(read).exists for read in self.reads()):
            return None
        return self._running("run")  # only the module can tell, in `preview`

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        if not self._found.can_be_checked:
            return self._may_run("it has no check mode")
        # The module sees the host as it is now, and not as the plan's earlier steps will leave it.
        is_host_stale = bool(state.files or state.new_accounts or state.new_groups)
        try:
            result = self._check(session)
        except TaskFailed as failure:
            if state.uncertain:
                raise NotYet(str(failure)) from None
            if is_host_stale:
                return self._may_run("its check fails until the earlier steps have run")
            raise

        if result.get("skipped"):
            return self._may_run("it has no check mode")
        if parse_bool(result.get("changed")):
            change = replace(change, provisional=is_host_stale or state.uncertain)
            return with_diff(change, result.get("diff"), sets_mode="mode" in self.arguments)
        if not self._found.is_check_complete:
            return self._may_run("its check mode cannot tell")
        if is_host_stale and not state.uncertain:  # after an uncertain step, the planner lists it by itself
            return self._may_run("it has nothing to do unless the earlier steps change that")
        state.results_unchanged[self._digest] = _registered(result)
        return None

    def returned(self, state: State) -> Mapping[str, Any]:
        return state.results_unchanged.get(self._digest, {})

    def apply(self, session: Session, state: State, change: Change) -> Outcome:
        program = self._program(check_mode=False)
        # What a module prints repeats its arguments, so it goes neither to the screen nor to a log.
        silent = replace(session, secret=True)
        output = silent.try_job([self._python(session)], stdin=program, returns_output=True, like_login=True)
        result = self._result(output.status, output.stdout, output.stderr)
        return Outcome(_registered(result), changed=bool(parse_bool(result.get("changed"))))

    def remaining(self, session: Session, state: State) -> Change | None:
        return None  # some modules report a change every time, so their own word is all there is

    def _python(self, session: Session) -> str:
        return self.origin.python or session.agent.python

    def _program(self, check_mode: bool) -> str:
        packed = ansible_core.ask({**self._search, "path": self._found.path})
        if "error" in packed:
            raise HostError(f"ansible-core cannot pack the module `{self.module}`", [packed["error"]])
        settings = {
            "_ansible_check_mode": check_mode,
            "_ansible_diff": check_mode,
            "_ansible_module_name": self.module,
            "_ansible_no_log": True,  # or the module writes its arguments to the host's syslog
        }
        return program_for(packed, {**self.arguments, **settings})

    def _check(self, session: Session) -> dict[str, Any]:
        answer = session.call(
            remote.task_commands.run_probe,
            argv=[self._python(session)],
            env=dict(session.environment),
            cwd=None,
            stdin=self._program(check_mode=True),
            expand=False,
            script=None,
            usual_cwd=session.agent.working_folder,
        )
        return self._result(answer["status"], answer["stdout"], answer["stderr"])

    def _result(self, status: int, stdout: str, stderr: str) -> dict[str, Any]:
        """Return the module's result, or raise TaskFailed."""
        result = result_in(stdout)
        if result is None:
            message = f"the module {self.module} gave no result, and exited with status {status}"
            values = {"msg": message, "rc": status, "module_stdout": stdout, "module_stderr": stderr}
            causes = stderr.splitlines()[-6:]
            if "SyntaxError" in stderr:
                causes.append("the host's Python may be too old for this ansible-core; 2.16 works with Python 3.6")
            raise TaskFailed(message, values, causes)

        # As in Ansible, a module that does not say whether it has failed is judged by its `rc`.
        if parse_bool(result.get("failed", result.get("rc", 0) not in (0, "0"))):
            causes = str(result.get("stderr") or "").splitlines()[-12:]
            message = f"the module {self.module} failed: {result.get('msg', 'it gave no reason')}"
            raise TaskFailed(message, _registered(result), causes)
        return result
