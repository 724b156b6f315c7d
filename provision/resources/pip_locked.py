"""Installing exactly the packages of a lock, with no solver."""

import base64
import html
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from provision.artifacts.network import Network
from provision.artifacts.staging import scratch_folder
from provision.model import pip_spec
from provision.model.change import RemoteFile
from provision.model.errors import HostError
from provision.model.facts import InstalledEnv
from provision.model.lock import Entries
from provision.remote.download import GONE
from provision.resources.pip_index import Download, offers, same_version
from provision.resources.pip_run import PipRun
from provision.resources.uv import install_with, uv_for
from provision.resources.vanished import REPUBLISHED_HINT, vanished
from provision.transport.session import CommandFailed, Session


def differing(locked: Entries, env: InstalledEnv | None) -> Entries:
    have = env.pip if env else {}
    return {name: entry for name, entry in locked.items() if not same_version(have.get(name, ""), entry["version"])}


def _requirement(name: str, entry: dict[str, str], declared: Sequence[str]) -> str:
    if "url" not in entry:
        return f"{name}=={entry['version']}"
    address, _, folder = entry["url"].partition("#")
    for url in (
        spec[spec.find("@") + 1 :].split()[0] if pip_spec.parse(spec) else spec for spec in declared if "://" in spec
    ):
        if pip_spec.origin(url) == entry["url"]:  # it has the credentials
            address = url.partition("#")[0]
    scheme, _, rest = address.partition("://")
    site, _, path = rest.partition("/")
    address = f"{scheme}://{site}/{path.partition('@')[0]}@{entry['commit']}" if "commit" in entry else address
    marks = [f"subdirectory={folder}"] * bool(folder) + [f"sha256={entry.get('sha256')}"] * ("sha256" in entry)
    return f"{name} @ {address}" + f"#{'&'.join(marks)}" * bool(marks)


@dataclass(frozen=True)
class LockedInstall:
    entries: Entries
    files: dict[str, RemoteFile]
    size: int

    @classmethod
    def find(cls, session: Session, entries: Entries, options: Sequence[str], python: str, env: str) -> "LockedInstall":
        versions = {name: entry["version"] for name, entry in entries.items() if "file" in entry}
        indexes = {name: entry["index"] for name, entry in entries.items() if "index" in entry}
        offered, network = offers(session, options, versions, indexes=indexes), Network.of(session)
        found: dict[str, Download] = {}
        for name, offer in offered.items():
            named = [each for each in offer.files if each.file == entries[name]["file"]]
            alike = [each for each in named if each.sha256 in (None, entries[name].get("sha256", each.sha256))]
            if named and not alike:
                raise HostError(f"{named[0].file} is not the file that was locked", [named[0].url], REPUBLISHED_HINT)
            if not alike and offer.errors:
                raise HostError(f"cannot look for {name}", offer.errors)
            if alike:  # several indexes may have the same file
                found[name] = max(alike, key=lambda each: network.has_cached(each.url.partition("#")[0]))
        files = {
            name: RemoteFile(each.url.partition("#")[0], entries[name].get("sha256")) for name, each in found.items()
        }
        sizes = dict(zip(files, network.sizes(session, [file.url for file in files.values()]), strict=True))
        if gone := {name: version for name, version in versions.items() if sizes.get(name, GONE) == GONE}:
            others = offers(session, options, gone, True, indexes)
            usable = {
                n: [f.version for f in others[n].files if f.suits(python) and f.file != entries[n]["file"]]
                for n in gone
            }
            hint = f"name the version to take in the env's `pip` list, or run `provision lock --update --only {env}`"
            raise vanished(((name, version, usable[name]) for name, version in gone.items()), hint)
        return cls(entries, files, sum(filter(None, sizes.values())))

    def _install_wheels(self, pip: PipRun, specs: Sequence[str], links: str, may_use_uv: bool) -> None:
        wheels = {name: self.entries[name] for name, file in self.files.items() if file.url.endswith(".whl")}
        if uv := may_use_uv and uv_for(pip, wheels):
            with suppress(CommandFailed):  # pip has the last word, over whatever uv left
                install_with(uv, pip, wheels, links)
                return
        pip("install", *["--ignore-installed"] * bool(uv), "--no-deps", "--no-index", "--find-links", links, *specs)

    def install(self, pip: PipRun, options: Sequence[str], declared: Sequence[str], outgoing: Sequence[str]) -> None:
        """From a page of links: unlike a path, that leaves no trace in `pip freeze`."""
        specs = {name: _requirement(name, entry, declared) for name, entry in self.entries.items()}
        wheels = [specs.pop(name) for name, file in self.files.items() if file.url.endswith(".whl")]
        urls = [file.url + f"#sha256={file.sha256}" * bool(file.sha256) for file in self.files.values()]
        page = "".join(f'<a href="{html.escape(url)}">{html.escape(url.rpartition("/")[2])}</a>\n' for url in urls)
        with scratch_folder(pip.session) as folder:
            links = f"{folder}/locked.html"
            pip.session.do("write", path=links, content=base64.b64encode(f"<!DOCTYPE html>\n{page}".encode()).decode())
            if outgoing and wheels:  # a failed download must not leave the env with neither
                downloads = f"{pip.settings['TMPDIR']}/downloads"
                pip("download", "--no-deps", "--no-index", "--find-links", links, "-d", downloads, *wheels)
                links = downloads
            if outgoing:
                pip("uninstall", "-y", *outgoing)
            if wheels:
                self._install_wheels(pip, wheels, links, may_use_uv=not outgoing)
            if specs:  # what must be built needs the index for its build tools
                pip("install", "--no-deps", *options, "--find-links", f"{folder}/locked.html", *specs.values())
