"""Asks apt what it would do: on the host's own lists, or on a scratch copy that leaves the host untouched."""

import base64
import posixpath
import re
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.downloads.tools import apt_options
from provision.facts.apt_sources import APT_LOGINS
from provision.facts.files import FileInfo
from provision.facts.origins import Offer, parse_offers
from provision.model.errors import HostError
from provision.resources.apt.dpkg_status import DPKG_JOURNAL, copy_status
from provision.resources.apt.run import ENVIRONMENT, ONLY_WHAT_IS_NAMED, apt_get
from provision.resources.apt.specs import literal_start, package_in, without_epoch
from provision.resources.apt.transaction import Transaction, parse_simulation
from provision.transport.session import CommandFailed

_SIMULATION_TIMEOUT_SECONDS = 600
_UPDATE_TIMEOUT_SECONDS = 1800
# Above 1000 apt even downgrades, and the roles' own pins have 1001.
_PIN_PRIORITY = 1002
# When any of these files changes, the lists are fetched again.
_SOURCES_AND_KEYS = [
    "/etc/apt/sources.list",
    "/etc/apt/sources.list.d/*",
    "/etc/apt/trusted.gpg",
    "/etc/apt/*/*.gpg",
    "/etc/apt/*/*.asc",
    f"{APT_LOGINS}/*",
    "/usr/share/keyrings/*",
]
_UPDATE_ERROR_PREFIXES = ("E:", "W: Failed", "W: GPG")
_UNREADABLE_SOURCES = re.compile(r"list of sources|Malformed (entry|line)")
_VERSION_PATTERN_CHARACTER = re.compile(r"[*?\[|]")
# Matches ` libfoo:i386 : Depends: libbar but it is not installed`, in the output of `apt-get check`.
_BROKEN_PACKAGE = re.compile(r"(?m)^ ([a-z0-9+.-]+)(?::\w+)? : ")
# apt takes a name that it does not know for a pattern, and would install whatever matches.
_NAME_TAKEN_FOR_PATTERN = re.compile(r"Note, selecting .* for (regex|glob)")
_REASON_FOR_REFUSAL = re.compile(r"^E:|Depends:|Conflicts:|Breaks:|for regex")

_COPY_APT_FILES = """cd "$1" && chmod 755 . && mkdir -p etc/apt/sources.list.d etc/apt/preferences.d lists/partial cache
cp -aL /etc/apt/sources.list /etc/apt/sources.list.d /etc/apt/preferences.d etc/apt/
cp -aL /etc/apt/trusted.gpg /etc/apt/trusted.gpg.d etc/apt/
mkdir -m 700 etc/apt/auth.conf.d && cp -aL /etc/apt/auth.conf.d/* etc/apt/auth.conf.d/
find /var/lib/apt/lists -maxdepth 1 -type f -name '*_*' -exec cp -p -t lists {} +"""
_SCRATCH_CONFIG = """\
Dir::Etc::SourceList "{folder}/etc/apt/sources.list";
Dir::Etc::SourceParts "{folder}/etc/apt/sources.list.d";
Dir::Etc::PreferencesParts "{folder}/etc/apt/preferences.d";
Dir::Etc::NetrcParts "{folder}/etc/apt/auth.conf.d";
Dir::Etc::TrustedParts "{folder}/etc/apt/trusted.gpg.d";
Dir::State::Lists "{folder}/lists";
Dir::Cache "{folder}/cache";
Dir::Log "{folder}/cache";
Debug::NoLocking "true";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"""
# A predicted file whose path starts with one of these is written into the scratch copy.
_PATHS_IN_SCRATCH = ("/etc/apt/sources.list", "/etc/apt/preferences.d/", APT_LOGINS)
_MAIN_KEYRING = "/etc/apt/trusted.gpg"
# So is a predicted keyring. These are the places that roles keep them in.
_KEYRING_PATH = re.compile(rb"/(usr/(local/)?share/keyrings|etc/apt/keyrings|etc/apt/trusted\.gpg\.d)/[\w.+-]+")


class Unsolvable(HostError):
    """apt finds no way to do what was asked."""


def _write(session: Session, path: str, content: bytes) -> None:
    attributes = {"mode": 0o600} if APT_LOGINS in path else {}
    session.call(remote.files.write, path=path, content=base64.b64encode(content).decode(), attributes=attributes)


