"""Installing exactly the conda packages of a lock, with no solver."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from provision.artifacts.network import Network
from provision.facts.parsers import missing_conda_dependencies
from provision.model.change import RemoteFile
from provision.model.errors import HostError
from provision.model.facts import InstalledEnv
from provision.model.lock import Entries, conda_release
from provision.remote.download import GONE
from provision.resources.check_packages import INCOMPLETE_LOCK_HINT
from provision.resources.vanished import REPUBLISHED_HINT, vanished
from provision.transport.session import Session

_GATED = re.compile(r"https://(repo\.anaconda\.com|conda\.anaconda\.org/(main|anaconda|r|free))/")


def differing(locked: Entries, env: InstalledEnv | None) -> Entries:
    have = env.conda if env else {}
    return {name: entry for name, entry in locked.items() if have.get(name) != conda_release(entry["url"])}


def gated(locked: Entries) -> list[str]:
    """Those under Anaconda's Terms of Service."""
    return [name for name, entry in locked.items() if _GATED.match(entry["url"])]


def require_as_locked(session: Session, prefix: str, locked: Mapping[str, Any], is_whole: bool) -> None:
    """Look at what conda made of an explicit list, in which it checks no dependency and no SHA-256."""
    installed = session.do("conda_needs", prefix=prefix)
    for name, entry in locked.items():
        file, record = unquote(entry["url"].rpartition("/")[2]), installed.get(name, {})
        # A release that was there already may have come in conda's other format.
        found = record.get("sha256") if record.get("fn") == file else None
        if found and found != entry.get("sha256", found):
            cause = f"it has the SHA-256 {found}, and the lock has {entry['sha256']}"
            raise HostError(f"{file} is not the file that was locked", [cause], REPUBLISHED_HINT)
    missing = [each for each in missing_conda_dependencies(installed) if each.needed_by in locked]
    if missing and is_whole:
        causes = [f"{each.needed_by} needs {each.name}, which the lock lacks" for each in missing]
        raise HostError("the lock is incomplete", causes, INCOMPLETE_LOCK_HINT)


def _alternatives(session: Session, gone: dict[str, str]) -> Iterator[tuple[str, str, list[str]]]:
    names = "|".join(map(re.escape, gone))
    pattern = rf'"(?:{names})-[^-"]+-[^-"]+\.(?:conda|tar\.bz2)" *:'
    searches = [(url.rpartition("/")[0] + "/repodata.json", pattern) for url in gone.values()]
    for (name, url), answer in zip(gone.items(), Network.of(session).search(session, searches), strict=True):
        files = [found.split('"')[1] for found in answer["found"]]
        releases = [conda_release(file) for file in files if file.rsplit("-", 2)[0] == name]
        own = conda_release(url)
        python = re.match(r"py\d+", own[1])
        fitting = [each for each in releases if each != own and each[1].startswith(python[0] if python else "")]
        yield name, " ".join(own), [" ".join(release) for release in fitting]


@dataclass(frozen=True)
class LockedInstall:
    lines: list[str]  # of an explicit list
    files: tuple[RemoteFile, ...]
    size: int

    @classmethod
    def find(cls, session: Session, entries: Entries, accept_tos: bool, env: str) -> "LockedInstall":
        if not accept_tos and (names := gated(entries)):
            message = f"the lock has {len(names)} packages from channels under Anaconda's Terms of Service"
            hint = (
                f"read the terms and set `conda: {{accept_tos: true}}`, or run `provision lock --update --only {env}`"
            )
            raise HostError(message, hint=hint)
        network = Network.of(session)
        # Python goes first, since other packages' files are placed by its version.
        urls = {name: network.sites.preferred(entries[name]["url"]) for name in sorted(entries, key="python".__ne__)}
        sizes = dict(zip(urls, network.sizes(session, list(urls.values())), strict=True))
        if gone := {name: url for name, url in urls.items() if sizes[name] == GONE}:
            hint = f"name the version to take in the env's `conda` list, or run `provision lock --update --only {env}`"
            raise vanished(_alternatives(session, gone), hint)
        return cls(
            [url + f"#{entries[name].get('md5')}" * ("md5" in entries[name]) for name, url in urls.items()],
            tuple(RemoteFile(url, entries[name].get("sha256")) for name, url in urls.items()),
            sum(filter(None, sizes.values())),
        )
