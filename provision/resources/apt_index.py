"""Asking apt what it would do: on the host's own lists, or on a scratch copy that leaves the host untouched."""

import base64
import re
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase

from provision.artifacts.network import Network
from provision.artifacts.tools import apt_options
from provision.facts.origins import Offer, parse_offers
from provision.model.errors import HostError
from provision.resources.apt_run import ENVIRONMENT, ONLY_WHAT_IS_NAMED, apt_get
from provision.resources.apt_transaction import Transaction, parse_simulation
from provision.resources.private_file import APT_LOGINS
from provision.resources.state import FileInfo
from provision.transport.session import CommandFailed, Session

_SCRATCH_CONFIG = """\
Dir::Etc::SourceList "{0}/etc/apt/sources.list";
Dir::Etc::SourceParts "{0}/etc/apt/sources.list.d";
Dir::Etc::PreferencesParts "{0}/etc/apt/preferences.d";
Dir::Etc::NetrcParts "{0}/etc/apt/auth.conf.d";
Dir::State::Lists "{0}/lists";
Dir::Cache "{0}/cache";
Dir::Log "{0}/cache";
Debug::NoLocking "true";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"""
_COPY_APT = """cd "$1" && chmod 755 . && mkdir -p etc/apt/sources.list.d etc/apt/preferences.d lists/partial cache
cp -aL /etc/apt/sources.list /etc/apt/sources.list.d /etc/apt/preferences.d etc/apt/
mkdir -m 700 etc/apt/auth.conf.d && cp -aL /etc/apt/auth.conf.d/* etc/apt/auth.conf.d/
find /var/lib/apt/lists -maxdepth 1 -type f -name '*_*' -exec cp -p -t lists {} +"""
# After an interruption, dpkg's latest work is only in this journal. dpkg-query reads it, and apt does not.
DPKG_JOURNAL = "/var/lib/dpkg/updates/[0-9]*"
_STATUS_WITH_JOURNAL = "dpkg-query --status $(dpkg-query -W -f '${binary:Package} ')"
_SIMULATED_FILES = ("/etc/apt/sources.list", "/etc/apt/preferences.d/", APT_LOGINS)


class Unsolvable(HostError):
    """apt finds no way to do what was asked."""


def package_in(spec: str) -> str:
    """Return the name in `name`, `name=version` or `name-`."""
    return re.sub(r"=.*|-$", "", spec)


