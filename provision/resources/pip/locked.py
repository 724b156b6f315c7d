"""Installing exactly the Python packages of a lock, with no solver."""

import html
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from provision import remote
from provision.downloads.session import Session
from provision.downloads.staging import scratch_folder
from provision.model import pip_spec
from provision.model.change import RemoteFile
from provision.model.errors import HostError
from provision.model.facts import InstalledEnv
from provision.model.lock import Entries
from provision.model.versions import in_range
from provision.remote.addresses import GONE
from provision.remote.wire import encode
from provision.resources.pip.index import IndexFile, Offer, find_files, same_version
from provision.resources.pip.run import PipRun
from provision.resources.pip.uv import WORTH_UV_BYTES, LockedWheel, fetch_uv, gather_wheels, install_with_uv, suits_uv
from provision.resources.vanished import REPUBLISHED_HINT, vanished_error


def _is_installed(name: str, entry: dict[str, str], env: InstalledEnv) -> bool:
    if name not in env.pip:
        return False
    if "accepts" in entry:  # the solver could not know which version conda would bring
        return in_range(env.pip[name], entry["accepts"])
    if "solved" in entry and "url" in entry:
        return env.origins.get(name) == entry["url"]
    return same_version(env.pip[name], entry["version"])


def entries_not_installed(locked: Entries, env: InstalledEnv | None) -> Entries:
    """Return the lock's entries that the env lacks, or has in another version."""
    return {name: entry for name, entry in locked.items() if env is None or not _is_installed(name, entry, env)}


def _url_in(spec: str) -> str:
    """Return the URL of a requirement that is either `NAME @ URL ; MARKER` or a bare URL."""
    if not pip_spec.parse(spec):
        return spec
    after_name = spec[spec.find("@") + 1 :]
    return after_name.split()[0]


def with_credentials(locked_url: str, declared: Sequence[str]) -> str:
    """Return a locked URL as the inventory writes it, since the lock has it without its credentials."""
    declared_urls = [_url_in(spec) for spec in declared if "://" in spec]
    for url in reversed(declared_urls):
        if pip_spec.origin(url) == locked_url:
            return url
    return locked_url


def _at_commit(url: str, commit: str) -> str:
    """Return a repository's URL with this commit in place of any branch or tag."""
    repository, _ = pip_spec.repository_and_ref(url)
    prefix = "git+" if url.startswith("git+") else ""
    return f"{prefix}{repository}@{commit}"


def requirement_for(name: str, entry: dict[str, str], declared: Sequence[str]) -> str:
    """Return the requirement that makes pip install exactly this entry of a lock."""
    if "url" not in entry:
        return f"{name}=={entry['version']}"
    url, _, _ = with_credentials(entry["url"], declared).partition("#")
    if "commit" in entry:
        url = _at_commit(url, entry["commit"])

    fragments = []
    _, _, subdirectory = entry["url"].partition("#")
    if subdirectory:
        fragments.append(f"subdirectory={subdirectory}")
    if "sha256" in entry:
        fragments.append(f"sha256={entry['sha256']}")
    if fragments:
        url += "#" + "&".join(fragments)
    return f"{name} @ {url}"


def _may_be_the_locked_file(file: IndexFile, entry: dict[str, str]) -> bool:
    """Return whether the index and the lock agree on a file's hash, as far as both give one."""
    return file.sha256 is None or "sha256" not in entry or file.sha256 == entry["sha256"]


def _locked_file(session: Session, name: str, entry: dict[str, str], offer: Offer) -> RemoteFile | None:
    """Return where the indexes have this entry's file, or None if it is certain that they do not have it."""
    same_name = [file for file in offer.files if file.file == entry["file"]]
    candidates = [file for file in same_name if _may_be_the_locked_file(file, entry)]
    if candidates:
        # Several indexes may have the same file. One that is in the cache already is preferred.
        best = max(candidates, key=lambda file: session.network.has_cached(file.url_without_hash))
        return RemoteFile(best.url_without_hash, entry.get("sha256"))
    if same_name:
        raise HostError(f"{entry['file']} is not the file that was locked", [same_name[0].url], REPUBLISHED_HINT)
    if offer.errors:
        raise HostError(f"cannot look for {name} on the package indexes", offer.errors)
    return None


def _offers_for(session: Session, entries: Entries, options: Sequence[str], any_version: bool) -> dict[str, Offer]:
    versions = {name: entry["version"] for name, entry in entries.items()}
    indexes = {name: entry["index"] for name, entry in entries.items() if "index" in entry}
    return find_files(session, options, versions, any_version, indexes)


def _vanished_error(session: Session, gone: Entries, options: Sequence[str], python: str, env_name: str) -> HostError:
    """Return the error for entries whose file is gone, with the versions that the indexes have instead."""
    offered = _offers_for(session, gone, options, any_version=True)
    packages = []
    for name, entry in gone.items():
        other_files = [file for file in offered[name].files if file.file != entry["file"]]
        usable_versions = [file.version for file in other_files if file.suits(python)]
        packages.append((name, entry["version"], usable_versions))
    hint = f"name the version to take in the env's `pip` list, or run `provision lock --update --only {env_name}`"
    return vanished_error(packages, hint)


