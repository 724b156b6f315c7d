"""Reads what a Python project declares in pyproject.toml, setup.cfg and setup.py. None of its code is run."""

import configparser
import re
import tomllib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from packaging.utils import canonicalize_name

from provision.inventory.envfiles import poetry
from provision.inventory.envfiles.setup_script import NotLiteral, SetupScript
from provision.model import pip_spec
from provision.model.projects import ProjectMetadata

PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")

_REQUIREMENTS_FILE = re.compile(r"(\./)?(requirements|requirements/(base|runtime|main|common))\.txt")
_COMPILED_SOURCE = (".c", ".cc", ".cpp", ".cxx", ".pyx", ".cu")
_BUILDS_COMPILED_CODE = re.compile(r"(?i)extension|ext.modules|cmake|meson|scikit.build")

# Returns the text of a file, given its path in the project. A file that is not there has no text.
ReadFile = Callable[[str], str]


class MalformedProject(ValueError):
    """A project's file cannot be understood. The message names the key."""


@dataclass
class Declaration:
    """What a project's files say. A `source` is the file that gave its requirements."""

    name: str = ""
    version: str = ""
    requires_python: str = ""
    requires: list[str] = field(default_factory=list)
    extras: dict[str, list[str]] = field(default_factory=dict)
    source: str = "pyproject.toml"
    is_complete: bool = True


def table(document: Any, *keys: str) -> dict[str, Any]:
    """Return the table at these keys of a TOML document, which is empty if it is not there."""
    for key in keys:
        document = document.get(key, {})
        if not isinstance(document, dict):
            raise MalformedProject(f"`{key}` must be a table")
    return dict(document)


def texts(value: Any, key: str) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise MalformedProject(f"`{key}` must be a list of texts")
    return list(value)


def _lines(value: Any) -> list[str]:
    """Return requirements that are given as a list or as one text, as setuptools takes them."""
    items = value if isinstance(value, list) else [value or ""]
    lines = []
    for item in items:
        for line in str(item).splitlines():
            line = line.partition(" #")[0].strip()
            if line and not line.startswith(("#", "-")):
                lines.append(line)
    return lines


def _add_setup_cfg(declaration: Declaration, read: ReadFile) -> None:
    config = configparser.ConfigParser(interpolation=None, strict=False)
    with suppress(configparser.Error):
        config.read_string(read("setup.cfg"))
    declaration.name = config.get("metadata", "name", fallback="")
    declaration.version = config.get("metadata", "version", fallback="")
    declaration.requires_python = config.get("options", "python_requires", fallback="")
    requires = config.get("options", "install_requires", fallback="").strip()
    if requires:
        declaration.source = "setup.cfg"
    if requires.startswith("file:"):
        requires = read(requires.removeprefix("file:").strip())
    declaration.requires = _lines(requires)
    if config.has_section("options.extras_require"):
        for extra, lines in config.items("options.extras_require"):
            declaration.extras[extra] = _lines(lines)


def _add_setup_py(declaration: Declaration, script: SetupScript, read: ReadFile) -> None:
    for attribute, argument in (("name", "name"), ("version", "version"), ("requires_python", "python_requires")):
        with suppress(NotLiteral):
            setattr(declaration, attribute, str(script.argument(argument) or getattr(declaration, attribute)))
    with suppress(NotLiteral):
        extras = script.argument("extras_require")
        if isinstance(extras, dict):
            declaration.extras |= {extra: _lines(lines) for extra, lines in extras.items()}

    declaration.is_complete = script.shows_all_arguments
    try:
        if requires := script.argument("install_requires"):
            declaration.requires = _lines(requires)
            declaration.source = "setup.py"
            declaration.is_complete = declaration.is_complete and not script.has_guessed
    except NotLiteral:
        # Nearly all such scripts read a requirements file. The build will show if there is more.
        declaration.is_complete = False
        for text in script.texts:
            if _REQUIREMENTS_FILE.fullmatch(text):
                declaration.source = text.removeprefix("./")
                declaration.requires = _lines(read(declaration.source))
                break


