"""Runs git to read a repository, on a host or on the controller."""

import base64
import os
import shutil
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from tempfile import TemporaryDirectory

from provision.downloads.git import git_command
from provision.downloads.session import Session
from provision.downloads.staging import scratch_folder
from provision.model.secrets import redact
from provision.model.settings import MirrorSpec
from provision.remote.checkouts import GIT_VARIABLES

_SECONDS = 1800
# Gives git its input, and turns its output into text, which is all that the agent passes on.
_WITH_BYTES = ["bash", "-o", "pipefail", "-c", 'printf %s "$0" | "$@" | base64 -w0']


class GitFailed(Exception):
    """The message is what git said."""

    def __init__(self, output: str) -> None:
        lines = [line for line in output.splitlines() if line.startswith(("fatal", "error", "ssh:"))]
        super().__init__(redact(lines[0] if lines else output.strip()))


class Git(ABC):
    place: str  # for messages

    @abstractmethod
    def run(self, folder: str, *arguments: str, stdin: str = "", url: str = "") -> bytes:
        """Run git in a folder, and return its output. `url` is the repository that it may have to contact."""

    @abstractmethod
    def scratch(self) -> AbstractContextManager[str]:
        """Give an empty folder, which is removed afterwards."""

    def text(self, folder: str, *arguments: str, url: str = "") -> str:
        return self.run(folder, *arguments, url=url).decode(errors="replace").strip()


class HostGit(Git):
    place = "on the host"

    def __init__(self, session: Session) -> None:
        self.session = session

    def run(self, folder: str, *arguments: str, stdin: str = "", url: str = "") -> bytes:
        with git_command(self.session, url, ["-C", folder, *arguments]) as (command, variables):
            call = self.session.readonly_call([*_WITH_BYTES, stdin, *command], variables, _SECONDS)
            result = self.session.agent.ask(call)
        if result["status"]:
            raise GitFailed(result["stderr"])
        return base64.b64decode(result["stdout"])

    def scratch(self) -> AbstractContextManager[str]:
        return scratch_folder(self.session)


class ControllerGit(Git):
    place = "on this machine"

    def __init__(self, mirror: MirrorSpec) -> None:
        self._variables = {"GIT_SSH_COMMAND": "ssh -o BatchMode=yes"} | os.environ | GIT_VARIABLES
        if mirror.proxy:
            self._variables |= {"http_proxy": mirror.proxy, "https_proxy": mirror.proxy}

    def run(self, folder: str, *arguments: str, stdin: str = "", url: str = "") -> bytes:
        if not shutil.which("git"):
            raise GitFailed("git is not installed")
        command = ["git", "-C", folder, *arguments]
        try:
            done = subprocess.run(
                command, input=stdin.encode(), env=self._variables, capture_output=True, timeout=_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise GitFailed(f"no answer in {_SECONDS} s") from None
        if done.returncode:
            raise GitFailed(done.stderr.decode(errors="replace"))
        return done.stdout

    @contextmanager
    def scratch(self) -> Iterator[str]:
        with TemporaryDirectory(prefix="provision-", ignore_cleanup_errors=True) as folder:
            yield folder
