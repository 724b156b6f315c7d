"""Reads an environment file of any kind: conda's environment.yml, its exported list, or pip's requirements."""

import re
from pathlib import Path
from typing import Any

from provision.inventory.envfiles.listing import Line, Listing
from provision.inventory.envfiles.requirements_file import RequirementsReader, logical_lines
from provision.inventory.fields import Field
from provision.inventory.text import read_text, shown
from provision.inventory.yaml_file import expect_mapping, parse_yaml
from provision.model import pip_spec
from provision.model.conda_channels import CHANNEL
from provision.model.conda_spec import CondaSpec
from provision.model.errors import InputError, Place, bad_input
from provision.model.secrets import masked_variables

_KEYS = ("name", "prefix", "channels", "dependencies", "variables", "platforms", "category")
_VARIABLE_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)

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


def _read_pip_section(listing: Listing, section: Field, folder: Path) -> None:
    reader = RequirementsReader(listing, folder)
    for item in section.items():
        if item.value is None:
            continue
        for line in logical_lines(item.text(), ""):
            reader.read_line(Line(line.text, item.place))


def _read_section(listing: Listing, section: Field, folder: Path, is_last: bool) -> None:
    """Read an item of `dependencies` that has a key: `- pip:`, or a selector such as `- sel(linux): name`."""
    if section.name == "pip" and section.value is None and not is_last:
        # YAML reads the items below it as conda's, if they are not indented further than its dash.
        hint = "indent pip's items further than `- pip:`; if there are none, write `- pip`"
        listing.reject(Line("- pip:", section.place), "nothing is listed under `- pip:`", hint)
    elif section.name == "pip":
        _read_pip_section(listing, section, folder)
    elif section.name in ("sel(linux)", "sel(unix)"):
        _add_conda_line(listing, Line(section.text(), section.place))
    elif section.name not in ("sel(win)", "sel(osx)"):
        message = f"`{section.name}` is not a section of `dependencies`"
        listing.reject(Line(f"{section.name}:", section.place), message, "write `name=1.2`")


def _read_dependencies(listing: Listing, dependencies: Field, folder: Path) -> None:
    items = dependencies.items()
    for item in items:
        if isinstance(item.value, dict):
            for section in item.entries().values():
                _read_section(listing, section, folder, is_last=item is items[-1])
        elif item.value is not None:
            _add_conda_line(listing, Line(item.text(), item.place))


def _variable_text(variable: Field) -> str:
    if variable.value is None:
        return ""
    if isinstance(variable.value, bool):
        return str(variable.value)
    return variable.text()


def _read_variables(listing: Listing, variables: Field, is_shared: bool) -> None:
    for name, variable in variables.entries().items():
        if not _VARIABLE_NAME.fullmatch(name):
            raise variable.error(f"`{name}` cannot be the name of a variable", "use letters, digits and `_`")
        text = _variable_text(variable)
        listing.variables[name] = text
        if is_shared and masked_variables(text, name) != text:
            message = f"`{name}` holds a secret, and every account can read a shared env"
            listing.reject(Line(f"{name}:", variable.place), message, "remove it, and let each account set its own")


def _read_environment_yml(listing: Listing, document: Any, path: Path, is_shared: bool) -> None:
    place = Place(shown(path), 1)
    mapping = expect_mapping(document, "an environment file", place)
    keys = Field("the environment file", mapping, place).keys(_KEYS)
    if "channels" in keys:
        _read_channels(listing, keys["channels"])
    if "dependencies" in keys:
        _read_dependencies(listing, keys["dependencies"], path.parent)
    if "variables" in keys:
        _read_variables(listing, keys["variables"], is_shared)
    if "prefix" in keys and _OTHER_SYSTEMS_PREFIX.match(str(keys["prefix"].value)):
        listing.from_other_system = True


def _read_exported_list(listing: Listing, text: str, path: Path) -> None:
    """Read what `conda list --export` writes. A package that pip installed has the build `pypi_0` there."""
    listing.from_other_system = bool(_OTHER_PLATFORM_COMMENT.search(text))
    pip_reader = RequirementsReader(listing, path.parent)
    for line in logical_lines(text, shown(path)):
        if line.text.endswith("=pypi_0"):
            name, version, *_ = line.text.split("=")
            pip_reader.read_line(Line(f"{name}=={version}", line.place))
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


def _is_another_tools_file(path: Path, text: str) -> bool:
    if path.suffix in (".toml", ".lock", ".py", ".cfg") or path.name == "Pipfile":
        return True
    return bool(_EXPLICIT_LIST.search(text))


def read_environment_file(path: Path, named_at: Place | None, is_shared: bool = False) -> Listing:
    """Return what the file lists. `is_shared` says that it is for an env which every account can read."""
    text = read_text(path, named_at)
    name = shown(path)
    if _is_another_tools_file(path, text):
        hint = "export it with `conda env export`, `pip freeze` or your tool's own export command"
        raise bad_input(f"{name} is neither an environment.yml nor a requirements.txt", named_at, hint)

    listing = Listing()
    if path.suffix.lower() in (".yml", ".yaml") or _DEPENDENCIES_KEY.search(text):
        _read_environment_yml(listing, parse_yaml(text, name), path, is_shared)
    elif _EXPORTED_LIST.search(text):
        _read_exported_list(listing, text, path)
    else:
        RequirementsReader(listing, path.parent).read_file(path, named_at)

    if listing.problems:
        raise InputError(*listing.problems)
    if not (listing.conda or listing.pip or listing.wheels or listing.notes):
        raise bad_input(f"{name} lists no packages", Place(name, 1), "check that it is the right file")
    _leave_out_other_systems(listing)
    return listing
