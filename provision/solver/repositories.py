"""Takes snapshots of git repositories. Nothing is checked out, so no hook or filter runs."""

import configparser
import json
import posixpath
import re
import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

from provision.inventory.envfiles.snapshot import Snapshot
from provision.inventory.settings.env_sources import with_repository
from provision.model.controller_files import controller_cache, replace_file
from provision.model.errors import InputError, Problem
from provision.model.secrets import redact, without_credentials
from provision.model.settings import EnvSpec
from provision.solver.git import Git, GitFailed, HostGit
from provision.solver.once import Once
from provision.stack.frameworks.registry import definitions

_PROJECT_FILE = re.compile(r"(^|/)(setup\.(py|cfg)|pyproject\.toml|uv\.lock|pylock[^/]*\.toml)$")
_SETTINGS_FILE = re.compile(r"\.(txt|in|pip|ya?ml)$")
_ABOUT_ENVS = re.compile(r"(?i)req|constraint|env|conda|depend")
_OTHER_TOP_FILES = (".gitmodules", ".python-version")
_VENDORED = re.compile(r"(?i)(^|/)(third.?party|3rd.?party|csrc|vendor|external|extern|deps)/")
_ONLY_IN_TENSORFLOW_1 = r"(tf|tensorflow)\.contrib[. ]"
_MOST_FILES = 400
_LARGEST_FILE = 8 << 20
_FULL_COMMIT = re.compile(r"[0-9a-f]{40}")
_SUBMODULE_MODE = "160000"
_LINK_MODE = "120000"

_snapshots: Once[Snapshot] = Once()  # alike hosts share one, so that they all get the same commit
_writing = threading.Lock()


class CannotFetch(Exception):
    def __init__(self, causes: list[str]) -> None:
        super().__init__("; ".join(causes))
        self.causes = causes


class _Entry(NamedTuple):
    mode: str
    object: str


@dataclass
class _Contents:
    commit: str
    date: str
    entries: dict[str, _Entry]
    files: dict[str, bytes]
    imports: Counter[str]
    uses_tensorflow_1: bool


def name_in(url: str) -> str:
    last_part = re.split(r"[/:]", url.rstrip("/").removesuffix(".git").rstrip("/"))[-1]
    return re.sub(r"[^\w.-]", "_", last_part).lstrip(".") or "repository"


def _is_local(url: str) -> bool:
    return url.startswith(("/", "file:"))


def _entries(git: Git, folder: str, commit: str) -> dict[str, _Entry]:
    entries = {}
    for line in filter(None, git.text(folder, "ls-tree", "-r", "-z", commit).split("\0")):
        details, _, path = line.partition("\t")
        mode, _, object_id = details.split()
        # git itself writes no such path, but a repository can be made to hold one.
        if not {"..", ".git", ""} & set(re.split(r"[/\\]", path)):
            entries[path] = _Entry(mode, object_id)
    return entries


def _wanted_paths(entries: dict[str, _Entry], named_file: str) -> list[str]:
    """Return the files that may describe an env, the likeliest first."""
    likely = []
    possible = []
    for path, entry in entries.items():
        is_settings = _SETTINGS_FILE.search(path)
        if entry.mode == _SUBMODULE_MODE:
            continue
        if (
            path in (named_file, *_OTHER_TOP_FILES)
            or _PROJECT_FILE.search(path)
            or (is_settings and _ABOUT_ENVS.search(path))
        ):
            likely.append(path)
        elif is_settings and posixpath.dirname(path) in ("", posixpath.dirname(named_file)):
            possible.append(path)
    likely.sort(key=lambda path: (path != named_file, path.count("/")))
    return [*likely, *possible][:_MOST_FILES]


def _read_objects(git: Git, folder: str, url: str, object_ids: list[str]) -> dict[str, bytes]:
    sizes = git.run(folder, "cat-file", "--batch-check", stdin="\n".join([*object_ids, ""]), url=url).decode()
    small = [found[0] for found in re.findall(r"(\w+) blob (\d+)", sizes) if int(found[1]) <= _LARGEST_FILE]
    output = git.run(folder, "cat-file", "--batch", stdin="\n".join([*small, ""]), url=url)
    contents = {}
    position = 0
    for object_id in small:
        start = output.index(b"\n", position) + 1  # after the line `ID blob SIZE`
        size = int(output[position:start].split()[2])
        contents[object_id] = output[start : start + size]
        position = start + size + 1
    return contents


