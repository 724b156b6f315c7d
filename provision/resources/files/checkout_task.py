"""The `checkout` task, and the cloning that it shares with the builds of the `pip` task."""

import posixpath
import re
from dataclasses import dataclass
from typing import Any

from provision import remote
from provision.downloads.git import git_command
from provision.downloads.session import Session
from provision.facts.files import FileInfo
from provision.model.change import Change
from provision.model.errors import HostError
from provision.model.secrets import redact
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.state import NotYet, State
from provision.transport.calls import Call

_SHORT = 12
# What differs between the addresses of one repository: the scheme, the login, and `.git`.
_START_AND_END_OF_URL = re.compile(r"^(\w+://)?([^/@]*@)?|(\.git)?/*$")


def is_same_repository(one: str, other: str) -> bool:
    return len({_START_AND_END_OF_URL.sub("", url).replace(":", "/").lower() for url in (one, other)}) == 1


def _is_at(state: dict[str, Any], commit: str) -> bool:
    """Return whether a checkout needs no moving. What its owner has done on top of the commit is their own affair."""
    return commit in (state["commit"], state["head"]) or (state["has_wanted"] and state["head"] != state["commit"])


def why_it_cannot_move(state: dict[str, Any], commit: str) -> str | None:
    """Return why a checkout is left where it is, and what to do. `state` is from `remote.checkouts.describe`."""
    if _is_at(state, commit):
        return None
    if state["is_edited"] or state["head"] != state["commit"]:
        reason = "has local work"
    elif not state["is_ours"]:
        reason = "was not cloned by provision"
    else:
        return None
    remedy = f"to move it, run `git fetch` and `git merge {commit[:_SHORT]}` or `git checkout {commit[:_SHORT]}` there"
    return f"{state['path']} {reason}, so it and its env stay at {state['commit'][:_SHORT]}; {remedy}"


class Cloner:
    def __init__(self, session: Session, url: str, ref: str | None, commit: str) -> None:
        self.session = session
        self.url = url
        self.ref = ref
        self.commit = commit or ref or "HEAD"

    def _git(self, *arguments: str) -> None:
        with git_command(self.session, self.url, arguments) as (command, variables):
            self.session.run_job(command, variables)

    def _check_out(self, folder: str) -> None:
        def revision(name: str) -> str:
            command = ["git", "-C", folder, "rev-parse", "--quiet", "--verify", f"{name}^{{commit}}"]
            return self.session.run_readonly(command)["stdout"].strip()

        commit = revision(self.commit) or revision(f"origin/{self.commit}")
        if not commit:  # no branch has it, as with a pull request's
            self._git("-C", folder, "fetch", "--quiet", "origin", "--", self.commit)
            commit = revision("FETCH_HEAD")
        if commit != revision("HEAD"):
            self._git("-C", folder, "checkout", "--quiet", "--detach", "--no-overwrite-ignore", commit)

        # People who clone by HTTPS often have no key for the submodules on the same site.
        site = re.match(r"https://(?:[^/]*@)?([^/]+)", self.url)
        settings = ["-c", f"url.https://{site[1]}/.insteadOf=git@{site[1]}:"] if site else []
        if self.url.startswith(("/", "file:")):
            settings = ["-c", "protocol.file.allow=always"]
        self._git("-C", folder, *settings, "submodule", "update", "--init", "--recursive")
        self._git("-C", folder, "config", "provision.ref", self.ref or "")
        self._git("-C", folder, "config", "provision.commit", commit)

    def clone(self, path: str) -> None:
        """Make a checkout. It gets its name only once it is whole, so an interrupted clone is never taken for one."""
        parent, name = posixpath.split(path)
        unfinished = f"{parent}/.{name}.provision-cloning"
        self.session.call(remote.files.remove, path=unfinished)
        self.session.call(remote.files.make_directory, path=parent)
        self._git("clone", "--progress", "--", self.url, unfinished)
        self._check_out(unfinished)
        self.session.run_job(["mv", "--no-target-directory", unfinished, path])  # it replaces only an empty folder

    def move(self, path: str) -> None:
        self._git("-C", path, "fetch", "--quiet", "--tags", "origin")
        self._check_out(path)

    def ensure(self, path: str) -> str:
        """Have the commit checked out in this folder, unless that would touch local work. Return its full path."""
        state = self.session.call(remote.checkouts.describe, path=path, wanted=self.commit)
        if not state["is_taken"]:
            self.clone(state["path"])
        elif "head" not in state or not is_same_repository(state["url"], self.url):
            raise HostError(f"{state['path']} exists, and is not a checkout of {redact(self.url)}", hint="move it away")
        elif obstacle := why_it_cannot_move(state, self.commit):
            raise HostError(obstacle)
        elif not _is_at(state, self.commit):
            self.move(state["path"])
        return str(state["path"])


@dataclass(frozen=True, kw_only=True)
class Checkout(Resource):
    """Clones a git repository with its submodules. A checkout with local work is never moved, and none is removed."""

    url: str = arg("text", "The repository")
    path: str = arg("path", "The folder on the host")
    commit: str = arg("name", "The commit, in full")
    ref: str | None = arg("name", "The branch or tag that `commit` was taken from", None)

    @property
    def target_path(self) -> str | None:
        return self.path

    def source_urls(self) -> list[str]:
        return [self.url]

    @property
    def _state_read(self) -> Call[Any]:
        return Call(remote.checkouts.describe, path=self.path, wanted=self.commit).as_account(self.account)

    def reads(self) -> list[Call[Any]]:
        return [self._state_read]

    def change(self, state: State) -> Change | None:
        found = state.value(self._state_read)
        path = found["path"]
        short = self.commit[:_SHORT]
        if not found["is_taken"]:
            summary = f"{path}: clone {redact(self.url)} at {short}"
            return Change("+", summary, path, actions=("clone", redact(self.url), self.commit), unknown="its size")
        if "head" not in found or not is_same_repository(found["url"], self.url):
            raise NotYet(f"{path} exists, and is not a checkout of {redact(self.url)}", hint="move it away")
        if _is_at(found, self.commit) or why_it_cannot_move(found, self.commit):
            return None
        summary = f"{path}: move from {found['commit'][:_SHORT]} to {short}"
        return Change("~", summary, path, actions=("move", found["commit"], self.commit))

    def predict(self, state: State, change: Change) -> None:
        state.will_exist(FileInfo(str(change.path), "directory", 0o755))

    def apply(self, session: Session, state: State, change: Change) -> None:
        Cloner(session, self.url, self.ref, self.commit).ensure(self.path)


TASK = Checkout
