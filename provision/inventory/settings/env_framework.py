"""Reads one framework of an env, such as `torch: 2.7+cu128` or `torch: {version: 1.12, source: pytorch}`."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from provision.inventory.fields import Field
from provision.inventory.settings.conda import check_terms_of_service
from provision.model.conda_channels import CHANNEL
from provision.model.settings import LATEST, PIP, WHEEL, FrameworkSpec
from provision.model.versions import Version
from provision.model.wheels import Wheel
from provision.stack.frameworks.registry import definition_of, definitions

_WHEEL_ADDRESS = re.compile(r"\.whl([?#]|$)")
_BUILD = re.compile(r"cpu|cu\d{2,3}")


class _Release(NamedTuple):
    version: str
    build: str | None = None


def _names_a_wheel(field: Field) -> bool:
    return isinstance(field.value, str) and bool(_WHEEL_ADDRESS.search(field.text()))


def _release(field: Field | None, example: str) -> _Release:
    """Read a version, which may end in a build as `2.7+cu128` does."""
    if field is None:
        return _Release(LATEST)
    if not isinstance(field.value, str):
        return _Release(field.version(example, LATEST))
    number, plus_sign, build = field.text().lower().partition("+")
    if plus_sign and not _BUILD.fullmatch(build):
        raise field.error(f"`{build}` is not a build", "write `+cpu`, or one such as `+cu128`")
    version = replace(field, value=number).version(example, LATEST)
    return _Release(version, build or None)


def _wheel(field: Field, framework: str, version: str, folder: Path) -> Wheel:
    """Read a source that is a wheel. It must be that framework's, and of that version."""
    try:
        wheel = Wheel.at(field.file_or_url(folder))
    except ValueError as error:
        raise field.error(str(error), "keep the name and digest that the wheel was published with") from None
    definition = definition_of(framework)
    if wheel.name not in definition.pip_names or not definition.takes_wheel:
        names = " or ".join(other.name for other in definitions() if other.takes_wheel)
        hint = f"give a wheel of {names} here; other wheels go in the env's `file`"
        raise field.error(f"{wheel.file_name} cannot be the source of {framework}", hint)
    if version != LATEST and not Version(wheel.version).is_release_of(version):
        raise field.error(f"the wheel is version {wheel.version}, not {version}", "remove `version`")
    return wheel


def _pip_or_channel(field: Field, accept_tos: bool) -> str:
    source = field.matching(CHANNEL, "a source", "give `pip`, a conda channel, or a wheel's URL or path")
    if source.lower() in (PIP, "pypi"):
        return PIP
    check_terms_of_service(field, source, accept_tos)
    return source


def read_framework(field: Field, folder: Path, accept_tos: bool) -> FrameworkSpec:
    """Read the framework that has the field's name. A plain value is its version, or else a wheel."""
    name = field.name
    definition = definition_of(name)
    keys = field.long_form("source" if _names_a_wheel(field) else "version", ("version", "source"))
    release = _release(keys.get("version"), definition.example_version)

    source_field = keys.get("source")
    if source_field and _names_a_wheel(source_field):
        wheel = _wheel(source_field, name, release.version, folder)
        version, _, _ = wheel.version.partition("+")
        return FrameworkSpec(name, version, WHEEL, field.cite, wheel=wheel)

    source = _pip_or_channel(source_field, accept_tos) if source_field else definition.usual_source
    if source == PIP and not definition.pip_names:
        raise field.error(f"{definition.title} is not on PyPI", definition.pip_hint)
    return FrameworkSpec(name, release.version, source, field.cite, release.build)