class AptIndex:
    """The host's own package lists, which an apply uses. They are refreshed when the sources have changed."""

    def __init__(self, pins: Mapping[str, str]) -> None:
        """`pins` are versions that outrank every other, for whichever of those packages get installed."""
        self.pins = pins
        self.options: list[str] = []  # for every apt-get and apt-cache that is to see this index
        self.refresh_errors: list[str] = []
        self.repair_is_planned = False  # an earlier task of the plan finishes an interrupted dpkg
        self.repair_warnings: dict[str, str] = {}  # by the half-unpacked package that only its own .deb can repair
        self._folder: str | None = None
        self._source_change_times: dict[str, float] | None = None  # at the last refresh
        self._dpkg_was_interrupted: bool | None = None
        self._planned_specs: list[str] = []
        self._planned_releases: set[str] = set()

    def _temporary_folder(self, session: Session) -> str:
        """Return the folder for the pins and for edited copies of dpkg's status. It is made on first use."""
        if self._folder is None:
            self._folder = str(session.call(remote.files.temporary_folder))
            self._set_up_folder(session, self._folder)
        return self._folder

    def _set_up_folder(self, session: Session, folder: str) -> None:
        if not self.pins:
            return
        # apt reads its main preferences file first, and the first match wins. So the pins go at the top of that.
        found = session.call(remote.files.describe, path="/etc/apt/preferences", follow=True, content=1 << 20)
        hosts_preferences = FileInfo.of(found).content or b""
        pins = ""
        for name, version in self.pins.items():
            pins += f"Package: {name}\nPin: version {version}\nPin-Priority: {_PIN_PRIORITY}\n\n"
        _write(session, f"{folder}/pins", pins.encode() + hosts_preferences)
        self.options += ["-o", f"Dir::Etc::Preferences={folder}/pins"]

    def close(self, session: Session) -> None:
        if self._folder:
            session.call(remote.files.remove, path=self._folder)

    def without_refresh(self, session: Session) -> None:
        """Get ready to simulate on the lists as they are."""
        if self.pins:
            self._temporary_folder(session)

    def refresh(self, session: Session, predicted: dict[str, FileInfo]) -> None:
        """Get ready to simulate on fresh lists. `predicted` are the files that earlier tasks of a plan will write."""
        self.without_refresh(session)
        sources = session.call(remote.files.find, patterns=_SOURCES_AND_KEYS)
        change_times = {found["path"]: found["changed"] for found in sources}
        if change_times != self._source_change_times:
            self._update(session)
            self._source_change_times = change_times

    def _update(self, session: Session) -> None:
        """Fetch the lists. Errors are only noted, since one dead repository should not block the others' packages."""
        earlier_failure_count = len(session.network.failures)
        try:
            lines = self._run_update(session)
        except CommandFailed as error:
            lines = error.lines
        download_failures = session.network.failures[earlier_failure_count:]
        apt_errors = [line for line in lines if line.startswith(_UPDATE_ERROR_PREFIXES)]
        self.refresh_errors = [*download_failures[:1], *apt_errors]

    def _run_update(self, session: Session) -> list[str]:
        return apt_get(session, ["update"])

    def errors_about(self, url: str) -> list[str]:
        """Return the errors of the last refresh that name this repository, or that stopped apt from reading any."""
        without_scheme = url.partition(":")[2].lstrip("/")
        host_and_path = without_scheme.rpartition("@")[2].rstrip("/")
        return [line for line in self.refresh_errors if host_and_path in line or _UNREADABLE_SOURCES.search(line)][:4]

    # The next four tell a plan what earlier tasks will have done. In an apply that is done already, so they do nothing.

    def add_package_files(self, session: Session, package: str) -> None:
        """Take in the keys and pins that a repository's package will bring."""

    def add_key(self, session: Session, path: str, key: bytes) -> None:
        """Take in a keyring that an earlier task will have written."""

    def try_source(self, session: Session, predicted: dict[str, FileInfo], url: str) -> None:
        """Fail if apt could not read this repository once the predicted files are written."""

    def plan(self, specs: Sequence[str], released: Collection[str] = ()) -> None:
        """Let later simulations count on these specs, and on the holds that were released for them."""

    def offers(self, session: Session, names: Collection[str]) -> dict[str, list[Offer]]:
        """Return the versions that apt knows of each package, the newest first."""
        if not names:
            return {}
        return parse_offers(session.output(["apt-cache", *self.options, "policy", *names], {"LC_ALL": "C"}))

    def available(self, session: Session, names: Sequence[str]) -> list[str]:
        """Return those of these packages that some repository has."""
        offers = self.offers(session, names)
        available = []
        for name in names:
            if any(offer.origins for offer in offers.get(name, ())):
                available.append(name)
        return available

    def names_matching(self, session: Session, pattern: str) -> list[str]:
        """Return the packages whose names match a pattern such as `libyaml*`, or raise Unsolvable if there are none."""
        names = session.output(["apt-cache", *self.options, "pkgnames", literal_start(pattern)]).split()
        matching = self.available(session, sorted(name for name in names if fnmatchcase(name, pattern)))
        if not matching:
            raise Unsolvable(f"apt has no package that matches {pattern}", self.refresh_errors[:4])
        return matching

    def with_exact_version(self, session: Session, spec: str, may_downgrade: bool = False) -> str:
        """Turn `name=1.2*` into the best version that matches: the highest priority, then the newest.

        Of `name=1.2*|1-*`, the second pattern is used only if no version matches the first.
        """
        name, _, patterns = spec.partition("=")
        if not _VERSION_PATTERN_CHARACTER.search(patterns):
            return spec
        # apt may spell the name otherwise in its answer, as when it drops `:amd64`.
        answers = list(self.offers(session, [name]).values())
        offers = answers[0] if answers else []
        for pattern in patterns.split("|"):
            matching = [offer for offer in offers if fnmatchcase(without_epoch(offer.version), pattern)]
            in_a_repository = [offer for offer in matching if offer.origins]
            # The installed version may be another origin's, which no repository has now.
            if may_downgrade and in_a_repository:
                matching = in_a_repository
            if matching:
                best = max(matching, key=lambda offer: offer.priority)
                return f"{name}={best.version}"
        versions = ", ".join(offer.version for offer in offers[:12]) or "none"
        causes = [f"its versions: {versions}", *self.refresh_errors]
        raise HostError(f"apt has no {name} at {patterns}", causes, "choose a version that the repository has")

    def _ask_apt_get(self, session: Session, arguments: Sequence[str]) -> Any:
        return session.run_readonly(["apt-get", *self.options, *arguments], ENVIRONMENT, _SIMULATION_TIMEOUT_SECONDS)

    def _status_options(
        self, session: Session, released: Collection[str] = (), broken: Collection[str] = ()
    ) -> list[str]:
        """Return the options that make apt ignore the holds on `released` and the relations of `broken`.

        They name an edited copy of dpkg's status. `--ignore-hold` would not do, since apt's solver 3.0 ignores it.
        """
        if self._dpkg_was_interrupted is None:
            self._dpkg_was_interrupted = bool(session.call(remote.files.find, patterns=[DPKG_JOURNAL]))
        if not released and not broken and not self._dpkg_was_interrupted:
            return []
        copy = f"{self._temporary_folder(session)}/status"
        copy_status(session, copy, released, broken, with_journal=self._dpkg_was_interrupted)
        return ["-o", f"Dir::State::status={copy}"]

    def _broken_packages(self, session: Session) -> list[str]:
        result = self._ask_apt_get(session, [*self._status_options(session), "-s", "check"])
        return _BROKEN_PACKAGE.findall(result["stdout"])

    def on_a_bare_system(self, session: Session, options: Sequence[str], specs: Sequence[str]) -> dict[str, str]:
        """Return all that these packages would bring if nothing were installed, or nothing if apt cannot tell."""
        empty_status = f"{self._temporary_folder(session)}/empty-status"
        _write(session, empty_status, b"")
        arguments = ["-s", *options, "-o", f"Dir::State::status={empty_status}", "install", *specs]
        return parse_simulation(self._ask_apt_get(session, arguments)["stdout"]).installs

    def _planned_besides(self, specs: Sequence[str]) -> list[str]:
        """Return the specs of earlier tasks, except for packages that these specs name again."""
        named = {package_in(spec) for spec in specs}
        # Where two earlier tasks name one package, the later has the last word.
        latest = {package_in(spec): spec for spec in self._planned_specs}
        return [spec for name, spec in latest.items() if name not in named]

    def simulate(
        self, session: Session, options: Sequence[str], verb: str, specs: Sequence[str], released: Collection[str] = ()
    ) -> Transaction:
        """Return what apt would do, or raise Unsolvable. `released` are held packages that may change.

        In a plan, an install includes what earlier tasks will have done.
        """
        earlier_specs = []
        if verb == "install":
            earlier_specs = self._planned_besides(specs)
            released = {*released, *self._planned_releases}
        arguments = ["-s", *ONLY_WHAT_IS_NAMED, *options, verb, *earlier_specs, *specs]
        result = self._ask_apt_get(session, [*self._status_options(session, released), *arguments])
        if earlier_specs and "Unmet dependencies" in result["stderr"]:
            # While any package is broken, apt adds no dependencies. Earlier tasks will have mended those packages.
            broken = self._broken_packages(session)
            result = self._ask_apt_get(session, [*self._status_options(session, released, broken), *arguments])
        if result["status"] or _NAME_TAKEN_FOR_PATTERN.search(result["stdout"]):
            raise self._unsolvable(verb, specs, result["stdout"] + result["stderr"])
        return parse_simulation(result["stdout"])

    def _unsolvable(self, verb: str, specs: Sequence[str], output: str) -> Unsolvable:
        lines = [line.strip() for line in output.splitlines()]
        reasons = [line for line in lines if _REASON_FOR_REFUSAL.search(line)]
        distinct_causes = dict.fromkeys([*reasons[:8], *self.refresh_errors[:4]])
        return Unsolvable(f"apt cannot {verb} {', '.join(specs[:5])}".strip(), list(distinct_causes))


