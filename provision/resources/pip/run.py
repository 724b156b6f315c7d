"""Running pip."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from provision import remote
from provision.downloads.credentials import hiding_credentials
from provision.downloads.session import Session
from provision.downloads.tools import fetching, variables_for
from provision.model.facts import InstalledEnv
from provision.remote.env_places import PIP_SCRATCH
from provision.resources.modes import with_umask
from provision.resources.pip.causes import explain_failure
from provision.transport.session import CommandFailed

QUIET_VARIABLES = {"PIP_NO_INPUT": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PYTHONUNBUFFERED": "1"}
SLOW_NETWORK_VARIABLES = {"PIP_DEFAULT_TIMEOUT": "120", "PIP_RESUME_RETRIES": "100"}

_CONNECTION_OPTIONS = ("--proxy", "--cert", "--client-cert", "--trusted-host")
_RAW_PROGRESS = re.compile(r"Progress (?P<received>\d+) of (?P<total>\d+)")
_NINJA_PROGRESS = re.compile(r"\s*\[(?P<done>\d+)/(?P<total>\d+)\] ")


def _read_progress(line: str) -> tuple[int, int, str] | None:
    if compiled := _NINJA_PROGRESS.match(line):
        return 0, 0, f"compiled {compiled['done']} of {compiled['total']} files"
    progress = _RAW_PROGRESS.fullmatch(line.strip())
    if not progress:
        return None
    return int(progress["received"]), int(progress["total"]), ""


def network_variables(session: Session, arguments: Sequence[str]) -> dict[str, str]:
    """Return the variables that send pip through the gateway.

    There are none if the arguments say how to connect, unless downloads have to go through the controller's cache.
    """
    says_how_to_connect = any(argument.startswith(_CONNECTION_OPTIONS) for argument in arguments)
    if says_how_to_connect and not session.network.mirror.cache:
        return {}
    return variables_for(session, "pip")


@contextmanager
def confined_to(session: Session, prefix: str | None) -> Iterator[dict[str, str]]:
    """Give the variables that keep pip inside an env, and clear up after it. With no env there are none.

    Wheels unpack to gigabytes, which /tmp often lacks, and ~/.local must not stand in for the env.
    """
    if prefix is None:
        yield {}
        return
    temporary = f"{prefix}/{PIP_SCRATCH}"
    session.call(remote.envs.clear_after_pip, prefix=prefix)
    session.call(remote.files.make_directory, path=temporary)
    # After an interruption, this file's time tells which packages pip may have left half installed.
    session.call(remote.files.touch, path=f"{temporary}/began")
    try:
        yield {
            "TMPDIR": temporary,
            "PYTHONNOUSERSITE": "1",
            "PIP_USER": "0",
            "PIP_REQUIRE_VIRTUALENV": "0",  # pip does not count a conda env as a virtualenv
        }
    finally:
        session.call(remote.envs.clear_after_pip, prefix=prefix)


@dataclass(frozen=True)
class PipRun:
    """A pip on the host. Calling it runs that pip with the given arguments, as in `pip("install", "six")`."""

    session: Session
    program: Sequence[str]
    variables: Mapping[str, str]
    working_folder: str | None = None
    env: InstalledEnv | None = None
    wanted: Sequence[str] = ()  # all that the task asks for, so that one failure can report on them all
    umask: str | None = None
    last_lines: list[str] = field(default_factory=list)  # each run adds its own

    @property
    def downloads_folder(self) -> str:
        """Where `pip download` may put files. Only a pip that is confined to an env has one."""
        return f"{self.variables['TMPDIR']}/downloads"

    def _run(self, arguments: Sequence[str]) -> None:
        session = self.session
        variables = {**self.variables, **network_variables(session, arguments)}
        with hiding_credentials(session, "pip", [*self.program, *arguments], variables) as (command, variables):
            command = with_umask(command, self.umask)
            run = partial(session.run_job, command, variables, self.working_folder, progress=_read_progress)
            self.last_lines.extend(fetching(session, run))

    def __call__(self, *arguments: str) -> None:
        try:
            self._run(arguments)
        except CommandFailed as error:
            if error.problem.hint:  # a source has said what is wrong
                raise
            if self.env is None or not self.env.python:
                raise
            explanation = explain_failure(self.session, self.wanted, arguments, self.env, error.lines)
            if explanation is None:
                raise
            raise explanation from None
