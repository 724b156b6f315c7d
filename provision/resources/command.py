import glob
import posixpath
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import ClassVar

from provision.model.change import Change
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.state import State
from provision.transport.agent import Call, call
from provision.transport.session import Session


@dataclass(frozen=True, kw_only=True)
class Runs(Resource):
    free_form: ClassVar[bool] = True
    chdir: str | None = arg("path", "The folder to run in", None)
    creates: str | None = arg("text", "Do nothing if this path or pattern exists", None)
    removes: str | None = arg("text", "Do nothing unless this path or pattern exists", None)
    stdin: str | None = arg("text", "The command's input", None)

    @property
    def words(self) -> list[str]:
        raise NotImplementedError

    @property
    def shown(self) -> str:
        return shlex.join(self.words)

    def _find(self, pattern: str) -> Call:
        pattern = self.origin.expanded(pattern)
        path = pattern if pattern.startswith("~") else posixpath.join(glob.escape(self.chdir or "~"), pattern)
        return call("find", self.account, patterns=[path])

    def _exists(self, state: State, pattern: str) -> bool:
        read = self._find(pattern)
        coming = any(info.exists and fnmatchcase(path, read.args["patterns"][0]) for path, info in state.files.items())
        return coming or bool(state.matches(read))

    def reads(self) -> list[Call]:
        return [self._find(pattern) for pattern in (self.creates, self.removes) if pattern]

    def change(self, state: State) -> Change | None:
        if (self.creates and self._exists(state, self.creates)) or (
            self.removes and not self._exists(state, self.removes)
        ):
            return None
        return replace(self._running("run"), provisional=state.uncertain)

    def _running(self, verb: str) -> Change:
        first, *rest = self.shown.strip().splitlines() or [""]
        return Change("~", f"{verb} {first} ..." if rest else f"{verb} {first}", details=tuple(rest))

    def possible_change(self) -> Change | None:
        return replace(self._running("may run"), may_run=True, provisional=True)

    def apply(self, session: Session, state: State, change: Change) -> None:
        folder = session.do("describe", path=self.chdir)["path"] if self.chdir else None
        stdin = "" if self.stdin is None else self.stdin + "\n"
        session.change(self.words, cwd=folder, stdin=stdin, expand=self.expands, script=self.script)

    @property
    def script(self) -> str | None:
        return None

    @property
    def expands(self) -> bool:
        return False

    def remaining(self, session: Session, state: State) -> Change | None:
        return None  # its exit status is all that a command promises


@dataclass(frozen=True, kw_only=True)
class Command(Runs):
    """A program, run with no shell. It runs every time, unless `creates` or `removes` says otherwise."""

    cmd: tuple[str, ...] = arg("command", "The command line; may be the task's bare text", ())
    argv: tuple[str, ...] = arg("list", "The command as a list", ())
    expand_argument_vars: bool = arg("bool", "Expand ~ and $NAME in the arguments", True)

    def expand(self) -> Iterable[Resource]:
        self.exclusive("cmd", "argv", required=True)
        return [self]

    @property
    def words(self) -> list[str]:
        return list(self.cmd or self.argv)

    @property
    def expands(self) -> bool:
        return self.expand_argument_vars


@dataclass(frozen=True, kw_only=True)
class Shell(Runs):
    """A shell script. Put variables through `| quote`."""

    cmd: str = arg("text", "The script; may be the task's bare text")
    executable: str = arg("name", "The shell", "/bin/sh")

    @property
    def words(self) -> list[str]:
        return [self.executable]

    @property
    def script(self) -> str | None:
        return self.cmd

    @property
    def shown(self) -> str:
        return self.cmd