def _read_files(git: Git, folder: str, url: str, entries: dict[str, _Entry], paths: list[str]) -> dict[str, bytes]:
    """Return the files' contents. A link has those of its target, if that is a file of the repository."""
    objects = _read_objects(git, folder, url, [entries[path].object for path in paths]) if paths else {}
    files = {}
    for path in paths:
        content = objects.get(entries[path].object)
        if content is not None and entries[path].mode == _LINK_MODE:
            target = posixpath.normpath(posixpath.join(posixpath.dirname(path), content.decode(errors="replace")))
            is_file = target in entries and entries[target].mode != _LINK_MODE
            content = _read_files(git, folder, url, entries, [target]).get(target) if is_file else None
        if content is not None:
            files[path] = content
    return files


def _lines_about_frameworks(git: Git, folder: str, url: str, commit: str) -> str:
    pattern = f"^(import|from) ({_framework_names()})([ .,]|$)|^[^#]*{_ONLY_IN_TENSORFLOW_1}"
    try:
        return git.text(folder, "grep", "-h", "-I", "--no-color", "-E", pattern, commit, "--", "*.py", url=url)
    except GitFailed:  # as it does when it finds nothing
        return ""


def _framework_names() -> str:
    return "|".join(definition.name for definition in definitions() if definition.pip_names)


def _read(git: Git, folder: str, url: str, revision: str, named_file: str) -> _Contents:
    commit = git.text(folder, "rev-parse", "--verify", f"{revision}^{{commit}}")
    date = git.text(folder, "log", "-1", "--no-show-signature", "--format=%cI", commit)
    entries = _entries(git, folder, commit)
    files = _read_files(git, folder, url, entries, _wanted_paths(entries, named_file))
    lines = _lines_about_frameworks(git, folder, url, commit)
    imports = Counter(re.findall(rf"(?:import|from) ({_framework_names()})\b", lines))
    return _Contents(commit, date, entries, files, imports, bool(re.search(_ONLY_IN_TENSORFLOW_1, lines)))


def _read_at(git: Git, folder: str, url: str, revision: str, ref: str | None, named_file: str) -> _Contents:
    """`ref` is what the user calls the revision."""
    try:
        return _read(git, folder, url, revision, named_file)
    except GitFailed as error:
        if "single revision" in str(error):
            raise GitFailed(f"it has no branch, tag or commit `{ref}`" if ref else "it has no commits") from None
        raise


def _fetch_and_read(git: Git, url: str, ref: str | None, named_file: str) -> _Contents:
    if _is_local(url):
        return _read_at(git, url.removeprefix("file://"), "", ref or "HEAD", ref, named_file)
    with git.scratch() as folder:
        git.run(folder, "init", "--quiet", "--bare")
        git.run(folder, "remote", "add", "--", "origin", url, url=url)
        fetch = ("fetch", "--quiet", "--no-tags")
        try:
            git.run(folder, *fetch, "--depth=1", "--filter=blob:limit=1m", "origin", "--", ref or "HEAD", url=url)
            revision = "FETCH_HEAD"
        except GitFailed:
            # The site may be a plain web server, or `ref` a shortened commit. Both need the whole history.
            everything = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
            git.run(folder, *fetch, "origin", *(everything if ref else ["HEAD"]), url=url)
            revision = ref or "FETCH_HEAD"
        return _read_at(git, folder, url, revision, ref, named_file)


def _submodule_url(parent_url: str, url: str) -> str:
    if url.startswith(("./", "../")):
        start, path = re.split(r"(?<=[^/]/)(?=[^/])", parent_url + "/", maxsplit=1)
        return start + posixpath.normpath(path + url)
    # People who clone by HTTPS often have no key for the same site.
    site = re.match(r"https://(?:[^/]*@)?([^/]+)", parent_url)
    return url.replace(f"git@{site[1]}:", f"https://{site[1]}/") if site else url


def _submodules(contents: _Contents, parent_url: str) -> dict[str, str]:
    """Return the URL of each submodule that may hold a project of the env, by its path."""
    modules = configparser.ConfigParser(interpolation=None, strict=False)
    with suppress(configparser.Error):
        modules.read_string(re.sub(r"(?m)^\s+", "", contents.files.get(".gitmodules", b"").decode(errors="replace")))
    env_files = b"".join(text for path, text in contents.files.items() if not path.endswith((".gitmodules", ".py")))
    urls = {}
    for section in modules.values():
        path = section.get("path", "")
        if path not in contents.entries or contents.entries[path].mode != _SUBMODULE_MODE:
            continue
        if not _VENDORED.search(path) or path.encode() in env_files:
            urls[path] = _submodule_url(parent_url, section.get("url", ""))
    return urls


