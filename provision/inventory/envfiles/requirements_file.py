"""Reads pip's requirements files."""

import hashlib
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import parse_qs

from provision.inventory.envfiles.listing import Line, ListedWheel, Listing
from provision.inventory.envfiles.snapshot import Snapshot
from provision.inventory.text import read_text, shown
from provision.model import pip_spec
from provision.model.errors import Citation, Place, bad_input
from provision.model.projects import LocalProject
from provision.model.values import ControllerFile
from provision.model.wheels import Wheel, checksum_in

HASH_ALGORITHMS = ("sha256", "sha384", "sha512")  # those that pip takes for `--hash`

_LONG_NAMES = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-e": "--editable",
    "-i": "--index-url",
    "-f": "--find-links",
}
_OPTIONS_WITH_URL = ("--index-url", "--extra-index-url", "--find-links")
_OPTIONS_WITH_VALUE = (
    *_OPTIONS_WITH_URL,
    *("--requirement", "--constraint", "--editable"),
    *("--trusted-host", "--no-binary", "--only-binary", "--use-feature"),
)
_FLAGS = ("--pre", "--prefer-binary", "--no-index", "--require-hashes")

_COMMENT = re.compile(r"(^|\s)#.*")
_SPACE_BEFORE_OPTION = re.compile(r"\s+(?=--[a-z])")
_HASH = re.compile(rf"({'|'.join(HASH_ALGORITHMS)}):[0-9a-f]+")
_HTTP_URL = re.compile(r"https?://\S+")
# The URL of a file or of a repository, such as git+https://host/project.git.
_REMOTE = re.compile(r"(https?|(git|hg|svn|bzr)\+\w+)://\S+")
# ./project, file:///project, libs/project or project.tar.gz.
_LOCAL_PATH = re.compile(r"[./~]|file:|[\w.-]+/|\S+\.(whl|zip|tar\.gz)(#|$)")
# `pip freeze` shows such a folder for a package that conda installed: file:///tmp/build/six_1644/work.
_CONDA_BUILD_FOLDER = re.compile(r"(_\d+|/(conda-bld|croot|build_artifacts)/.*)/work(/|$)")
# numpy=1.24
_CONDA_STYLE_PIN = re.compile(r"(?P<name>[\w.-]+)\s*=\s*(?P<version>\d\S*)")
# The end of `.[train,test]`.
_EXTRAS_OF_FOLDER = re.compile(r"\[([\w\s,.-]*)\]$")
_LONGEST_QUOTED_TEXT = 80


@dataclass(frozen=True)
class HashedLine(Line):
    hashes: tuple[str, ...]  # each is `ALGORITHM:DIGEST`


def logical_lines(text: str, name: str) -> Iterator[Line]:
    """Yield the lines that say something, with continuations joined and comments cut as pip does it."""
    pieces: list[str] = []
    # The empty line at the end closes a last line that ends in a backslash.
    for number, physical_line in enumerate([*text.split("\n"), ""], 1):
        is_comment = physical_line.lstrip().startswith("#")
        if physical_line.rstrip().endswith("\\") and not is_comment:
            pieces.append(physical_line.rstrip().removesuffix("\\"))
            continue
        content = _COMMENT.sub("", "".join(pieces) + physical_line).strip()
        if content:
            yield Line(content, Place(name, number - len(pieces)))
        pieces = []


def _split_option(word: str) -> tuple[str, str]:
    """Return an option's long name, and the value that is attached to it, as in `--index-url=URL` or `-rbase.txt`."""
    if word.startswith("--"):
        name, _, value = word.partition("=")
        return name, value
    return _LONG_NAMES.get(word[:2], word), word[2:]


def _with_marker(requirement: str, marker: str) -> str:
    return f"{requirement} ; {marker}" if marker else requirement


def _without_fragment(address: str) -> str:
    return address.partition("#")[0]


def _egg_name(url: str) -> str:
    """Return the package's name from a fragment such as `#egg=name`, or "" if the URL has none."""
    _, _, fragment = url.partition("#")
    return parse_qs(fragment).get("egg", [""])[0]