def _add_poetry(declaration: Declaration, settings: dict[str, Any]) -> None:
    dependencies = table(settings, "dependencies")
    declaration.name = str(settings.get("name", ""))
    declaration.version = str(settings.get("version", ""))
    declaration.requires_python = poetry.specifier(str(dependencies.get("python", "")))
    declaration.requires = poetry.requirements(dependencies)
    declaration.source = "pyproject.toml"
    declaration.is_complete = True
    optional = poetry.requirements(dependencies, optional=True)
    for extra, names in table(settings, "extras").items():
        wanted = {canonicalize_name(name) for name in texts(names, extra)}
        declaration.extras[extra] = [line for line in optional if pip_spec.name_of(line) in wanted]


def _add_project_table(declaration: Declaration, pyproject: dict[str, Any], read: ReadFile) -> None:
    project = table(pyproject, "project")
    declaration.name = str(project.get("name", declaration.name))
    declaration.version = str(project.get("version", ""))
    declaration.requires_python = str(project.get("requires-python", declaration.requires_python))
    for extra, lines in table(project, "optional-dependencies").items():
        declaration.extras[extra] = texts(lines, extra)

    if "dependencies" not in project.get("dynamic", ()):
        declaration.requires = texts(project.get("dependencies", []), "dependencies")
        declaration.source = "pyproject.toml"
        declaration.is_complete = True
    elif files := table(pyproject, "tool", "setuptools", "dynamic", "dependencies").get("file"):
        paths = _lines(files)
        declaration.requires = _lines([read(path) for path in paths])
        declaration.source = paths[0]
        declaration.is_complete = True
    elif not declaration.requires:
        declaration.is_complete = False


def declaration_of(pyproject: dict[str, Any], read: ReadFile) -> Declaration:
    """Return what a project declares. Of its files, the later ones here overrule the earlier, as they do in a build."""
    declaration = Declaration()
    _add_setup_cfg(declaration, read)
    if script := read("setup.py"):
        _add_setup_py(declaration, SetupScript(script), read)
    if table(pyproject, "tool", "poetry", "dependencies"):
        _add_poetry(declaration, table(pyproject, "tool", "poetry"))
    if "project" in pyproject:
        _add_project_table(declaration, pyproject, read)
    declaration.extras = {canonicalize_name(extra): lines for extra, lines in declaration.extras.items()}
    return declaration


def for_extra(requirement: str, extra: str) -> str:
    """Return the line that a package's metadata has for a requirement of one of its extras."""
    text, _, marker = requirement.partition(";")
    condition = f'extra == "{extra}"'
    if marker.strip():
        condition = f"({marker.strip()}) and {condition}"
    return f"{text.strip()} ; {condition}"


def project_metadata(read: ReadFile, paths: Iterable[str], name_if_none: str) -> ProjectMetadata:
    """Return the metadata of the project that has these files. Raises ValueError if its pyproject.toml is malformed."""
    pyproject = tomllib.loads(read("pyproject.toml"))
    declaration = declaration_of(pyproject, read)
    requires = list(declaration.requires)
    for extra, lines in declaration.extras.items():
        requires += [for_extra(line, extra) for line in lines]

    build_requires = texts(table(pyproject, "build-system").get("requires", []), "requires")
    script = read("setup.py")
    imports_torch = "torch" in SetupScript(script).imports
    sources = [path for path in paths if path.endswith(_COMPILED_SOURCE)]
    compiles = bool(sources and _BUILDS_COMPILED_CODE.search(script + " ".join(build_requires)))
    version = declaration.version if re.fullmatch(r"\d+(\.\d+)*", declaration.version) else ""
    return ProjectMetadata(
        name=canonicalize_name(declaration.name or name_if_none),
        version=version,
        requires=tuple(requires),
        extras=tuple(declaration.extras),
        requires_python=declaration.requires_python,
        is_complete=declaration.is_complete,
        build_requires=tuple(build_requires),
        builds_with_torch=imports_torch or "torch" in map(pip_spec.name_of, build_requires),
        has_cuda_code=compiles and any(path.endswith(".cu") for path in sources),
        has_compiled_code=compiles,
    )
