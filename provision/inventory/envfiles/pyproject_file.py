"""Reads a project's own files as an environment file: its dependencies, extras and groups, and uv's settings."""

import re
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from provision.inventory.envfiles import poetry
from provision.inventory.envfiles.listing import Line
from provision.inventory.envfiles.project_files import MalformedProject, declaration_of, table, texts
from provision.inventory.envfiles.requirements_file import RequirementsReader
from provision.inventory.text import read_text, shown
from provision.model import pip_spec
from provision.model.errors import InputError, Place, Problem, bad_input, suggest
from provision.model.projects import FileSpec
from provision.model.wheels import DEFAULT_PYTHON

_LINE_IN_ERROR = re.compile(r" \(at line (\d+), column \d+\)")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        line = _LINE_IN_ERROR.search(str(error))
        place = Place(shown(path), int(line[1]) if line else 0)
        cause = _LINE_IN_ERROR.sub("", str(error))
        raise bad_input(f"this is not valid TOML: {cause}", place, "correct the line") from None


def _address_of(source: dict[str, Any]) -> str | None:
    """Return the URL of one of uv's sources, as pip spells it."""
    address = source.get("url")
    if "git" in source:
        address = f"git+{source['git']}"
        if revision := source.get("rev") or source.get("tag") or source.get("branch"):
            address += f"@{revision}"
    if address and "subdirectory" in source:
        address += f"#subdirectory={source['subdirectory']}"
    return address


