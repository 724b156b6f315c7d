"""Reads an environment file of any kind: conda's, pip's requirements, a project's own files, or a lock."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from provision.inventory.envfiles.listing import Line, Listing
from provision.inventory.envfiles.lock_files import is_pylock, read_pylock, read_uv_lock
from provision.inventory.envfiles.project_files import PROJECT_FILES
from provision.inventory.envfiles.pyproject_file import ProjectReader
from provision.inventory.envfiles.requirements_file import RequirementsReader, logical_lines
from provision.inventory.fields import Field
from provision.inventory.text import read_text, shown
from provision.inventory.yaml_file import expect_mapping, parse_yaml
from provision.model import pip_spec
from provision.model.conda_channels import CHANNEL
from provision.model.conda_spec import CondaSpec
from provision.model.errors import InputError, Place, bad_input
from provision.model.exports import VARIABLE_NAME
from provision.model.projects import FileSpec
from provision.model.secrets import masked_variables

_KEYS = ("name", "prefix", "channels", "dependencies", "variables", "platforms", "category")

# What shows the kind of a file.
_EXPLICIT_LIST = re.compile(r"(?m)^@EXPLICIT")
_DEPENDENCIES_KEY = re.compile(r"(?m)^dependencies\s*:")
# The header that `conda list --export` writes, or one of its lines, such as six=1.16.0=py_0.
_EXPORTED_LIST = re.compile(r"(?m)^(# \$ conda create --name|[\w.-]+=[\w.!+]+=[\w.]+\s*$)")

# What shows that a file was exported on Windows or macOS.
_OTHER_PLATFORM_COMMENT = re.compile(r"(?m)^# platform: (win|osx)")
_OTHER_SYSTEMS_PREFIX = re.compile(r"[A-Za-z]:[\\/]|/Users/")
_OTHER_SYSTEMS_PACKAGE = re.compile(
    r"vc\d*|vc14_runtime|vcomp14|vs20\d\d_runtime|ucrt|m2w64-.*|msys2-conda-epoch|icc_rt|libwinpthread|pywin32.*"
    r"|pywinpty|winpty|wincertstore|win_inet_pton|win32.setctime|pyreadline3?|appnope|pyobjc.*|libcxx(abi)?"
)
_END_OF_NAME = re.compile(r"[^\w.-]")


def _add_conda_line(listing: Listing, line: Line) -> None:
    try:
        CondaSpec.parse(line.text)
    except ValueError as error:
        listing.reject(line, str(error), "write `name`, `name=1.2` or `name>=1.2`; pip's lines go under `- pip:`")
        return
    listing.conda.append(line)


def _read_channels(listing: Listing, channels: Field) -> None:
    for item in channels.items():
        channel = item.matching(CHANNEL, "a channel", "give a name such as conda-forge, or a URL")
        if channel != "nodefaults":
            listing.channels.append(channel)


def _read_pip_section(reader: RequirementsReader, section: Field) -> None:
    for item in section.items():
        if item.value is None:
            continue
        for line in logical_lines(item.text(), ""):
            reader.read_line(Line(line.text, item.place))


def _read_section(reader: RequirementsReader, section: Field, is_last: bool) -> None:
    """Read an item of `dependencies` that has a key: `- pip:`, or a selector such as `- sel(linux): name`."""
    listing = reader.listing
    if section.name == "pip" and section.value is None and not is_last:
        # YAML reads the items below it as conda's, if they are not indented further than its dash.
        hint = "indent pip's items further than `- pip:`; if there are none, write `- pip`"
        listing.reject(Line("- pip:", section.place), "nothing is listed under `- pip:`", hint)
    elif section.name == "pip":
        _read_pip_section(reader, section)
    elif section.name in ("sel(linux)", "sel(unix)"):
        _add_conda_line(listing, Line(section.text(), section.place))
    elif section.name not in ("sel(win)", "sel(osx)"):
        message = f"`{section.name}` is not a section of `dependencies`"
        listing.reject(Line(f"{section.name}:", section.place), message, "write `name=1.2`")


def _read_dependencies(reader: RequirementsReader, dependencies: Field) -> None:
    items = dependencies.items()
    for item in items:
        if isinstance(item.value, dict):
            for section in item.entries().values():
                _read_section(reader, section, is_last=item is items[-1])
        elif item.value is not None:
            _add_conda_line(reader.listing, Line(item.text(), item.place))


def _variable_text(variable: Field) -> str:
    if variable.value is None:
        return ""
    if isinstance(variable.value, bool):
        return str(variable.value)
    return variable.text()


def _read_variables(listing: Listing, variables: Field, is_shared: bool) -> None:
    for name, variable in variables.entries().items():
        if not VARIABLE_NAME.fullmatch(name):
            raise variable.error(f"`{name}` cannot be the name of a variable", "use letters, digits and `_`")
        text = _variable_text(variable)
        listing.variables[name] = text
        if is_shared and masked_variables(text, name) != text:
            message = f"`{name}` holds a secret, and every account can read a shared env"
            listing.reject(Line(f"{name}:", variable.place), message, "remove it, and let each account set its own")


def _read_environment_yml(reader: RequirementsReader, document: Any, path: Path, is_shared: bool) -> None:
    listing = reader.listing
    place = Place(shown(path), 1)
    mapping = expect_mapping(document, "an environment file", place)
    keys = Field("the environment file", mapping, place).keys(_KEYS)
    if "channels" in keys:
        _read_channels(listing, keys["channels"])
    if "dependencies" in keys:
        _read_dependencies(reader, keys["dependencies"])
    if "variables" in keys:
        _read_variables(listing, keys["variables"], is_shared)
    if "prefix" in keys and _OTHER_SYSTEMS_PREFIX.match(str(keys["prefix"].value)):
        listing.from_other_system = True


def _read_exported_list(reader: RequirementsReader, text: str, path: Path) -> None:
    """Read what `conda list --export` writes. A package that pip installed has the build `pypi_0` there."""
    listing = reader.listing
    listing.from_other_system = bool(_OTHER_PLATFORM_COMMENT.search(text))
    for line in logical_lines(text, shown(path)):
        if line.text.endswith("=pypi_0"):
            name, version, *_ = line.text.split("=")
            reader.read_line(Line(f"{name}=={version}", line.place))
        else:
            _add_conda_line(listing, line)


def _is_conda_line_for_other_system(line: Line, listing: Listing) -> bool:
    name = CondaSpec.parse(line.text).name
    if name == "libcxx":  # every env on macOS has it, but Linux has it too
        return listing.from_other_system
    return bool(_OTHER_SYSTEMS_PACKAGE.fullmatch(name))


def _is_pip_line_for_other_system(line: Line) -> bool:
    if ";" in line.text:  # its marker decides
        return False
    return bool(_OTHER_SYSTEMS_PACKAGE.fullmatch(pip_spec.name_of(line.text) or ""))


def _leave_out_other_systems(listing: Listing) -> None:
    """Drop the packages that exist only on Windows or macOS, with a note that names them."""
    left_out = [line for line in listing.conda if _is_conda_line_for_other_system(line, listing)]
    if left_out:
        listing.from_other_system = True
    left_out += [line for line in listing.pip if _is_pip_line_for_other_system(line)]
    if not left_out:
        return
    listing.conda = [line for line in listing.conda if line not in left_out]
    listing.pip = [line for line in listing.pip if line not in left_out]
    names = ", ".join(_END_OF_NAME.split(line.text)[0] for line in left_out)
    listing.notes.append(f"{left_out[0].place.file}: left out, as they are for Windows or macOS: {names}")


def describes_a_project(path: Path) -> bool:
    return path.name in (*PROJECT_FILES, "uv.lock")


def _read_project(reader: RequirementsReader, path: Path, choice: FileSpec) -> None:
    if path.name == "uv.lock" and not path.with_name("pyproject.toml").is_file():
        raise bad_input("there is no pyproject.toml beside this lock", Place(shown(path)), "copy that too")
    project = ProjectReader(reader, choice)
    project.read()
    if path.name == "uv.lock":
        read_uv_lock(reader.listing, path)
    if reader.repository and project.is_installable:
        reader.add_project_itself(choice.cite)
    elif not reader.repository and not project.declaration.is_complete:
        reader.listing.notes.append(f"{shown(path)}: only running it would tell all that it requires; use `repo`")


def read_into(reader: RequirementsReader, path: Path, choice: FileSpec, is_shared: bool) -> None:
    """Add what a file lists to the reader's listing. `is_shared` says that every account can read the env."""
    reader = replace(reader, folder=path.parent)
    named_at = choice.cite.place if choice.cite else None
    text = read_text(path, named_at)
    name = shown(path)
    if describes_a_project(path):
        _read_project(reader, path, choice)
    elif is_pylock(path):
        read_pylock(reader, path, choice)
    elif (choice.extras or choice.groups) and not (reader.repository and reader.repository.is_project(".")):
        raise bad_input(f"{name} has no extras or groups", named_at, "remove them, or name a pyproject.toml")
    elif path.suffix in (".toml", ".lock", ".py", ".cfg") or path.name == "Pipfile" or _EXPLICIT_LIST.search(text):
        hint = "export it with `conda env export`, `pip freeze` or your tool's own export command"
        raise bad_input(f"{name} is not a kind of environment file that provision reads", named_at, hint)
    elif path.suffix.lower() in (".yml", ".yaml") or _DEPENDENCIES_KEY.search(text):
        _read_environment_yml(reader, parse_yaml(text, name), path, is_shared)
    elif _EXPORTED_LIST.search(text):
        _read_exported_list(reader, text, path)
    else:
        reader.read_file(path, named_at)


def check_listing(listing: Listing) -> None:
    """Raise the problems that the readers have found, and leave out what is for other systems."""
    if listing.problems:
        raise InputError(*listing.problems)
    _leave_out_other_systems(listing)


def read_environment_file(path: Path, choice: FileSpec, is_shared: bool = False) -> Listing:
    """Return what a file on the controller lists."""
    listing = Listing()
    read_into(RequirementsReader(listing, path.parent), path, choice, is_shared)
    check_listing(listing)
    if not (listing.conda or listing.pip or listing.wheels or listing.notes):
        raise bad_input(f"{shown(path)} lists no packages", Place(shown(path), 1), "check that it is the right file")
    return listing
