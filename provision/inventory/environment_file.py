"""An environment file of any kind: conda's environment.yml, its exported list, or pip's requirements."""

import re
from pathlib import Path
from typing import Any

from provision.inventory.fields import Field
from provision.inventory.listing import Line, Listing
from provision.inventory.requirements_file import RequirementsReader, logical_lines
from provision.inventory.text import read_text, shown
from provision.inventory.yaml_file import expect_mapping, parse_yaml
from provision.model.conda_spec import CondaSpec
from provision.model.errors import InputError, Place, bad_input
from provision.model.pip_spec import name_of
from provision.model.secrets import masked_variables

_KEYS = ("name", "prefix", "channels", "dependencies", "variables", "platforms", "category")
# Their presence shows that a list was exported on Windows or macOS.
_OTHER_SYSTEMS = re.compile(
    r"vc\d*|vc14_runtime|vcomp14|vs20\d\d_runtime|ucrt|m2w64-.*|msys2-conda-epoch|icc_rt|libwinpthread|pywin32.*"
    r"|pywinpty|winpty|wincertstore|win_inet_pton|win32.setctime|pyreadline3?|appnope|pyobjc.*|libcxx(abi)?"
)


def _conda_line(listing: Listing, line: Line) -> None:
    try:
        CondaSpec.parse(line.text)
    except ValueError as error:
        listing.reject(line, str(error), "write `name`, `name=1.2` or `name>=1.2`; pip's lines go under `- pip:`")
    else:
        listing.conda.append(line)


def _dependency(listing: Listing, item: Field, folder: Path, is_last: bool) -> None:
    if not isinstance(item.value, dict):
        if item.value is not None:
            _conda_line(listing, Line(item.text(), item.place))
        return
    for key, entry in item.entries().items():
        if key == "pip" and entry.value is None and not is_last:
            # YAML reads the items below it as conda's, if they are not indented further than its dash.
            hint = "indent pip's items further than `- pip:`; if there are none, write `- pip`"
            listing.reject(Line("- pip:", entry.place), "nothing is listed under `- pip:`", hint)
        elif key == "pip":
            for each in entry.items():
                for line in logical_lines(each.text() if each.value is not None else "", ""):
                    RequirementsReader(listing, folder).read_line(Line(line.text, each.place))
        elif key in ("sel(linux)", "sel(unix)"):
            _conda_line(listing, Line(entry.text(), entry.place))
        elif key not in ("sel(win)", "sel(osx)"):
            listing.reject(
                Line(f"{key}:", entry.place), f"`{key}` is not a section of `dependencies`", "write `name=1.2`"
            )


def _read_yaml(listing: Listing, document: Any, path: Path, is_shared: bool) -> None:
    place = Place(shown(path), 1)
    keys = Field("the environment file", expect_mapping(document, "an environment file", place), place).keys(_KEYS)
    for item in keys["channels"].items() if "channels" in keys else ():
        if item.matching(r"\w[^\s\"']*", "a channel", "give a name such as conda-forge, or a URL") != "nodefaults":
            listing.channels.append(item.text())
    dependencies = keys["dependencies"].items() if "dependencies" in keys else []
    for item in dependencies:
        _dependency(listing, item, path.parent, is_last=item is dependencies[-1])
    for name, entry in (keys["variables"].entries() if "variables" in keys else {}).items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise entry.error(f"`{name}` cannot be the name of a variable", "use letters, digits and `_`")
        listing.variables[name] = (
            str(entry.value) if isinstance(entry.value, bool) else "" if entry.value is None else entry.text()
        )
        if is_shared and masked_variables(listing.variables[name], name) != listing.variables[name]:
            message = f"`{name}` holds a secret, and every account can read a shared env"
            listing.reject(Line(f"{name}:", entry.place), message, "remove it, and let each account set its own")
    listing.from_other_system = "prefix" in keys and bool(
        re.match(r"[A-Za-z]:[\\/]|/Users/", str(keys["prefix"].value))
    )


def _leave_out_other_systems(listing: Listing) -> None:
    foreign = [line for line in listing.conda if _OTHER_SYSTEMS.fullmatch(CondaSpec.parse(line.text).name)]
    foreign = [line for line in foreign if CondaSpec.parse(line.text).name != "libcxx" or listing.from_other_system]
    listing.from_other_system = listing.from_other_system or bool(foreign)
    foreign += [x for x in listing.pip if ";" not in x.text and _OTHER_SYSTEMS.fullmatch(name_of(x.text) or "")]
    listing.conda = [line for line in listing.conda if line not in foreign]
    listing.pip = [line for line in listing.pip if line not in foreign]
    if foreign:
        names = ", ".join(re.split(r"[^\w.-]", line.text)[0] for line in foreign)
        listing.notes.append(f"{foreign[0].place.file}: left out, as they are for Windows or macOS: {names}")


def read_environment_file(path: Path, named_at: Place | None, is_shared: bool = False) -> Listing:
    listing, text, name = Listing(), read_text(path, named_at), shown(path)
    if re.search(r"(?m)^@EXPLICIT", text) or path.suffix in (".toml", ".lock", ".py", ".cfg") or path.name == "Pipfile":
        hint = "export it with `conda env export`, `pip freeze` or your tool's own export command"
        raise bad_input(f"{name} is neither an environment.yml nor a requirements.txt", named_at, hint)
    if path.suffix.lower() in (".yml", ".yaml") or re.search(r"(?m)^dependencies\s*:", text):
        _read_yaml(listing, parse_yaml(text, name), path, is_shared)
    elif re.search(r"(?m)^(# \$ conda create --name|[\w.-]+=[\w.!+]+=[\w.]+\s*$)", text):  # `conda list --export`
        listing.from_other_system = bool(re.search(r"(?m)^# platform: (win|osx)", text))
        for line in logical_lines(text, name):
            if line.text.endswith("=pypi_0"):
                RequirementsReader(listing, path.parent).read_line(
                    Line("==".join(line.text.split("=")[:2]), line.place)
                )
            else:
                _conda_line(listing, line)
    else:
        RequirementsReader(listing, path.parent).read_file(path, named_at)
    if listing.problems:
        raise InputError(*listing.problems)
    if not (listing.conda or listing.pip or listing.wheels or listing.notes):
        raise bad_input(f"{name} lists no packages", Place(name, 1), "check that it is the right file")
    _leave_out_other_systems(listing)
    return listing