class AptIndex:
    """The host's own package lists, refreshed when its sources have changed."""

    def __init__(self, pins: Mapping[str, str]) -> None:
        """`pins` are versions that outrank every other, for whichever of those packages get installed."""
        self.pins = pins
        self.options: list[str] = []
        self.will_be_mended = False  # while planning: an earlier task finishes an interrupted dpkg
        self._folder: str | None = None
        self.refresh_errors: list[str] = []
        self._fingerprint: object = None
        self._was_interrupted: bool | None = None
        self._planned: list[str] = []
        self._released: set[str] = set()

    def _write(self, session: Session, path: str, content: bytes) -> None:
        attributes = {"mode": 0o600} if APT_LOGINS in path else {}
        session.do("write", path=path, content=base64.b64encode(content).decode(), attributes=attributes)

    def _pin(self, session: Session) -> None:
        """apt reads its main preferences file first, and the first match wins."""
        own = FileInfo.of(session.do("describe", path="/etc/apt/preferences", follow=True, content=1 << 20))
        pins = "".join(
            f"Package: {name}\nPin: version {version}\nPin-Priority: 1002\n\n" for name, version in self.pins.items()
        )
        self._write(session, f"{self._folder}/pins", pins.encode() + (own.content or b""))
        self.options += ["-o", f"Dir::Etc::Preferences={self._folder}/pins"]

    def _root(self, session: Session) -> str:
        """Return a temporary folder, for the pins and for edited copies of dpkg's status."""
        if self._folder is None:
            self._folder = str(session.do("temporary_folder"))
            if self.pins:
                self._pin(session)
        return self._folder

    def without_refresh(self, session: Session) -> None:
        """Get ready to simulate on the lists as they are."""
        if self.pins:
            self._root(session)

    def refresh(self, session: Session, predicted: dict[str, FileInfo]) -> None:
        self.without_refresh(session)
        patterns = [
            "/etc/apt/sources.list",
            "/etc/apt/sources.list.d/*",
            "/etc/apt/*/*.gpg",
            f"{APT_LOGINS}/*",
            "/usr/share/keyrings/*",
        ]
        fingerprint = [(found["path"], found["changed"]) for found in session.do("find", patterns=patterns)]
        if fingerprint != self._fingerprint:
            self._update(session)
            self._fingerprint = fingerprint

    def _update(self, session: Session) -> None:
        failures = Network.of(session).failures
        start = len(failures)
        # One dead repository should not block packages that come from the others.
        try:
            lines = self._run_update(session)
        except CommandFailed as error:
            lines = error.lines
        self.refresh_errors = [line for line in lines if line.startswith(("E:", "W: Failed", "W: GPG"))]
        self.refresh_errors[:0] = failures[start:][:1]

    def _run_update(self, session: Session) -> list[str]:
        return apt_get(session, ["update"])

    def add_package_files(self, session: Session, package: str) -> None:
        """Take in the keys and pins that a repository's package will bring."""

    def add_key(self, session: Session, path: str, key: bytes) -> None:
        """Take in a keyring that an earlier task will have written."""

    def try_source(self, session: Session, predicted: dict[str, FileInfo], url: str) -> None:
        """Fail if apt could not read this repository once the predicted files are written."""

    def plan(self, specs: Sequence[str], released: Collection[str] = ()) -> None:
        """Let later simulations count on these, and on the holds that were released for them."""

    def offers(self, session: Session, names: Collection[str]) -> dict[str, list[Offer]]:
        if not names:
            return {}
        return parse_offers(session.output(["apt-cache", *self.options, "policy", *names], {"LC_ALL": "C"}))

    def exact(self, session: Session, spec: str, may_downgrade: bool = False) -> str:
        """Turn `name=1.2*` into the best version that matches: the highest priority, then the newest.

        Of `name=1.2*|1-*`, the second pattern is used only if no version matches the first.
        """
        name, _, patterns = spec.partition("=")
        if not re.search(r"[*?\[|]", patterns):
            return spec
        offers = next(iter(self.offers(session, [name]).values()), [])
        for pattern in patterns.split("|"):
            fitting = [offer for offer in offers if fnmatchcase(offer.version.split(":")[-1], pattern)]
            if may_downgrade:  # the installed version may be another origin's, which no repository has now
                fitting = [offer for offer in fitting if offer.origins] or fitting
            if fitting:
                return f"{name}={max(fitting, key=lambda offer: offer.priority).version}"
        offered = ", ".join(offer.version for offer in offers[:12]) or "none"
        causes = [f"its versions: {offered}", *self.refresh_errors]
        raise HostError(f"apt has no {name} at {patterns}", causes, "choose a version that the repository has")

    def _edited_status(self, session: Session, released: Collection[str], mended: Collection[str] = ()) -> list[str]:
        """Return the options for a copy of dpkg's status with some holds released, and some relations dropped.

        `--ignore-hold` would not do, since apt's solver 3.0 takes no notice of it.
        """
        edits = [rf"/^Package: {name.partition(':')[0]}$/,/^$/s/^Status: hold/Status: install/" for name in released]
        for name in mended:
            edits.append(rf"/^Package: {name}$/,/^$/{{/^\(Pre-Depends\|Depends\|Breaks\|Conflicts\):/d}}")
        if self._was_interrupted is None:
            self._was_interrupted = bool(session.do("find", patterns=[DPKG_JOURNAL]))
        if not edits and not self._was_interrupted:
            return []
        status = _STATUS_WITH_JOURNAL if self._was_interrupted else "cat /var/lib/dpkg/status"
        copy = f"{self._root(session)}/status"
        session.output(["sh", "-c", f'{status} | sed "$1" > "$2"', "sh", ";".join(edits), copy])
        return ["-o", f"Dir::State::status={copy}"]

    def _broken_packages(self, session: Session) -> list[str]:
        command = ["apt-get", *self.options, *self._edited_status(session, ()), "-s", "check"]
        listing = session.look(command, ENVIRONMENT, 600)["stdout"]
        return re.findall(r"(?m)^ ([a-z0-9+.-]+)(?::\w+)? : ", listing)

    def on_a_bare_system(self, session: Session, options: Sequence[str], specs: Sequence[str]) -> dict[str, str]:
        """Return all that these packages would bring if nothing were installed, or nothing if apt cannot tell."""
        empty = f"{self._root(session)}/empty-status"
        self._write(session, empty, b"")
        command = ["apt-get", *self.options, "-s", *options, "-o", f"Dir::State::status={empty}", "install", *specs]
        return parse_simulation(session.look(command, ENVIRONMENT, 600)["stdout"]).installs

    def simulate(
        self, session: Session, options: Sequence[str], verb: str, specs: Sequence[str], released: Collection[str] = ()
    ) -> Transaction:
        """`released` are held packages that may change."""
        earlier = []
        if verb == "install":
            named = set(map(package_in, specs))
            # Where two earlier tasks name one package, the later has the last word.
            latest = {package_in(spec): spec for spec in self._planned}
            earlier = [spec for name, spec in latest.items() if name not in named]
            released = {*released, *self._released}
        arguments = ["-s", *ONLY_WHAT_IS_NAMED, *options, verb, *earlier, *specs]
        status = self._edited_status(session, released)
        result = session.look(["apt-get", *self.options, *status, *arguments], ENVIRONMENT, 600)
        if earlier and "Unmet dependencies" in result["stderr"]:
            # While any package is broken, apt adds no dependencies. Earlier tasks will have mended those.
            status = self._edited_status(session, released, self._broken_packages(session))
            result = session.look(["apt-get", *self.options, *status, *arguments], ENVIRONMENT, 600)
        if result["status"] or re.search(r"Note, selecting .* for (regex|glob)", result["stdout"]):
            said = [line.strip() for line in (result["stdout"] + result["stderr"]).splitlines()]
            causes = [line for line in said if re.search(r"^E:|Depends:|Conflicts:|Breaks:|for regex", line)]
            message = f"apt cannot {verb} {', '.join(specs[:5])}".strip()
            raise Unsolvable(message, list(dict.fromkeys([*causes[:8], *self.refresh_errors[:4]])))
        return parse_simulation(result["stdout"])

    def close(self, session: Session) -> None:
        if self._folder:
            session.do("remove", path=self._folder)