class ProjectReader:
    """Adds what the project in the reader's folder requires to the reader's listing."""

    def __init__(self, reader: RequirementsReader, choice: FileSpec) -> None:
        self.reader = reader
        self.choice = choice
        self.extras = [str(canonicalize_name(extra)) for extra in choice.extras]
        self.groups = [str(canonicalize_name(group)) for group in choice.groups]
        self.path = reader.folder / "pyproject.toml"
        self.pyproject = read_toml(self.path) if self.path.is_file() else {}
        self._texts: dict[str, str] = {}

    def read(self) -> None:
        try:
            self._read()
        except MalformedProject as error:
            raise bad_input(str(error), Place(shown(self.path)), "correct it") from None

    def _read(self) -> None:
        self.declaration = declaration_of(self.pyproject, self._text_of)
        self.uv = table(self.pyproject, "tool", "uv")
        listing = self.reader.listing
        if limit := self.declaration.requires_python:
            listing.python_limits.append(self._line(limit))

        for requirement in self.declaration.requires:
            self._add(requirement)
        for extra in self.extras:  # the list grows where one extra names others
            for requirement in self._chosen("extra", extra, self.declaration.extras):
                self._add(requirement)
        for group in self.groups:
            self._add_group(group)

        constraints = replace(self.reader, is_constraints=True)
        for requirement in texts(self.uv.get("constraint-dependencies", []), "constraint-dependencies"):
            constraints.read_line(self._line(requirement))
        listing.overrides += texts(self.uv.get("override-dependencies", []), "override-dependencies")
        for index in self._indexes():
            if not index.get("explicit"):
                self._add_index(index)

    def _text_of(self, name: str) -> str:
        """Return the text of one of the project's files. Each is read once, since `_line` searches them often."""
        if name not in self._texts:
            path = self.reader.folder / name
            self._texts[name] = read_text(path) if self.reader.may_read(path) and path.is_file() else ""
        return self._texts[name]

    def _line(self, text: str) -> Line:
        """Return a requirement with the place where it is written. tomllib gives no places, so it is searched for."""
        for name in dict.fromkeys([self.declaration.source, "pyproject.toml", "setup.py", "setup.cfg"]):
            for number, line in enumerate(self._text_of(name).splitlines(), 1):
                if re.search(rf"""(^|["'\s]){re.escape(text)}(["'\s]|$)""", line):
                    return Line(text, Place(shown(self.reader.folder / name), number))
        return Line(text, Place(shown(self.reader.folder / self.declaration.source), 1))

    def _chosen(self, kind: str, name: str, choices: dict[str, Any]) -> Any:
        if name in choices:
            return choices[name]
        hint = suggest(name, choices) if choices else f"it has none, so remove `{kind}s`"
        cites = (self.choice.cite,) if self.choice.cite else ()
        raise InputError(Problem(f"the project has no {kind} `{name}`", cites, hint=hint))

    def _add_group(self, name: str) -> None:
        groups: dict[str, Any] = {}
        for group, settings in table(self.pyproject, "tool", "poetry", "group").items():
            groups[canonicalize_name(group)] = poetry.requirements(table(settings, "dependencies"))
        if "dev-dependencies" in self.uv:
            groups["dev"] = self.uv["dev-dependencies"]
        for group, items in table(self.pyproject, "dependency-groups").items():
            groups[canonicalize_name(group)] = items

        for item in self._chosen("group", name, groups):
            if not isinstance(item, dict):
                self._add(str(item))
            elif (included := canonicalize_name(item.get("include-group", ""))) not in self.groups:
                self.groups.append(included)

    def _add(self, text: str) -> None:
        line = self._line(text)
        requirement = pip_spec.parse(text)
        if requirement is None:
            self.reader.read_line(line)  # which says what is wrong with it
            return
        name = canonicalize_name(requirement.name)
        if name == canonicalize_name(self.declaration.name):  # as in `all = ["itself[gui]"]`
            self.extras += sorted(set(map(canonicalize_name, requirement.extras)) - set(self.extras))
            return

        source = self._source_of(name)
        extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
        folder = source.get("path") or (self._workspace_member(name) if source.get("workspace") else None)
        if address := _address_of(source):
            marker = f" ; {requirement.marker}" if requirement.marker else ""
            line = replace(line, text=f"{name}{extras} @ {address}{marker}")
        elif folder:
            is_editable = source.get("editable", "workspace" in source)
            replace(self.reader, is_editable=is_editable).read_line(replace(line, text=f"./{folder}{extras}"))
            return
        for index in self._indexes():
            if "index" in source and index.get("name") == source["index"]:
                self._add_index(index)
        self.reader.read_line(line)

    def _source_of(self, name: str) -> dict[str, Any]:
        """Return the first of uv's sources for a package that holds on Linux with the chosen extras and groups."""
        sources = {canonicalize_name(package): entry for package, entry in table(self.uv, "sources").items()}
        entry = sources.get(canonicalize_name(name), [])
        for source in entry if isinstance(entry, list) else [entry]:
            if not isinstance(source, dict):
                raise MalformedProject(f"the source of `{name}` must be a table")
            if "extra" in source and canonicalize_name(source["extra"]) not in self.extras:
                continue
            if "group" in source and canonicalize_name(source["group"]) not in self.groups:
                continue
            marked = pip_spec.parse(f"{name} ; {source['marker']}") if "marker" in source else None
            if marked is None or pip_spec.applies(marked, DEFAULT_PYTHON):
                return source
        return {}

    def _workspace_member(self, name: str) -> str:
        for pattern in texts(table(self.uv, "workspace").get("members", []), "members"):
            for path in sorted(self.reader.folder.glob(f"{pattern.strip('/')}/pyproject.toml")):
                is_readable = self.reader.may_read(path)
                if is_readable and canonicalize_name(table(read_toml(path), "project").get("name", "")) == name:
                    return str(path.parent.relative_to(self.reader.folder))
        raise MalformedProject(f"no member of the workspace is called `{name}`")

    def _indexes(self) -> list[dict[str, Any]]:
        indexes = self.uv.get("index", [])
        if not isinstance(indexes, list) or not all(isinstance(index, dict) and "url" in index for index in indexes):
            raise MalformedProject("each `[[tool.uv.index]]` needs a `url`")
        for url in texts(self.uv.get("extra-index-url", []), "extra-index-url"):
            indexes = [*indexes, {"url": url}]
        for url in texts(self.uv.get("find-links", []), "find-links"):
            indexes = [*indexes, {"url": url, "format": "flat"}]
        return indexes

    def _add_index(self, index: dict[str, Any]) -> None:
        option = "--index-url" if index.get("default") else "--extra-index-url"
        if index.get("format") == "flat":
            option = "--find-links"
        self.reader.read_line(replace(self._line(index["url"]), text=f"{option} {index['url']}"))

    @property
    def is_installable(self) -> bool:
        """Whether the project is a package. uv and Poetry also keep projects that are only a list of requirements."""
        if self.uv.get("package") is False or table(self.pyproject, "tool", "poetry").get("package-mode") is False:
            return False
        if "build-system" in self.pyproject or self.uv.get("package"):
            return bool(self.declaration.name or self._text_of("setup.py"))
        # A script of that name may just as well be one that downloads the data.
        if re.search(r"\bsetup\s*\(", self._text_of("setup.py")):
            return bool(re.search("setuptools|distutils|skbuild", self._text_of("setup.py")))
        return "setuptools" in table(self.pyproject, "tool")
