"""Gives an env's spec as it would be read after an edit of the inventory, so that a hint can be tried first."""

from collections.abc import Collection
from dataclasses import replace

from provision.model import pip_spec
from provision.model.conda_spec import CondaSpec
from provision.model.projects import without_limits_on
from provision.model.settings import PIP, EnvSpec, FrameworkSpec
from provision.solver.fitting import with_framework
from provision.stack.frameworks.registry import definition_of


def _lines_without(lines: tuple[str, ...], names: Collection[str | None]) -> tuple[str, ...]:
    return tuple(line for line in lines if pip_spec.name_of(line) not in names)


def with_own_line(spec: EnvSpec, line: str) -> EnvSpec:
    """Return the env with this line under its `pip`."""
    name = str(pip_spec.name_of(line))
    conda = spec.conda
    if spec.repo:  # the line then replaces conda's too
        conda = tuple(text for text in conda if CondaSpec.parse(text).name != name)
    return replace(
        spec,
        conda=conda,
        pip=(*_lines_without(spec.pip, [name]), line),
        own_pip=(*_lines_without(spec.own_pip, [name]), line),
        pip_constraints=_lines_without(spec.pip_constraints, [name]),
        projects=without_limits_on(spec.projects, [name]),
    )


def with_own_framework(spec: EnvSpec, name: str, version: str, limit: str = "") -> EnvSpec:
    """Return the env with this framework as one of its keys, which frees the versions of its companions."""
    definition = definition_of(name)
    # A file may list the framework or its companions for pip while it takes the framework from conda.
    # The env's own key replaces those lines too.
    replaced_lines = []
    for line in spec.pip:
        is_plain_line_of_file = line not in spec.own_pip and "[" not in line
        if is_plain_line_of_file and pip_spec.name_of(line) in (name, *definition.companions):
            replaced_lines.append(line)

    old = spec.framework(name)
    companions = None
    if old and old.companions is not None:  # the framework is from a file, which says what comes with it
        listed = [*old.companions, *(str(pip_spec.name_of(line)) for line in replaced_lines)]
        companions = {companion: "" for companion in listed if companion != name}

    return replace(
        with_framework(spec, FrameworkSpec(name, version, PIP, range=limit, companions=companions)),
        projects=without_limits_on(spec.projects, [*definition.pip_names, *definition.companions]),
        pip=tuple(line for line in spec.pip if line not in replaced_lines),
    )


def without_packages(spec: EnvSpec, names: list[str]) -> EnvSpec:
    """Return the env with these packages of its repository under `file: {without: ...}`."""
    return replace(
        spec,
        pip=_lines_without(spec.pip, names),
        through_conda=_lines_without(spec.through_conda, names),
        projects=without_limits_on(spec.projects, names),
        repo_file=replace(spec.repo_file, without=(*spec.repo_file.without, *names)),
    )


def as_new_env(spec: EnvSpec) -> EnvSpec:
    """Return the env with no limit on its Python.

    It also gets a new name, because an env that the host already has is held to the Python that it has there.
    """
    return replace(spec, python=None, python_choices=(), locked=None, name=f"{spec.name}.new")