class Repositories:
    """Reads repositories with the first of these gits that can."""

    def __init__(self, gits: Sequence[Git]) -> None:
        self.gits = gits
        self.is_used = False
        self.sees_what_the_host_will = isinstance(gits[0], HostGit)

    def _contents(self, url: str, ref: str | None, named_file: str, checkout: str | None) -> _Contents:
        if checkout and ref:
            with suppress(GitFailed):
                return _read(self.gits[0], checkout, "", ref, named_file)
        causes = []
        for git in self.gits:
            try:
                return _fetch_and_read(git, url, ref, named_file)
            except GitFailed as error:
                causes.append(f"{git.place}: {error}")
        raise CannotFetch(causes)

    def _add_submodules(self, contents: _Contents, url: str, checkout: str | None) -> list[str]:
        """Add the submodules' files, and return the paths of those that cannot be read."""
        unread = []
        for path, module_url in _submodules(contents, url).items():
            if _is_local(module_url) and not _is_local(url):
                unread.append(path)
                continue
            try:
                module = self._contents(
                    module_url, contents.entries[path].object, "", checkout and f"{checkout}/{path}"
                )
            except CannotFetch:
                unread.append(path)
                continue
            contents.entries |= {f"{path}/{name}": entry for name, entry in module.entries.items()}
            contents.files |= {f"{path}/{name}": content for name, content in module.files.items()}
        return unread

    def _take(self, url: str, ref: str | None, named_file: str, checkout: str | None) -> Snapshot:
        if ref and _FULL_COMMIT.fullmatch(ref) and (kept := _kept_snapshot(url, ref, named_file)):
            return kept
        contents = self._contents(url, ref, named_file, checkout)
        unread = self._add_submodules(contents, url, checkout)
        folder = _folder_for(url, contents.commit)
        snapshot = Snapshot(
            name=name_in(url),
            commit=contents.commit,
            date=contents.date,
            folder=folder,
            paths=tuple(contents.entries),
            main_framework=max(contents.imports, key=contents.imports.__getitem__, default=""),
            uses_tensorflow_1=contents.uses_tensorflow_1,
            unread_submodules=tuple(unread),
        )
        try:
            _keep(snapshot, contents.files)
        except OSError as error:
            raise CannotFetch([f"cannot write to {folder}: {error.strerror}"]) from None
        return snapshot

    def snapshot(self, url: str, ref: str | None, named_file: str = "", checkout: str | None = None) -> Snapshot:
        """Return a repository at a ref, or at its default branch. Raises CannotFetch.

        `named_file` is included whatever it is called. `checkout` is a folder where the first git may find the commit.
        """
        self.is_used = True
        key = (without_credentials(url), ref, named_file, controller_cache())
        return _snapshots.get(key, lambda: self._take(url, ref, named_file, checkout))


def _folder_for(url: str, commit: str) -> Path:
    return controller_cache() / "repos" / f"{name_in(url)}@{commit[:12]}"


def _record_of(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.1.json")


def _keep(snapshot: Snapshot, files: dict[str, bytes]) -> None:
    with _writing:
        snapshot.folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        for path, content in files.items():
            (snapshot.folder / path).parent.mkdir(parents=True, exist_ok=True)
            replace_file(snapshot.folder / path, content)
        if not snapshot.unread_submodules:
            record = asdict(snapshot) | {"folder": None, "files": list(files)}
            replace_file(_record_of(snapshot.folder), json.dumps(record).encode())


def _kept_snapshot(url: str, commit: str, named_file: str) -> Snapshot | None:
    folder = _folder_for(url, commit)
    try:
        record = json.loads(_record_of(folder).read_bytes())
    except (OSError, ValueError):
        return None
    needed = [*record["files"], named_file] if named_file else record["files"]
    if record["commit"] != commit or not all((folder / path).is_file() for path in needed):
        return None
    del record["files"]
    return Snapshot(**record | {"folder": folder, "paths": tuple(record["paths"]), "unread_submodules": ()})


def read_repo(
    repositories: Repositories, spec: EnvSpec, commit: str | None = None, checkout: str | None = None
) -> EnvSpec:
    """Return the env with all that its repository asks for: at this commit, or else at its `ref`."""
    repo = spec.repo
    assert repo
    named_file = posixpath.normpath(spec.repo_file.path) if spec.repo_file.path else ""
    try:
        snapshot = repositories.snapshot(repo.url, commit or repo.ref, named_file, checkout)
    except CannotFetch as error:
        hint = "check the address and `ref`. A private repository needs a key, or a token in its address"
        if not repositories.sees_what_the_host_will:
            hint += ". If only the host can reach it, install git there first"
        cites = (repo.cite,) if repo.cite else ()
        raise InputError(Problem(f"cannot read {redact(repo.url)}", cites, tuple(error.causes), hint)) from None
    return with_repository(spec, snapshot)
