"""Package files: what apt's lists say about them, and fetching them without installing."""

import fnmatch
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from provision import remote
from provision.downloads.session import Session
from provision.downloads.tools import apt_options, fetching
from provision.model.change import PackageMove, RemoteFile
from provision.resources.apt.run import DOWNLOAD_AS_ROOT, ENVIRONMENT

ARCHIVES = "/var/cache/apt/archives"

_COPY_TIMEOUT_SECONDS = 3600
_FIELD = re.compile(r"(?m)^([\w-]+): (.*)$")
# Matches `'https://example.org/tree_2.1_amd64.deb' tree_2.1_amd64.deb 47100 SHA256:ab12`.
_PRINTED_URI = re.compile(r"(?m)^'(https?://\S+)' \S+ \d+ ?(?:SHA256:(\w+))?")
# A toolkit's packages end in its version, as in cuda-nvcc-12-8.
_TOOLKIT_SUFFIX = re.compile(r"-\d+-\d+$")
# Runs its arguments in a subfolder and then moves the files up, so that a half file is never taken for a whole one.
_DOWNLOAD_THEN_MOVE = (
    'rm -rf .incoming && mkdir .incoming && cd .incoming && "$@" && mv ./*.deb .. && rmdir ../.incoming'
)


@dataclass(frozen=True)
class PackageRecord:
    """What `apt-cache show` says about one version of a package."""

    download: int | None  # the size of its file in bytes, or None where no repository offers it
    installed: int  # the bytes that it takes once installed
    sha256: str | None = None
    needs: frozenset[str] = frozenset()  # the packages that apt would bring with it


def _dependencies(fields: Mapping[str, str]) -> frozenset[str]:
    names = set()
    for field in ("Pre-Depends", "Depends", "Recommends"):
        for relation in fields.get(field, "").split(","):
            if relation.strip():
                # Of alternatives, only the first counts, since that is the one that apt would choose.
                names.add(relation.split()[0])
    return frozenset(names)


def _parse_record(fields: Mapping[str, str]) -> PackageRecord:
    return PackageRecord(
        download=int(fields["Size"]) if "Filename" in fields else None,
        installed=int(fields.get("Installed-Size", 0)) * 1024,
        sha256=fields.get("SHA256"),
        needs=_dependencies(fields),
    )


def package_records(
    session: Session, options: Iterable[str], versions: Iterable[tuple[str, str]]
) -> dict[tuple[str, str], PackageRecord]:
    """Return apt's record for each pair of a name and a version. A pair that apt does not know is left out."""
    wanted = list(versions)
    if not wanted:
        return {}
    wanted_names = {name for name, _ in wanted}
    specs = [f"{name}={version}" for name, version in wanted]
    result = session.call(remote.commands.run, argv=["apt-cache", *options, "show", *specs])

    records: dict[tuple[str, str], PackageRecord] = {}
    for paragraph in result["stdout"].split("\n\n"):
        fields = dict(_FIELD.findall(paragraph))
        name = fields.get("Package")
        if not name:
            continue
        with_architecture = f"{name}:{fields.get('Architecture')}"
        if with_architecture in wanted_names:
            name = with_architecture
        record = _parse_record(fields)
        # An installed version may be shown twice. The repository's record says more than dpkg's.
        if record.download is not None or (name, fields["Version"]) not in records:
            records[name, fields["Version"]] = record
    return records


def download_urls(session: Session, options: Iterable[str], versions: Mapping[str, str]) -> tuple[RemoteFile, ...]:
    """Return the URL and the digest of each of these packages that apt would fetch over HTTP or HTTPS."""
    if not versions:
        return ()
    specs = [f"{name}={version}" for name, version in versions.items()]
    command = ["apt-get", *options, "-o", "Acquire::ForceHash=SHA256", "--print-uris", "download", *specs]
    result = session.call(remote.commands.run, argv=command)
    return tuple(RemoteFile(url, digest or None) for url, digest in _PRINTED_URI.findall(result["stdout"]))


def _file_pattern(name: str, version: str) -> str:
    """Return a pattern for the name that apt gives to a downloaded package."""
    package, _, architecture = name.partition(":")
    any_but_i386 = "[!i]*"
    return f"{package}_{version.replace(':', '%3a')}_{architecture or any_but_i386}.deb"


def already_fetched(session: Session, folder: str, versions: Mapping[str, str]) -> dict[str, str]:
    """Return the path of each of these packages' files that the folder has."""
    if not versions:
        return {}
    patterns = {name: f"{folder}/{_file_pattern(name, version)}" for name, version in versions.items()}
    paths = [found["path"] for found in session.call(remote.files.find, patterns=list(patterns.values()))]
    fetched = {}
    for name, pattern in patterns.items():
        matching = fnmatch.filter(paths, pattern)
        if matching:
            fetched[name] = matching[0]
    return fetched


def download(session: Session, versions: Mapping[str, str], folder: str, options: Iterable[str] = ()) -> None:
    """Put these packages' files into a folder. Those that apt's cache has are copied from there."""
    session.call(remote.files.make_directory, path=folder)
    present = already_fetched(session, folder, versions)
    missing = {name: version for name, version in versions.items() if name not in present}
    cached = already_fetched(session, ARCHIVES, missing)
    if cached:
        session.output(["cp", "-t", folder, *cached.values()], timeout=_COPY_TIMEOUT_SECONDS)

    specs = [f"{name}={version}" for name, version in missing.items() if name not in cached]
    if not specs:
        return
    apt_download = ["apt-get", *options, *apt_options(session), "-q", *DOWNLOAD_AS_ROOT, "download", *specs]
    command = ["sh", "-c", _DOWNLOAD_THEN_MOVE, "sh", *apt_download]
    fetching(session, lambda: session.run_job(command, ENVIRONMENT, folder))


def space_for(moves: Iterable[PackageMove], sizes: Mapping[tuple[str, str], PackageRecord]) -> dict[str, int]:
    """Return the bytes that these moves need, by folder. What is removed does not count, since apt may unpack first."""
    needed: dict[str, int] = {}
    for move in moves:
        new = sizes.get((move.name, move.after or ""))
        if new is None:
            continue
        old = sizes.get((move.name, move.before or ""))
        old_bytes = old.installed if old else 0
        folder = "/usr/local" if _TOOLKIT_SUFFIX.search(move.name) else "/usr"
        needed[folder] = needed.get(folder, 0) + max(new.installed - old_bytes, 0)
    return needed