class ScratchAptIndex(AptIndex):
    """A temporary copy, with the sources and pins that earlier tasks will have written."""

    def __init__(self, pins: Mapping[str, str]) -> None:
        super().__init__(pins)
        self._written: dict[str, bytes | None] = {}
        self._stale = True

    def _root(self, session: Session) -> str:
        if self._folder is None:
            self._folder = str(session.do("temporary_folder"))
            session.look(["sh", "-c", _COPY_APT, "sh", self._folder])
            self._write(session, f"{self._folder}/apt.conf", _SCRATCH_CONFIG.format(self._folder).encode())
            self.options = ["-c", f"{self._folder}/apt.conf"]
            if self.pins:
                self._pin(session)
        return self._folder

    def without_refresh(self, session: Session) -> None:
        self._root(session)

    def add_package_files(self, session: Session, package: str) -> None:
        session.output(["dpkg-deb", "-x", package, self._root(session)])
        self._written.clear()

    def add_key(self, session: Session, path: str, key: bytes) -> None:
        session.do("make_directory", path=self._root(session) + path.rpartition("/")[0])
        self._write(session, self._root(session) + path, key)

    def refresh(self, session: Session, predicted: dict[str, FileInfo]) -> None:
        root = self._root(session)

        def to_scratch(key: re.Match[bytes]) -> bytes:
            moved = root + key[0].decode()
            return moved.encode() if session.do("describe", path=moved)["kind"] == "file" else key[0]

        for path, info in predicted.items():
            if (
                path.startswith(_SIMULATED_FILES)
                and info.kind != "directory"
                and self._written.get(path, b"\0") != info.content
            ):
                self._write(
                    session,
                    root + path,
                    re.sub(rb"/usr/share/keyrings/[\w.-]+", to_scratch, info.content or b""),
                )
                self._written[path] = info.content
                self._stale |= "sources.list" in path or path.startswith(APT_LOGINS)
        if self._stale:
            session.say("output", "reading apt's package lists")
            self._update(session)
            self._stale = False

    def try_source(self, session: Session, predicted: dict[str, FileInfo], url: str) -> None:
        self.refresh(session, predicted)
        address = url.partition("://")[2].rpartition("@")[2].rstrip("/")
        if errors := [line for line in self.refresh_errors if address in line or "list of sources" in line]:
            raise HostError(f"apt cannot read {url}", errors[:4], "check the address, and `mirror`")

    def _run_update(self, session: Session) -> list[str]:
        result = session.look(["apt-get", *self.options, *apt_options(session), "-q", "update"], ENVIRONMENT, 1800)
        return str(result["stderr"]).splitlines()

    def plan(self, specs: Sequence[str], released: Collection[str] = ()) -> None:
        self._planned += specs
        self._released.update(released)
