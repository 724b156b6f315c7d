"""Installing exactly the conda packages of a lock, with no solver."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import unquote

from provision import remote
from provision.downloads.session import Session
from provision.facts.envs import missing_conda_dependencies
from provision.model.change import RemoteFile, abridged
from provision.model.errors import HostError
from provision.model.facts import InstalledEnv
from provision.model.lock import Entries, conda_release
from provision.remote.addresses import GONE
from provision.resources.vanished import INCOMPLETE_LOCK_HINT, REPUBLISHED_HINT, vanished_error

_ANACONDAS_CHANNELS = re.compile(r"https://(repo\.anaconda\.com|conda\.anaconda\.org/(main|anaconda|r|free))/")
_PYTHON_OF_BUILD = re.compile(r"py\d+")  # `py311` in the build `py311h459d7ec_1`


def entries_not_installed(locked: Entries, env: InstalledEnv | None) -> Entries:
    """Return the lock's entries that the env lacks, or has in another version or build."""
    installed = env.conda if env else {}
    return {name: entry for name, entry in locked.items() if installed.get(name) != conda_release(entry["url"])}


def packages_under_tos(locked: Entries) -> list[str]:
    """Return the names of the locked packages that are under Anaconda's Terms of Service."""
    return [name for name, entry in locked.items() if _ANACONDAS_CHANNELS.match(entry["url"])]


def require_as_locked(session: Session, prefix: str, locked: Entries, is_whole: bool) -> None:
    """Check what conda made of an explicit list, since it checks no dependency and no SHA-256 there itself.

    `is_whole` says that nothing will be installed after the lock, so that the lock has to have every dependency.
    """
    installed = session.call(remote.env_needs.conda_needs, prefix=prefix)
    for name, entry in locked.items():
        file_name = unquote(entry["url"].rpartition("/")[2])
        record = installed.get(name, {})
        if record.get("fn") != file_name:
            continue  # a release that was there already may have come in conda's other format
        digest = record.get("sha256")
        if digest and "sha256" in entry and digest != entry["sha256"]:
            cause = f"it has the SHA-256 {digest}, and the lock has {entry['sha256']}"
            raise HostError(f"{file_name} is not the file that was locked", [cause], REPUBLISHED_HINT)

    if not is_whole:
        return
    causes = []
    for dependency in missing_conda_dependencies(installed):
        if dependency.needed_by in locked:
            causes.append(f"{dependency.needed_by} needs {dependency.name}, which the lock lacks")
    if causes:
        raise HostError("the lock is incomplete", causes, INCOMPLETE_LOCK_HINT)


def _other_releases(name: str, locked_url: str, file_names: Iterable[str]) -> list[str]:
    """Return, as `VERSION BUILD`, the other releases among these files that are for the same Python."""
    locked_version, locked_build = conda_release(locked_url)
    python = _PYTHON_OF_BUILD.match(locked_build)
    releases = []
    for file_name in file_names:
        package, _, _ = file_name.rsplit("-", 2)
        version, build = conda_release(file_name)
        if package != name or (version, build) == (locked_version, locked_build):
            continue
        if not python or build.startswith(python[0]):
            releases.append(f"{version} {build}")
    return releases


def _vanished_error(session: Session, gone: dict[str, str], env_name: str) -> HostError:
    """Return the error for packages whose URL is gone, with what their channels have instead."""
    names = "|".join(re.escape(name) for name in gone)
    # A key of repodata.json, such as `"six-1.16.0-py_0.conda":`.
    pattern = rf'"(?:{names})-[^-"]+-[^-"]+\.(?:conda|tar\.bz2)" *:'
    searches = [(url.rpartition("/")[0] + "/repodata.json", pattern) for url in gone.values()]
    answers = session.network.search(session, searches)

    packages = []
    for (name, url), answer in zip(gone.items(), answers, strict=True):
        file_names = [key.strip('": ') for key in answer["found"]]
        locked_release = " ".join(conda_release(url))
        packages.append((name, locked_release, _other_releases(name, url, file_names)))
    hint = f"name the version to take in the env's `conda` list, or run `provision lock --update --only {env_name}`"
    return vanished_error(packages, hint)


def _require_no_gated_packages(entries: Entries, env_name: str) -> None:
    if names := packages_under_tos(entries):
        raise HostError(
            "the lock has packages from channels under Anaconda's Terms of Service",
            [abridged(names)],
            hint=f"read the terms and set `conda: {{accept_tos: true}}`, "
            f"or run `provision lock --update --only {env_name}`",
        )


@dataclass(frozen=True)
class LockedInstall:
    """The files that bring an env to what a lock says."""

    lines: list[str]  # of conda's explicit list: URL#MD5
    files: tuple[RemoteFile, ...]
    size: int  # in bytes, of those whose size is known

    @classmethod
    def find(cls, session: Session, entries: Entries, accept_tos: bool, env_name: str) -> "LockedInstall":
        """Look for the entries' files on the preferred mirror, and raise an error if any is gone."""
        if not accept_tos:
            _require_no_gated_packages(entries, env_name)
        network = session.network
        # Python goes first, since other packages' files are placed by its version.
        names = sorted(entries, key=lambda name: name != "python")
        urls = {name: network.sites.preferred(entries[name]["url"]) for name in names}
        sizes = dict(zip(names, network.sizes(session, list(urls.values())), strict=True))
        gone = {name: url for name, url in urls.items() if sizes[name] == GONE}
        if gone:
            raise _vanished_error(session, gone, env_name)

        lines = []
        files = []
        for name, url in urls.items():
            entry = entries[name]
            lines.append(f"{url}#{entry['md5']}" if "md5" in entry else url)
            files.append(RemoteFile(url, entry.get("sha256")))
        return cls(lines, tuple(files), sum(size for size in sizes.values() if size))
