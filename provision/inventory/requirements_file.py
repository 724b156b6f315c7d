"""pip's requirements files."""

import hashlib
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import parse_qs

from provision.inventory.listing import Line, Listing
from provision.inventory.text import read_text, shown
from provision.model import pip_spec
from provision.model.errors import Place
from provision.model.values import ControllerFile
from provision.model.wheels import Wheel, checksum_in

_SHORT = {"-r": "--requirement", "-c": "--constraint", "-e": "--editable", "-i": "--index-url", "-f": "--find-links"}
_ADDRESSES = ("--index-url", "--extra-index-url", "--find-links")
_WITH_VALUE = (*_SHORT.values(), "--extra-index-url", "--trusted-host", "--no-binary", "--only-binary", "--use-feature")
_FLAGS = ("--pre", "--prefer-binary", "--no-index", "--require-hashes")
HASH_ALGORITHMS = ("sha256", "sha384", "sha512")  # those that pip takes for `--hash`
# `pip freeze` shows this for a package that conda installed.
_CONDA_BUILD_FOLDER = re.compile(r"(_\d+|/(conda-bld|croot|build_artifacts)/.*)/work(/|$)")
_REMOTE = re.compile(r"(https?|(git|hg|svn|bzr)\+\w+)://\S+")


@dataclass(frozen=True)
class HashedLine(Line):
    hashes: tuple[str, ...]  # each is `ALGORITHM:DIGEST`


def logical_lines(text: str, name: str) -> Iterator[Line]:
    """With continuations joined and comments cut, as pip does it."""
    pieces: list[str] = []
    for number, raw in enumerate([*text.split("\n"), ""], 1):
        continued = raw.rstrip().endswith("\\") and not raw.lstrip().startswith("#")
        pieces.append(raw.rstrip()[:-1] if continued else raw)
        if not continued:
            if content := re.sub(r"(^|\s)#.*", "", "".join(pieces)).strip():
                yield Line(content, Place(name, number - len(pieces) + 1))
            pieces = []