class ScratchAptIndex(AptIndex):
    """A temporary copy, which a plan uses. It has the sources and pins that earlier tasks will have written."""

    def __init__(self, pins: Mapping[str, str]) -> None:
        super().__init__(pins)
        self._written: dict[str, bytes | None] = {}  # the predicted contents that the copy has, by path
        self._keyrings: dict[str, bytes] = {}  # likewise
        self._needs_update = True

    def _set_up_folder(self, session: Session, folder: str) -> None:
        session.run_readonly(["sh", "-c", _COPY_APT_FILES, "sh", folder])
        _write(session, f"{folder}/apt.conf", _SCRATCH_CONFIG.format(folder=folder).encode())
        self.options = ["-c", f"{folder}/apt.conf"]
        super()._set_up_folder(session, folder)

    def without_refresh(self, session: Session) -> None:
        self._temporary_folder(session)

    def refresh(self, session: Session, predicted: dict[str, FileInfo]) -> None:
        self.without_refresh(session)
        for path, file in predicted.items():
            is_keyring = path == _MAIN_KEYRING or _KEYRING_PATH.fullmatch(path.encode())
            if is_keyring and (file.content is not None or not file.exists):
                self._write_predicted_keyring(session, path, file.content or b"")
        for path, file in predicted.items():
            if path.startswith(_PATHS_IN_SCRATCH) and file.kind != "directory":
                self._write_predicted(session, path, file.content)
        if self._needs_update:
            session.say("output", "reading apt's package lists")
            self._update(session)
            self._needs_update = False

    def _write_predicted_keyring(self, session: Session, path: str, content: bytes) -> None:
        if self._keyrings.get(path) == content:
            return
        self.add_key(session, path, content)
        if path == _MAIN_KEYRING:
            self.options += ["-o", f"Dir::Etc::Trusted={self._temporary_folder(session)}{path}"]
        self._keyrings[path] = content
        self._written.clear()  # a source that was written earlier may name it
        self._needs_update = True

    def _write_predicted(self, session: Session, path: str, content: bytes | None) -> None:
        """Write a predicted file into the copy. One that will be removed is left empty."""
        if path in self._written and self._written[path] == content:
            return
        _write(session, self._temporary_folder(session) + path, self._with_scratch_keyrings(session, content or b""))
        self._written[path] = content
        if "sources.list" in path or path.startswith(APT_LOGINS):
            self._needs_update = True

    def _with_scratch_keyrings(self, session: Session, content: bytes) -> bytes:
        """Return a file's content, with each keyring that the copy has named by its path in the copy."""

        def path_to_use(keyring: re.Match[bytes]) -> bytes:
            in_scratch = self._temporary_folder(session) + keyring[0].decode()
            if session.call(remote.files.describe, path=in_scratch)["kind"] == "file":
                return in_scratch.encode()
            return keyring[0]

        return _KEYRING_PATH.sub(path_to_use, content)

    def _run_update(self, session: Session) -> list[str]:
        command = ["apt-get", *self.options, *apt_options(session), "-q", "update"]
        result = session.run_readonly(command, ENVIRONMENT, _UPDATE_TIMEOUT_SECONDS)
        return str(result["stderr"]).splitlines()

    def add_package_files(self, session: Session, package: str) -> None:
        session.output(["dpkg-deb", "-x", package, self._temporary_folder(session)])
        # The package may have overwritten predicted files, or brought a keyring that they name.
        self._written.clear()

    def add_key(self, session: Session, path: str, key: bytes) -> None:
        in_scratch = self._temporary_folder(session) + path
        session.call(remote.files.make_directory, path=posixpath.dirname(in_scratch))
        _write(session, in_scratch, key)

    def try_source(self, session: Session, predicted: dict[str, FileInfo], url: str) -> None:
        self.refresh(session, predicted)
        errors = self.errors_about(url)
        if errors:
            raise HostError(f"apt cannot read {url}", errors, "check the address, its key, and `mirror`")

    def plan(self, specs: Sequence[str], released: Collection[str] = ()) -> None:
        self._planned_specs += specs
        self._planned_releases.update(released)
