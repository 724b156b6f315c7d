"""Running pip."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from provision.artifacts.credentials import hiding_credentials
from provision.artifacts.network import Network
from provision.artifacts.tools import fetching, variables_for
from provision.model.facts import InstalledEnv
from provision.remote.env_places import PIP_SCRATCH
from provision.resources.pip_causes import explained
from provision.transport.session import CommandFailed, Session

QUIET = {"PIP_NO_INPUT": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PYTHONUNBUFFERED": "1"}
PATIENT = {"PIP_DEFAULT_TIMEOUT": "120", "PIP_RESUME_RETRIES": "100"}
# These win over the account's pip.conf, where they would change what an env holds.
AS_ASKED = {"PIP_NO_DEPS": "0", "PIP_PRE": "0", "PIP_UPGRADE": "0", "PIP_DRY_RUN": "0"}
FIRST_WITH_RAW_PROGRESS = "24.1"


def _download_progress(line: str) -> tuple[int, int, str] | None:
    found = re.fullmatch(r"Progress (\d+) of (\d+)", line.strip())
    return (int(found[1]), int(found[2]), "") if found else None


def network_variables(session: Session, arguments: Sequence[str]) -> dict[str, str]:
    has_own_way = any(word.startswith(("--proxy", "--cert", "--client-cert", "--trusted-host")) for word in arguments)
    return {} if has_own_way and not Network.of(session).wish.cache else variables_for(session, "pip")


@contextmanager
def confined_to(session: Session, env: str | None) -> Iterator[dict[str, str]]:
    """Wheels unpack to gigabytes, which /tmp often lacks; and ~/.local must not stand in for the env."""
    if env is None:
        yield {}
        return
    temporary = f"{env}/{PIP_SCRATCH}"
    session.do("clear_after_pip", prefix=env)
    session.do("make_directory", path=temporary)
    session.do("touch", path=f"{temporary}/began")
    try:
        # pip does not count a conda env as a virtualenv.
        yield {"TMPDIR": temporary, "PYTHONNOUSERSITE": "1", "PIP_USER": "0", "PIP_REQUIRE_VIRTUALENV": "0"}
    finally:
        session.do("clear_after_pip", prefix=env)


@dataclass(frozen=True)
class PipRun:
    session: Session
    program: Sequence[str]
    settings: Mapping[str, str]
    folder: str | None
    env: InstalledEnv | None
    wanted: Sequence[str]  # all that the task asks for, so that one failure can report on them all

    def __call__(self, *arguments: str) -> None:
        session, command = self.session, [*self.program, *arguments]
        settings = {**self.settings, **network_variables(session, arguments)}
        try:
            with hiding_credentials(session, "pip", command, settings) as (command, settings):
                fetching(session, lambda: session.change(command, settings, self.folder, progress=_download_progress))
        except CommandFailed as error:
            if error.problem.hint:  # a source has said what is wrong
                raise
            known = (
                self.env and self.env.python and explained(self.session, self.wanted, arguments, self.env, error.lines)
            )
            raise known or error from None
