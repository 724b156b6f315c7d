"""Finds where each of an env's pip packages came from, so that a lock can install the same file again."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from provision.downloads.session import Session
from provision.facts.envs import direct_url, python_packages
from provision.model.facts import Facts, InstalledEnv
from provision.model.lock import Entries
from provision.model.versions import Version
from provision.resources.pip.index import IndexFile, find_files, same_version


@dataclass(frozen=True)
class PipSources:
    """What the inventory and the previous lock say about where an env's pip packages come from."""

    options: Sequence[str] = ()  # pip's, which name the indexes
    declared: Collection[str] = ()  # the packages that the inventory can find again
    known: Entries = field(default_factory=dict)  # the previous lock's entries, which save looking up their files
    # The user's own hashes, by package. They tell the file that pip took from other files of its version.
    hashes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    has_repo: bool = False  # whether a rebuild will have the checkout that the env's own projects came from

    def allows(self, project: str, sha256: str | None) -> bool:
        """Return whether the user's hashes let pip take a file."""
        return project not in self.hashes or f"sha256:{sha256}" in self.hashes[project]


def _likeliest_file(
    files: Sequence[IndexFile], tags: Sequence[str], env: InstalledEnv, facts: Facts
) -> IndexFile | None:
    """Return the file that a package with these tags was most likely installed from."""

    def likeness(file: IndexFile) -> tuple[bool, bool, Version]:
        # Some wheels' own tags are not those in their names. Of the wheels that fit, pip takes the most particular.
        assert file.wheel
        tags_in_name = {str(tag) for tag in file.wheel.tags}
        return tags_in_name == set(tags), not tags_in_name.isdisjoint(tags), Version(file.wheel.glibc(env.arch) or "0")

    def is_wheel_for_host(file: IndexFile) -> bool:
        if not file.wheel:
            return False
        # A host whose glibc is not known takes any wheel, except those for another platform, which name no glibc.
        return Version(facts.glibc or "99") >= Version(file.wheel.glibc(env.arch) or "999")

    usable = [file for file in files if file.suits(env.python or "3")]
    wheels = [file for file in usable if is_wheel_for_host(file)]
    if wheels:
        return max(wheels, key=likeness)
    source_packages = [file for file in usable if not file.wheel]
    return source_packages[0] if source_packages else None


def _entry_from_url(version: str, origin: dict[str, Any]) -> dict[str, str]:
    """Return the entry of a package that pip installed from a URL. `origin` is its direct_url.json."""
    archive = origin.get("archive_info", {})
    sha256 = archive.get("hashes", {}).get("sha256") or archive.get("hash", "").partition("sha256=")[2]
    source = {"sha256": sha256, "url": direct_url(origin), "commit": origin.get("vcs_info", {}).get("commit_id")}
    return {"version": version} | {key: value for key, value in source.items() if value}


def _fetched_in_this_run(session: Session) -> dict[tuple[str, str], list[dict[str, str]]]:
    """Return the name and digest of each package file that this run has downloaded, by project and version."""
    files: dict[tuple[str, str], list[dict[str, str]]] = {}
    for url, digest in session.network.fetched.items():
        try:
            download = IndexFile.at(url)
        except ValueError:  # it is not a Python package
            continue
        files.setdefault((download.name, download.version), []).append({"file": download.file, "sha256": digest})
    return files


class PipRecorder:
    """Works out the lock's entries for one env. `record` fills in the attributes."""

    def __init__(self, session: Session, facts: Facts, env: InstalledEnv, sources: PipSources) -> None:
        self._session = session
        self._facts = facts
        self._env = env
        self._sources = sources
        self._fetched = _fetched_in_this_run(session)
        self._to_look_up: dict[str, list[str]] = {}  # the wheel tags of each package whose file is not known yet

        self.entries: Entries = {}
        self.left_out: dict[str, str] = {}  # why each of these cannot be installed again
        self.looked_up: dict[str, IndexFile] = {}  # the files that were found on an index

    def record(self, packages: Mapping[str, Any], origins: Mapping[str, Any]) -> None:
        """Both arguments are by a package's metadata folder. `origins` has the direct_url.json of those with one."""
        for folder, package in packages.items():
            ((project, version),) = python_packages([folder]).items()
            origin = origins.get(folder) or {}
            built = self._env.builds.get(project)
            if built and (self._sources.has_repo or "folder" not in built["entry"]):
                self.entries[project] = built["entry"]
            elif built:
                self.left_out[project] = "it was built from a repository that the inventory does not name"
            elif folder.endswith(".egg-link") or origin.get("dir_info", {}).get("editable"):
                self.left_out[project] = "it is an editable install"
            elif origin.get("url", "").removeprefix("git+").startswith("file:"):
                self._add_from_local_path(project, version, origin)
            elif origin:
                self._add_from_url(project, version, origin)
            else:
                self._add_from_index(project, version, package)
        self._look_up_files()

    def _add_from_local_path(self, project: str, version: str, origin: dict[str, Any]) -> None:
        if project in self._sources.declared and "archive_info" in origin:  # a wheel that the inventory names
            self.entries[project] = {"version": version}
        else:
            self.left_out[project] = f"it came from {origin['url'].removeprefix('file://')}"

    def _add_from_url(self, project: str, version: str, origin: dict[str, Any]) -> None:
        entry = _entry_from_url(version, origin)
        known = self._sources.known.get(project, {})
        is_same_commit = "commit" in known and known["commit"] == entry.get("commit")
        self.entries[project] = known if is_same_commit else entry

    def _add_from_index(self, project: str, version: str, package: dict[str, Any]) -> None:
        known = self._sources.known.get(project, {})
        has_known_file = "file" in known and same_version(known["version"], version)
        if has_known_file and self._sources.allows(project, known.get("sha256")):
            self.entries[project] = known
            return
        self.entries[project] = {"version": version}
        fetched = self._fetched_file(project, version)
        if fetched:
            self.entries[project].update(fetched)
        else:
            self._to_look_up[project] = package["tags"]

    def _fetched_file(self, project: str, version: str) -> dict[str, str] | None:
        """Return the file that this run downloaded for the package, if there is no doubt which it is."""
        if self._session.network.own(self._session).pip_extra_indexes:  # the package may be from one of those
            return None
        python = self._env.python or "3"
        candidates = self._fetched.get((project, version), [])
        suitable = [file for file in candidates if IndexFile.at(file["file"]).suits(python)]
        return suitable[0] if len(suitable) == 1 else None

    def _look_up_files(self) -> None:
        versions = {project: self.entries[project]["version"] for project in self._to_look_up}
        for project, offer in find_files(self._session, self._sources.options, versions).items():
            allowed = [file for file in offer.files if self._sources.allows(project, file.sha256)]
            file = _likeliest_file(allowed or offer.files, self._to_look_up[project], self._env, self._facts)
            if file:
                self._add_file(project, file)
            elif offer.errors:
                self._session.say("output", f"{project} is locked without a hash: {offer.errors[0]}")
            elif project not in self._sources.declared:
                del self.entries[project]
                self.left_out[project] = f"no index has its version {versions[project]}"

    def _add_file(self, project: str, file: IndexFile) -> None:
        entry = self.entries[project]
        entry["file"] = file.file
        if file.sha256:
            entry["sha256"] = file.sha256
        if file.own_index:
            entry["index"] = file.own_index
        self.looked_up[project] = file