@dataclass(frozen=True)
class RequirementsReader:
    """Adds pip's lines to a listing. A bad line is recorded there, and the reading goes on."""

    listing: Listing
    folder: Path  # relative paths start here
    open_files: tuple[Path, ...] = ()  # the file that is being read, and those that include it
    is_constraints: bool = False  # the lines came through `-c`, so they limit versions and install nothing
    is_editable: bool = False  # the line came with `-e`
    repository: Snapshot | None = None  # set if the files are a repository's, of which the host will have a checkout

    def may_read(self, path: Path) -> bool:
        """A repository is somebody else's, so its files may name no other file on the controller."""
        return self.repository is None or self.repository.relative(path) is not None

    def read_file(self, path: Path, named_at: Place | None) -> None:
        reader = replace(self, folder=path.parent, open_files=(*self.open_files, path.resolve()))
        for line in logical_lines(read_text(path, named_at), shown(path)):
            reader.read_line(line)

    def read_line(self, line: Line) -> None:
        if "${" in line.text:
            hint = "write the value out; to keep a token out of the file, put the index in the account's pip.conf"
            self.listing.reject(line, "variables in a requirements file are not expanded", hint)
        elif line.text.startswith("-"):
            self._read_options(line)
        else:
            self._read_requirement(line)

    # Options

    def _read_options(self, line: Line) -> None:
        try:
            words = shlex.split(line.text.replace("\\", "/"))  # a backslash is Windows' separator, not an escape
        except ValueError:
            self.listing.reject(line, "a quote is not closed", "close it")
            return
        while words:
            word = words.pop(0)
            name, value = _split_option(word)
            if name in _FLAGS:
                self.listing.pip_options.append((name,))
                continue
            if name not in _OPTIONS_WITH_VALUE:
                self.listing.reject(line, f"`{word}` is not an option of requirements files", "correct or remove it")
                return
            if not value and words:
                value = words.pop(0)
            if not value:
                self.listing.reject(line, f"`{word}` needs a value", "correct or remove it")
                return
            self._read_option(line, name, value)

    def _read_option(self, line: Line, name: str, value: str) -> None:
        if name == "--requirement":
            self._include(line, value)
        elif name == "--constraint":
            replace(self, is_constraints=True)._include(line, value)
        elif name == "--editable":
            replace(self, is_editable=True)._read_requirement(replace(line, text=value))
        elif name in _OPTIONS_WITH_URL and not _HTTP_URL.fullmatch(value):
            hint = "give an http or https URL, or list each wheel by its path"
            self.listing.reject(line, f"{value} is not an address that a host can reach", hint)
        else:
            self.listing.pip_options.append((name, value))

    def _include(self, line: Line, name: str) -> None:
        path = self.folder / name.removeprefix("file:").replace("\\", "/")
        if _REMOTE.fullmatch(name):
            self.listing.reject(line, "a file at a URL cannot be read before connecting", "save it beside this one")
        elif not self.may_read(path):
            self.listing.reject(line, f"{name} is outside the repository", "name another of its files with `file`")
        elif path.resolve() in self.open_files:
            self.listing.reject(line, f"{name} includes itself", "remove this line")
        else:
            self.read_file(path, line.place)

    # Requirements

    def _read_requirement(self, line: Line) -> None:
        text, *options = _SPACE_BEFORE_OPTION.split(line.text)
        hash_options = []
        for option in options:
            if option.startswith("--hash"):
                hash_options.append(option)
            else:  # as in `torch==2.1.0 --index-url URL`, pasted from an install command
                self._read_options(replace(line, text=option))
        if hash_options:
            line = self._with_hashes(line, hash_options)

        requirement = pip_spec.parse(text)
        if self.is_editable and not _REMOTE.search(text) and self._add_local_project(line, text):
            return  # as in `-e ops`, where the folder looks like a package's name
        if requirement is None:
            self._read_bare_address(line, text)
        elif requirement.url:
            name, _, _ = text.partition("@")  # as it was written, with its extras
            self._read_address(line, name.strip(), requirement.url, str(requirement.marker or ""))
        else:
            self._add(line, text)

    def _add(self, line: Line, requirement: str) -> None:
        lines = self.listing.constraints if self.is_constraints else self.listing.pip
        lines.append(replace(line, text=requirement))

    def _with_hashes(self, line: Line, options: list[str]) -> HashedLine:
        hashes = tuple(option.removeprefix("--hash").lstrip("= ").strip().lower() for option in options)
        if not all(map(_HASH.fullmatch, hashes)):
            self.listing.reject(line, "`--hash` needs an algorithm and a digest", "write `--hash=sha256:DIGEST`")
        elif self.is_constraints:
            self.listing.reject(line, "a constraint cannot carry hashes", "include this file with `-r` instead")
        return HashedLine(line.text, line.place, hashes)

    def _read_bare_address(self, line: Line, text: str) -> None:
        """Read text that does not start with a package's name. It is a URL, a path or a mistake."""
        address, _, marker = text.partition("; ")
        if _REMOTE.fullmatch(address.strip()) or _LOCAL_PATH.match(address):
            self._read_address(line, "", address.strip(), marker)
            return
        hint = "put each package on a line of its own, as `name` or `name==1.2`"
        if pin := _CONDA_STYLE_PIN.fullmatch(text):
            hint = f"write `{pin['name']}=={pin['version']}`"
        self.listing.reject(line, f"`{text[:_LONGEST_QUOTED_TEXT]}` is not a pip requirement", hint)

    def _read_address(self, line: Line, name: str, address: str, marker: str) -> None:
        """Read a requirement that gives its own URL or path. `name` and `marker` may be empty."""
        if self._is_available_wheel(address):
            self._add_wheel(line, address, marker)
        elif _REMOTE.fullmatch(address):
            name = name or _egg_name(address)
            text = _with_marker(f"{name} @ {address}", marker) if name else address
            self._add(line, text)
            if self.is_editable:
                self.listing.editable.append(pip_spec.key_of(text))
        elif self._add_local_project(line, address):
            return
        elif name and _CONDA_BUILD_FOLDER.search(address):
            note = "the folder in which conda's package was built is replaced by the package's name"
            self.listing.note_once(line, note)
            self._add(line, _with_marker(name, marker))
        elif name:  # the name alone will not do, since an index's package of that name may be anyone's
            hint = f"give its URL or the path of its wheel; if it is the index's `{name}`, write that name alone"
            self.listing.reject(line, f"{name} comes from a path that a host does not have", hint)
        elif self.repository and self.repository.relative(self._local_path(address)) in self.repository.paths:
            hint = "save a copy of this file beside the inventory, and name it with `file` in place of `repo`"
            self.listing.reject(line, "a wheel or an archive inside a repository cannot be installed from there", hint)
        elif _without_fragment(address).endswith(".whl"):
            self.listing.reject(line, f"{address} does not exist", "paths are relative to the file")
        elif self.repository:
            note = f"`{line.text}` is left out, since the repository has no Python project there"
            self.listing.notes.append(f"{line.place}: {note}")
        else:
            note = f"`{line.text}` is a local folder or archive; install it on the host yourself"
            self.listing.notes.append(f"{line.place}: {note}, or give the env a `repo`")

    # Projects in a repository

    def _add_local_project(self, line: Line, address: str) -> bool:
        """Add the project that a path such as `.[train]` or `libs/ops` names. Return whether there is one."""
        if self.repository is None:
            return False
        extras = _EXTRAS_OF_FOLDER.search(address)
        path = _EXTRAS_OF_FOLDER.sub("", address)
        # pip starts from the folder that it is run in, which is the top one. conda and uv start from the file's.
        for reader in (replace(self, folder=self.repository.folder), self):
            folder = self.repository.relative(reader._local_path(path))
            if folder and self.repository.is_project(folder):
                names = re.findall(r"[\w.-]+", extras[1]) if extras else []
                self._add_project(folder, tuple(names), line.cite)
                return True
        return False

    def add_project_itself(self, cite: Citation | None) -> None:
        """Add the project in this folder as editable, once its requirements have been read as lines of the file."""
        assert self.repository
        replace(self, is_editable=True)._add_project(self.repository.relative(self.folder) or ".", (), cite)
        project = self.listing.projects[-1]
        self.listing.projects[-1] = replace(project, metadata=replace(project.metadata, requires=()))

    def _add_project(self, folder: str, extras: tuple[str, ...], cite: Citation | None) -> None:
        assert self.repository
        try:
            metadata = self.repository.project_in(folder)
        except ValueError as error:
            place = Place(shown(self.repository.folder / folder / "pyproject.toml"))
            raise bad_input(f"this file is malformed: {error}", place, "name another `ref` of the repository") from None
        others = [project for project in self.listing.projects if project.folder != folder]
        self.listing.projects = [*others, LocalProject(folder, metadata, self.is_editable, extras, cite)]

    # Wheels

    def _local_path(self, address: str) -> Path:
        return self.folder / _without_fragment(address).removeprefix("file://").removeprefix("file:")

    def _is_available_wheel(self, address: str) -> bool:
        """Return whether the address is a wheel's URL, or the path of a wheel that exists."""
        without_query, _, _ = _without_fragment(address).partition("?")
        if not without_query.endswith(".whl"):
            return False
        path = self._local_path(address)
        return bool(_REMOTE.fullmatch(address)) or (self.may_read(path) and path.is_file())

    def _add_wheel(self, line: Line, address: str, marker: str) -> None:
        try:
            wheel = Wheel.at(address) if _REMOTE.fullmatch(address) else self._local_wheel(line, address)
        except ValueError as error:
            self.listing.reject(line, str(error), "keep the name and digest that the wheel was published with")
            return
        text = _with_marker(f"{wheel.name} @ {wheel.file_name}", marker)
        self.listing.wheels.append(ListedWheel(wheel, replace(line, text=text)))

    def _local_wheel(self, line: Line, address: str) -> Wheel:
        """Return a wheel on the controller. If its address has a digest, the file is checked against that."""
        path = self._local_path(address)
        if checksum := checksum_in(address):
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, checksum.algorithm).hexdigest()
            if digest != checksum.digest:
                message = f"{path.name} has the {checksum.algorithm} digest {digest}, not {checksum.digest}"
                self.listing.reject(line, message, "download it again, or correct the digest")
        return Wheel.at(ControllerFile(path.absolute()))
