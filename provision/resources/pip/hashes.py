"""Installing the requirements for which the user gave hashes. pip checks them."""

from collections.abc import Iterable, Sequence

from provision import remote
from provision.downloads.credentials import without_logins
from provision.downloads.staging import scratch_folder
from provision.model import pip_spec
from provision.model.errors import HostError
from provision.model.lock import Entries
from provision.remote.wire import encode
from provision.resources.pip.run import PipRun
from provision.transport.session import CommandFailed

REQUIRE_HASHES = "--require-hashes"
HASH_OPTION = " --hash="

# What pip prints when a file has another hash, and when a dependency has none.
_PIP_SAYS_MISMATCH = "DO NOT MATCH THE HASHES"
_PIP_SAYS_MISSING = "--require-hashes mode"
_MISMATCH_HINT = (
    "if you trust the file, add its hash to the requirements file. A framework's hashes hold for one build; "
    "to take the build that fits this host, name the framework beside `file`"
)


class Hashes:
    """The hashes that a package's file may have, from constraints of the form `NAME --hash=ALGORITHM:DIGEST ...`."""

    def __init__(self, constraints: Iterable[str]) -> None:
        self.allowed: dict[str, list[str]] = {}  # by a package's name, or by its URL if it has no name
        for constraint in constraints:
            requirement, *hashes = constraint.split(HASH_OPTION)
            if hashes:
                self.allowed[pip_spec.key_of(requirement)] = hashes

    def covers(self, spec: str) -> bool:
        return pip_spec.key_of(spec) in self.allowed

    def line(self, requirement: str, name: str = "") -> str:
        """Return the line for a requirements file. `name` is needed if the requirement is a path."""
        hashes = self.allowed[name or pip_spec.key_of(requirement)]
        return HASH_OPTION.join([requirement, *hashes])

    def must_be_checked_by_pip(self, name: str, entry: dict[str, str]) -> bool:
        """Return whether a locked package has hashes here, and the lock's own hash is not one of them."""
        return name in self.allowed and f"sha256:{entry.get('sha256')}" not in self.allowed[name]

    def require_allowed(self, locked: Entries, env_name: str) -> None:
        """Raise an error if a locked file is known not to have any of its package's hashes."""
        for name, entry in locked.items():
            if "sha256" not in entry or not self.must_be_checked_by_pip(name, entry):
                continue
            # A hash of another algorithm may yet match.
            if all(allowed.startswith("sha256:") for allowed in self.allowed[name]):
                raise HostError(
                    f"the locked file of {name} has none of the hashes in the requirements file",
                    [f"the lock has sha256:{entry['sha256']}"],
                    f"correct the hash, or run `provision lock --update --only {env_name}`",
                )


def _lines_from(words: str, output: Sequence[str]) -> list[str]:
    """Return the first line that has these words and all after it, or nothing if no line has them."""
    for index, line in enumerate(output):
        if words in line:
            return list(output[index:])
    return []


def _hash_error(output: Sequence[str]) -> HostError | None:
    """Return an error that explains pip's failure, if that was about hashes."""
    if complaint := _lines_from(_PIP_SAYS_MISMATCH, output):
        causes = [line.strip() for line in complaint[1:] if line.strip()]
        return HostError("a download does not have the hash that the requirements file gives", causes, _MISMATCH_HINT)
    if complaint := _lines_from(_PIP_SAYS_MISSING, output):
        hint = "list each dependency with its hash, as `pip-compile --generate-hashes` does"
        return HostError("the requirements file lacks a dependency's hash", complaint, hint)
    return None


def run_with_hashes(pip: PipRun, arguments: Sequence[str], lines: Sequence[str]) -> None:
    """Run pip on a requirements file that has these lines, and have it insist on a hash for everything."""
    session = pip.session
    with scratch_folder(session) as folder:
        requirements_file = f"{folder}/requirements.txt"
        text = without_logins(session, "\n".join(lines))
        session.call(remote.files.write, path=requirements_file, content=encode(text.encode()))
        try:
            pip(*arguments, REQUIRE_HASHES, "-r", requirements_file)
        except CommandFailed as error:
            if explanation := _hash_error(error.lines):
                raise explanation from None
            raise
