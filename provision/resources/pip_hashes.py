"""Installing the requirements for which the user gave hashes. pip checks them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from provision.artifacts.credentials import without_logins
from provision.artifacts.staging import scratch_folder
from provision.model import pip_spec
from provision.model.errors import HostError
from provision.model.lock import Entries
from provision.remote.wire import encode
from provision.resources.pip_run import PipRun
from provision.transport.session import CommandFailed

REQUIRE_HASHES = "--require-hashes"
_MISMATCH_HINT = (
    "if you trust the file, add its hash to the requirements file. A framework's hashes hold for one build; "
    "to take the build that fits this host, name the framework beside `file`"
)


@dataclass(frozen=True)
class Hashes:
    allowed: dict[str, tuple[str, ...]]  # by a package's name, or by its URL if it has no name

    @classmethod
    def among(cls, constraints: Iterable[str]) -> "Hashes":
        """Read the constraints of the form `NAME --hash=ALGORITHM:DIGEST ...`."""
        pairs = (line.split(" --hash=") for line in constraints if " --hash=" in line)
        return cls({pip_spec.key_of(name): tuple(hashes) for name, *hashes in pairs})

    def covers(self, spec: str) -> bool:
        return pip_spec.key_of(spec) in self.allowed

    def line(self, requirement: str, name: str = "") -> str:
        """Return the line for a requirements file. `name` is needed if the requirement is a path."""
        hashes = self.allowed[name or pip_spec.key_of(requirement)]
        return " ".join([requirement, *(f"--hash={each}" for each in hashes)])

    def has_last_word(self, name: str, entry: dict[str, str]) -> bool:
        """Whether a locked package is still to be checked against these, since the lock's own hash is not one."""
        return name in self.allowed and f"sha256:{entry.get('sha256')}" not in self.allowed[name]

    def require_allowed(self, locked: Entries, env: str) -> None:
        for name, entry in locked.items():
            is_comparable = "sha256" in entry and all(x.startswith("sha256:") for x in self.allowed.get(name, ()))
            if is_comparable and self.has_last_word(name, entry):
                raise HostError(
                    f"the locked file of {name} has none of the hashes in the requirements file",
                    [f"the lock has sha256:{entry['sha256']}"],
                    f"correct the hash, or run `provision lock --update --only {env}`",
                )


def run_with_hashes(pip: PipRun, arguments: Sequence[str], lines: Sequence[str]) -> None:
    with scratch_folder(pip.session) as folder:
        listing = f"{folder}/requirements.txt"
        pip.session.do("write", path=listing, content=encode(without_logins(pip.session, "\n".join(lines)).encode()))
        try:
            pip(*arguments, REQUIRE_HASHES, "-r", listing)
        except CommandFailed as error:
            said = "\n".join(error.lines)
            if "DO NOT MATCH THE HASHES" in said:
                causes = said.partition("DO NOT MATCH THE HASHES")[2].splitlines()[1:]
                message = "a download does not have the hash that the requirements file gives"
                raise HostError(message, filter(None, map(str.strip, causes)), _MISMATCH_HINT) from None
            if "--require-hashes mode" in said:
                causes = error.lines[next(i for i, x in enumerate(error.lines) if "--require-hashes mode" in x) :]
                hint = "list each dependency with its hash, as `pip-compile --generate-hashes` does"
                raise HostError("the requirements file lacks a dependency's hash", causes, hint) from None
            raise