@dataclass(frozen=True)
class LockedInstall:
    """The entries of a lock that an env lacks, and where their files are."""

    entries: Entries
    files: dict[str, RemoteFile]  # for the entries that come from an index
    sizes: dict[str, int | None]  # of the files, in bytes, where their source says

    @property
    def size(self) -> int:
        return sum(size for size in self.sizes.values() if size)

    @classmethod
    def find(
        cls, session: Session, entries: Entries, options: Sequence[str], python: str, env_name: str
    ) -> "LockedInstall":
        """Look for the entries' files on the indexes that pip's `options` name, and raise an error if any is gone."""
        from_indexes = {name: entry for name, entry in entries.items() if "file" in entry}
        files = {}
        for name, offer in _offers_for(session, from_indexes, options, any_version=False).items():
            if file := _locked_file(session, name, entries[name], offer):
                files[name] = file

        urls = [file.url for file in files.values()]
        sizes = dict(zip(files, session.network.sizes(session, urls), strict=True))
        gone = {name: entry for name, entry in from_indexes.items() if sizes.get(name, GONE) == GONE}
        if gone:
            raise _vanished_error(session, gone, options, python, env_name)
        return cls(entries, files, sizes)

    @property
    def _wheels(self) -> Entries:
        return {name: self.entries[name] for name, file in self.files.items() if file.url.endswith(".whl")}

    def write_page(self, session: Session, folder: str) -> str:
        """Write a page of links to the files, and return its path. Unlike a URL, it leaves `pip freeze` clean."""
        lines = ["<!DOCTYPE html>\n"]
        for file in self.files.values():
            url = f"{file.url}#sha256={file.sha256}" if file.sha256 else file.url
            label = url.rpartition("/")[2]
            lines.append(f'<a href="{html.escape(url)}">{html.escape(label)}</a>\n')
        page = f"{folder}/locked.html"
        session.call(remote.files.write, path=page, content=encode("".join(lines).encode()))
        return page

    def without(self, names: Collection[str]) -> "LockedInstall":
        entries = {name: entry for name, entry in self.entries.items() if name not in names}
        files = {name: file for name, file in self.files.items() if name in entries}
        return LockedInstall(entries, files, self.sizes)

    @property
    def wheels_for_uv(self) -> list[LockedWheel]:
        """The wheels, if they are large enough to be worth fetching uv for, and each has a hash and a known size."""
        wheels = []
        for name, entry in self._wheels.items():
            file = self.files[name]
            size = self.sizes[name]
            if not file.sha256 or not size:
                return []
            wheels.append(LockedWheel(f"{name}=={entry['version']}", entry["file"], file.url, file.sha256, size))
        return wheels if sum(wheel.size for wheel in wheels) >= WORTH_UV_BYTES else []

    def _install_wheels(self, pip: PipRun, options: Sequence[str], specs: Sequence[str], page: str) -> None:
        """Install wheels from a page of links to them. uv is used only where they replace nothing."""
        replaces_something = pip.env is None or any(name in pip.env.pip for name in self._wheels)
        wheels = self.wheels_for_uv
        uv = fetch_uv(pip, options) if wheels and not replaces_something and suits_uv(pip) else None
        if uv:
            install_with_uv(uv, pip, wheels, gather_wheels(pip, wheels, page))
        else:
            pip("install", "--no-deps", "--no-index", "--find-links", page, *specs)

    def install(self, pip: PipRun, options: Sequence[str], declared: Sequence[str], outgoing: Sequence[str]) -> None:
        """Install the entries, after uninstalling `outgoing`. `declared` are the requirements, with credentials."""
        wheels = self._wheels
        wheel_specs = [requirement_for(name, entry, declared) for name, entry in wheels.items()]
        # To pip, `==2.7.1` is met by 2.7.1+cpu.
        installed = pip.env.pip if pip.env else {}
        for index, (name, entry) in enumerate(wheels.items()):
            if installed.get(name, "").startswith(f"{entry['version']}+"):
                wheel_specs[index] = f"{name}==={entry['version']}"
        other_specs = [
            requirement_for(name, self.entries[name], declared) for name in self.entries if name not in wheels
        ]

        with scratch_folder(pip.session) as folder:
            page = self.write_page(pip.session, folder)
            if outgoing and wheel_specs:
                # A failed download must not leave the env with neither the old packages nor the new.
                downloads = pip.downloads_folder
                pip("download", "--no-deps", "--no-index", "--find-links", page, "-d", downloads, *wheel_specs)
                pip("uninstall", "-y", *outgoing)
                pip("install", "--no-deps", "--no-index", "--find-links", downloads, *wheel_specs)
            elif outgoing:
                pip("uninstall", "-y", *outgoing)
            elif wheel_specs:
                self._install_wheels(pip, options, wheel_specs, page)
            if other_specs:  # what must be built needs the index for its build tools
                pip("install", "--no-deps", *options, "--find-links", page, *other_specs)