class RequirementsReader:
    def __init__(
        self, listing: Listing, folder: Path, parents: tuple[Path, ...] = (), constrains: bool = False
    ) -> None:
        self.listing, self.folder, self.parents, self.constrains = listing, folder, parents, constrains

    def read_file(self, path: Path, named_at: Place | None) -> None:
        reader = RequirementsReader(self.listing, path.parent, (*self.parents, path.resolve()), self.constrains)
        for line in logical_lines(read_text(path, named_at), shown(path)):
            reader.read_line(line)

    def read_line(self, line: Line) -> None:
        if "${" in line.text:
            hint = "write the value out; to keep a token out of the file, put the index in the account's pip.conf"
            self.listing.reject(line, "variables in a requirements file are not expanded", hint)
        elif line.text.startswith("-"):
            self._options(line)
        else:
            self._requirement(line)

    def _include(self, line: Line, name: str, constrains: bool) -> None:
        path = self.folder / name.removeprefix("file:").replace("\\", "/")
        if _REMOTE.fullmatch(name):
            self.listing.reject(line, "a file at a URL cannot be read before connecting", "save it beside this one")
        elif path.resolve() in self.parents:
            self.listing.reject(line, f"{name} includes itself", "remove this line")
        else:
            RequirementsReader(self.listing, self.folder, self.parents, constrains).read_file(path, line.place)

    def _option(self, line: Line, name: str, value: str) -> None:
        if name in ("--requirement", "--constraint"):
            self._include(line, value, self.constrains or name == "--constraint")
        elif name == "--editable":
            if _REMOTE.fullmatch(value):
                self.listing.note(line, "a repository given with `-e` is installed as an ordinary package")
            self._requirement(replace(line, text=value))
        elif name in _ADDRESSES and not re.fullmatch(r"https?://\S+", value):
            hint = "give an http or https URL, or list each wheel by its path"
            self.listing.reject(line, f"{value} is not an address that a host can reach", hint)
        else:
            self.listing.pip_options.append((name, value))

    def _options(self, line: Line) -> None:
        try:
            words = shlex.split(line.text.replace("\\", "/"))
        except ValueError:
            self.listing.reject(line, "a quote is not closed", "close it")
            return
        while words:
            word = words.pop(0)
            name, value = word.partition("=")[::2] if word.startswith("--") else (_SHORT.get(word[:2], word), word[2:])
            if name in _FLAGS:
                self.listing.pip_options.append((name,))
            elif name in _WITH_VALUE and (value := value or (words.pop(0) if words else "")):
                self._option(line, name, value)
            else:
                cause = "needs a value" if name in _WITH_VALUE else "is not an option of requirements files"
                self.listing.reject(line, f"`{word}` {cause}", "correct or remove it")
                return

    def _local_wheel(self, line: Line, path: Path, address: str) -> Wheel:
        if checksum := checksum_in(address):
            with path.open("rb") as file:
                found = hashlib.file_digest(file, checksum[0]).hexdigest()
            if found != checksum[1]:
                message = f"{path.name} has the {checksum[0]} digest {found}, not {checksum[1]}"
                self.listing.reject(line, message, "download it again, or correct the digest")
        return Wheel.at(ControllerFile(path.absolute()))

    def _wheel(self, line: Line, address: str, marker: str) -> bool:
        path = self.folder / address.partition("#")[0].removeprefix("file://").removeprefix("file:")
        if not address.partition("#")[0].partition("?")[0].endswith(".whl"):
            return False
        if not _REMOTE.fullmatch(address) and not path.is_file():
            return False
        try:
            wheel = Wheel.at(address) if _REMOTE.fullmatch(address) else self._local_wheel(line, path, address)
        except ValueError as error:
            self.listing.reject(line, str(error), "keep the name and digest that the wheel was published with")
        else:
            self.listing.wheels.append((wheel, replace(line, text=f"{wheel.name} @ {wheel.file_name}{marker}")))
        return True

    def _located(self, line: Line, name: str, address: str, marker: str) -> str | None:
        """A requirement that gives its own address."""
        if self._wheel(line, address, marker):
            return None
        if _REMOTE.fullmatch(address):
            egg = parse_qs(address.partition("#")[2]).get("egg", [""])[0]
            return f"{name or egg} @ {address}{marker}" if name or egg else address
        if name and _CONDA_BUILD_FOLDER.search(address):
            self.listing.note(line, "the folder in which conda's package was built is replaced by the package's name")
            return name + marker
        if name:  # an index's package of that name may be anyone's
            hint = f"give its URL or the path of its wheel; if it is the index's `{name}`, write that name alone"
            self.listing.reject(line, f"{name} comes from a path that a host does not have", hint)
        elif address.partition("#")[0].endswith(".whl"):
            self.listing.reject(line, f"{address} does not exist", "paths are relative to the file")
        else:
            self.listing.notes.append(
                f"{line.place}: `{line.text}` is a local folder or archive; install it on the host yourself"
            )
        return None

    def _with_hashes(self, line: Line, options: list[str]) -> Line:
        hashes = tuple(option.removeprefix("--hash").lstrip("= ").strip().lower() for option in options)
        if not all(re.fullmatch(rf"({'|'.join(HASH_ALGORITHMS)}):[0-9a-f]+", each) for each in hashes):
            self.listing.reject(line, "`--hash` needs an algorithm and a digest", "write `--hash=sha256:DIGEST`")
        elif self.constrains:
            self.listing.reject(line, "a constraint cannot carry hashes", "include this file with `-r` instead")
        return HashedLine(line.text, line.place, hashes)

    def _requirement(self, line: Line) -> None:
        text, *options = re.split(r"\s+(?=--[a-z])", line.text)
        hashes = [option for option in options if option.startswith("--hash")]
        for option in options:
            if option not in hashes:  # as in `torch==2.1.0 --index-url URL`, pasted from an install command
                self._options(replace(line, text=option))
        if hashes:
            line = self._with_hashes(line, hashes)
        requirement = pip_spec.parse(text)
        spec: str | None = text
        if requirement and requirement.url:
            name = text.partition("@")[0].strip()
            spec = self._located(line, name, requirement.url, f" ; {requirement.marker}" * bool(requirement.marker))
        elif not requirement:
            address, _, marker = text.partition("; ")
            if _REMOTE.fullmatch(address.strip()) or re.match(
                r"[./~]|file:|[\w.-]+/|\S+\.(whl|zip|tar\.gz)(#|$)", address
            ):
                spec = self._located(line, "", address.strip(), f" ; {marker}" * bool(marker))
            else:
                one_sign = re.fullmatch(r"([\w.-]+)\s*=\s*(\d\S*)", text)
                hint = (
                    f"write `{one_sign[1]}=={one_sign[2]}`" if one_sign else "write one a line: `name` or `name==1.2`"
                )
                self.listing.reject(line, f"`{text[:80]}` is not a pip requirement", hint)
                return
        if spec:
            (self.listing.constraints if self.constrains else self.listing.pip).append(replace(line, text=spec))
