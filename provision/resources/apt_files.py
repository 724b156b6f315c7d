"""Package files: their sizes, and fetching them without installing."""

import fnmatch
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from provision.artifacts.tools import apt_options, fetching
from provision.model.change import PackageMove, RemoteFile
from provision.resources.apt_run import ENVIRONMENT
from provision.transport.session import Session

ARCHIVES = "/var/cache/apt/archives"


@dataclass(frozen=True)
class Listed:
    download: int | None  # None where no repository offers it
    installed: int
    sha256: str | None = None
    needs: frozenset[str] = frozenset()  # the packages that apt would bring with it


def file_pattern(name: str, version: str) -> str:
    """As apt names a downloaded file."""
    package, _, arch = name.partition(":")
    return f"{package}_{version.replace(':', '%3a')}_{arch or '[!i]*'}.deb"


def _needs(fields: Mapping[str, str]) -> frozenset[str]:
    """Of alternatives, only the first counts, since that is the one that apt would choose."""
    relations = ",".join(fields.get(name, "") for name in ("Pre-Depends", "Depends", "Recommends"))
    return frozenset(relation.split()[0] for relation in relations.split(",") if relation.strip())


def listed(
    session: Session, options: Iterable[str], versions: Iterable[tuple[str, str]]
) -> dict[tuple[str, str], Listed]:
    found: dict[tuple[str, str], Listed] = {}
    wanted = list(versions)
    shown = session.do("run", argv=["apt-cache", *options, "show", *(f"{n}={v}" for n, v in wanted)]) if wanted else {}
    for paragraph in shown.get("stdout", "").split("\n\n"):
        fields = dict(re.findall(r"(?m)^([\w-]+): (.*)$", paragraph))
        foreign = f"{fields.get('Package')}:{fields.get('Architecture')}"
        name = foreign if any(foreign == name for name, _ in wanted) else fields.get("Package", "")
        entry = Listed(
            int(fields["Size"]) if "Filename" in fields else None,
            int(fields.get("Installed-Size", 0)) << 10,
            fields.get("SHA256"),
            _needs(fields),
        )
        if name and (entry.download is not None or (name, fields["Version"]) not in found):
            found[name, fields["Version"]] = entry
    return found


def addresses(session: Session, options: Iterable[str], versions: Mapping[str, str]) -> tuple[RemoteFile, ...]:
    command = ["apt-get", *options, "-o", "Acquire::ForceHash=SHA256", "--print-uris", "download"]
    shown = session.do("run", argv=[*command, *(f"{n}={v}" for n, v in versions.items())]) if versions else {}
    rows = re.findall(r"(?m)^'(https?://\S+)' \S+ \d+ ?(?:SHA256:(\w+))?", shown.get("stdout", ""))
    return tuple(RemoteFile(url, digest or None) for url, digest in rows)


def already_fetched(session: Session, folder: str, versions: Mapping[str, str]) -> dict[str, str]:
    """Each package's file, where the folder has it."""
    patterns = {name: f"{folder}/{file_pattern(name, version)}" for name, version in versions.items()}
    paths = [found["path"] for found in session.do("find", patterns=list(patterns.values()))]
    return {name: found[0] for name, pattern in patterns.items() if (found := fnmatch.filter(paths, pattern))}


def download(session: Session, versions: Mapping[str, str], folder: str, options: Iterable[str] = ()) -> None:
    """Into a folder, from apt's cache where that has them."""
    session.do("make_directory", path=folder)
    missing = _without(versions, already_fetched(session, folder, versions))
    cached = already_fetched(session, ARCHIVES, missing) if missing else {}
    if cached:
        session.output(["cp", "-t", folder, *cached.values()], timeout=3600)
    if specs := [f"{name}={version}" for name, version in _without(missing, cached).items()]:
        # A half file must not be taken for a whole one, so they move in afterwards.
        script = 'rm -rf .incoming && mkdir .incoming && cd .incoming && "$@" && mv ./*.deb .. && rmdir ../.incoming'
        command = [
            "apt-get",
            *options,
            *apt_options(session),
            "-q",
            "-o",
            "APT::Sandbox::User=root",
            "download",
            *specs,
        ]
        fetching(session, lambda: session.change(["sh", "-c", script, "sh", *command], ENVIRONMENT, folder))


def _without(versions: Mapping[str, str], names: Iterable[str]) -> dict[str, str]:
    return {name: version for name, version in versions.items() if name not in names}


def space_for(moves: Iterable[PackageMove], sizes: Mapping[tuple[str, str], Listed]) -> dict[str, int]:
    """Bytes by folder. What is removed does not count, since apt may unpack first."""
    needed: dict[str, int] = {}
    for move in moves:
        new, old = (sizes.get((move.name, version or "")) for version in (move.after, move.before))
        if new:
            folder = "/usr/local" if re.search(r"-\d+-\d+$", move.name) else "/usr"
            needed[folder] = needed.get(folder, 0) + max(new.installed - (old.installed if old else 0), 0)
    return needed
