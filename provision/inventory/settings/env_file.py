"""Merges an env's `file` with what the inventory says beside it. The inventory's own keys win over the file's lines."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from provision.inventory.envfiles.file_hashes import REQUIRE_HASHES, listed_hashes
from provision.inventory.envfiles.listed_frameworks import FrameworkLines, by_conda_name, by_pip_name
from provision.inventory.envfiles.listed_python import active_lines, applies, is_framework, python_choices
from provision.inventory.envfiles.listing import Line, Listing
from provision.inventory.envfiles.repeated_packages import refuse_contradictions
from provision.model import pip_spec
from provision.model.conda_spec import CondaSpec
from provision.model.errors import Citation, InputError, Problem, suggest
from provision.model.projects import FileSpec, without_limits_on
from provision.model.settings import EnvSpec, FrameworkSpec
from provision.model.versions import Version
from provision.model.wheels import PYTHONS, Wheel, best_python
from provision.stack.frameworks.registry import FRAMEWORKS, definition_of, framework_of, is_cpu_package

_PLATFORM_FOR_LINUX = re.compile("linux|any")


def _conda_name(line: Line) -> str:
    return CondaSpec.parse(line.text).name


def _without_build(line: Line) -> Line:
    return replace(line, text=CondaSpec.parse(line.text).without_build())


# Python


def _python_lines(listing: Listing) -> list[Line]:
    return [line for line in listing.conda if _conda_name(line) == "python"]


def _pinned_python(line: Line) -> str | None:
    """Return the version that the file's line for Python pins, if that has at least a minor number."""
    pinned = CondaSpec.parse(line.text).pinned
    return pinned if pinned and "." in pinned else None


def _file_pins_another_python(env: EnvSpec, listing: Listing) -> bool:
    """Return whether the inventory and the file each name a Python, and they are of different series."""
    if not env.python:
        return False
    line = by_conda_name(_python_lines(listing)).get("python")
    pinned = _pinned_python(line) if line else None
    return pinned is not None and not Version(pinned).is_release_of(Version(env.python).series(2))


def _with_python_of_file(env: EnvSpec, listing: Listing) -> EnvSpec:
    """Return the env with the Python that the file pins, or else with those that it allows."""
    lines = _python_lines(listing)
    refuse_contradictions(lines, [])
    spec = None
    if line := by_conda_name(lines).get("python"):
        env = replace(env, python_cite=line.cite)
        if pinned := _pinned_python(line):
            return replace(env, python=pinned)
        spec = CondaSpec.parse(_without_build(line).text)

    choices = python_choices(listing, spec)
    if not choices:
        cites = tuple(listed.cite for listed in (*lines, *listing.python_limits))
        raise InputError(Problem("no Python that conda has fits the file", cites, hint="set `python` beside `file`"))
    if len(choices) == len(PYTHONS):
        return env
    return replace(env, python_choices=tuple(choices))


# The lines that apply


def _conda_lines(listing: Listing, has_other_python: bool, build_strings: bool) -> list[Line]:
    """Return conda's lines but for Python's own. Build strings are cut off if they cannot fit, or are not wanted."""
    lines = [line for line in listing.conda if _conda_name(line) not in ("python", "python_abi")]
    if build_strings and not has_other_python and not listing.from_other_system:
        return lines
    bare_lines = [_without_build(line) for line in lines]
    if build_strings and bare_lines != lines:
        made_for = "another Python" if has_other_python else "another system"
        listing.notes.append(f"the file's build strings are for {made_for}, and are left out")
    return bare_lines


def _with_overrides(listing: Listing) -> list[Line]:
    overrides = {pip_spec.name_of(text): text for text in listing.overrides if ";" not in text}
    return [replace(line, text=overrides.get(pip_spec.key_of(line.text), line.text)) for line in listing.pip]


def _why_wheel_does_not_fit(wheel: Wheel, python: str) -> str | None:
    if not _PLATFORM_FOR_LINUX.search(wheel.platform):
        return f"it is for {wheel.platform}"
    if not wheel.suits(python):
        return f"it is for Python {', '.join(wheel.pythons) or 'none known'}"
    return None


def _check_wheels(listing: Listing, python: str, python_cite: Citation | None) -> None:
    """Refuse a wheel that would not install. A framework's is left to the resolver, which can say what would fit."""
    for wheel, line in listing.wheels:
        cause = _why_wheel_does_not_fit(wheel, python)
        if cause and not framework_of(wheel.name):
            message = f"{wheel.file_name} does not install on Linux with Python {python}"
            cites = (line.cite, python_cite) if python_cite else (line.cite,)
            raise InputError(Problem(message, cites, (cause,), hint="list the wheel that fits, or set `python`"))


# Frameworks


@dataclass
class _Frameworks:
    """The env's frameworks, from the inventory and from the file, and the file's lines that belong to them."""

    specs: dict[str, FrameworkSpec]
    taken: set[Line] = field(default_factory=set)  # the lines that the resolver answers for
    overridden: set[Line] = field(default_factory=set)  # those of them that the inventory replaces
    extras: list[Line] = field(default_factory=list)  # new lines for extras such as torch[optree]


def _with_repeats(lines: set[Line], listing: Listing, conda: dict[str, Line], pip: dict[str, Line]) -> set[Line]:
    """Return these lines and all others for the same packages. `conda` and `pip` have one line for each package."""
    found = set(lines)
    for line in listing.conda:
        if conda[_conda_name(line)] in lines:
            found.add(line)
    for line in (*listing.pip, *listing.constraints):
        name = pip_spec.name_of(line.text)
        if name and pip.get(name) in lines:
            found.add(line)
    return found


def _without_cpu_helpers(pip: dict[str, Line], packages: Collection[str]) -> dict[str, Line]:
    """Leave out a framework's CPU package that stands beside another framework. It is there to read data or to log."""
    frameworks = {framework_of(package) for package in packages} - {None}
    if len(frameworks) < 2:
        return pip
    return {package: line for package, line in pip.items() if not is_cpu_package(package)}


def _without_helper_tensorflow(pip: dict[str, Line], env: EnvSpec, packages: Collection[str]) -> dict[str, Line]:
    """Leave out the TensorFlow of a repository whose code is written for another framework, which it lists too.

    It is there to read data. As a plain package, it gets its CUDA libraries only if those go with the rest.
    """
    main = env.repo.main_framework if env.repo else ""
    if main == "tensorflow" or main not in map(framework_of, packages) or env.framework("tensorflow"):
        return pip
    helper = pip.get("tensorflow")
    if helper is None or "[" in helper.text:
        return pip
    return {package: line for package, line in pip.items() if line is not helper}


def _pick_frameworks(env: EnvSpec, listing: Listing) -> _Frameworks:
    conda = by_conda_name(listing.conda)
    pip = by_pip_name(listing.pip, listing.constraints)
    declared = [spec.name for spec in env.frameworks]
    pip = _without_cpu_helpers(pip, [*pip, *conda, *declared])
    pip = _without_helper_tensorflow(pip, env, [*pip, *conda, *declared])
    # What the inventory builds from source takes the place of the file's line, as any package of its own does.
    pip = {package: line for package, line in pip.items() if package not in map(pip_spec.name_of, env.pip)}
    from_inventory = {spec.name: spec for spec in env.frameworks}
    frameworks = _Frameworks(dict(from_inventory))
    for name in FRAMEWORKS:
        lines = FrameworkLines(name, listing, conda, pip)
        if not lines.listed:
            continue
        from_file = lines.spec()
        is_overridden = name in from_inventory
        taken = _with_repeats(lines.taken(from_file, is_overridden), listing, conda, pip)
        frameworks.taken |= taken
        frameworks.extras += lines.other_extras()
        if is_overridden:
            frameworks.specs[name] = lines.overridden_by(from_inventory[name])
            frameworks.overridden |= taken
            if from_file.cite:
                note = f"`{name}` replaces the file's `{from_file.cite.text}`; packages built for that may not fit"
                listing.notes.append(note)
        else:
            lines.refuse_what_cannot_be_chosen()
            frameworks.specs[name] = from_file
    return frameworks


# The merge


def _also_in_inventory(env: EnvSpec, conda: list[Line], pip: list[Line]) -> set[Line]:
    """Return the file's lines for the packages that the env's own `conda` and `pip` list."""
    conda_names = {CondaSpec.parse(spec).name for spec in env.conda}
    pip_names = {pip_spec.key_of(spec) for spec in env.pip}
    if env.repo:  # conda's copy would bring back the torch that it was built for
        conda_names |= pip_names
    lines = {line for line in conda if _conda_name(line) in conda_names}
    lines |= {line for line in pip if pip_spec.key_of(line.text) in pip_names}
    return lines


def _set_by_inventory(env: EnvSpec) -> list[str]:
    names = [pip_spec.key_of(spec) for spec in env.pip]
    for framework in env.frameworks:
        definition = definition_of(framework.name)
        names += [*definition.pip_names, *definition.companions]
    return names


def _check_repeats(listing: Listing, overridden: Collection[Line]) -> None:
    """Refuse lines that contradict each other. A wheel counts as a pin, and a constraint only for a listed package."""
    conda = [line for line in listing.conda if line not in overridden]
    pip = [line for line in listing.pip if line not in overridden]
    for wheel, line in listing.wheels:
        if line not in overridden:
            pip.append(replace(line, text=f"{wheel.name}=={wheel.version}"))
    names = {pip_spec.name_of(line.text) for line in pip}
    constraints = [line for line in listing.constraints if pip_spec.name_of(line.text) in names]
    refuse_contradictions(conda, pip + constraints)


def _pip_options(listing: Listing, require_hashes: bool) -> tuple[tuple[str, ...], ...]:
    options = [option for option in listing.pip_options if option != REQUIRE_HASHES]
    if require_hashes:
        options.append(REQUIRE_HASHES)
    return tuple(dict.fromkeys(options))


def _merged(env: EnvSpec, listing: Listing, through_conda: bool) -> EnvSpec:
    """Return the env with the file's frameworks and packages."""
    conda = listing.conda
    python = env.python or best_python(list(env.python_choices or PYTHONS))
    # Frameworks, wheels and checks go by the lines that apply to the likely Python.
    active = replace(
        listing,
        pip=active_lines(listing.pip, python),
        constraints=active_lines(listing.constraints, python),
        wheels=[listed for listed in listing.wheels if applies(listed.line, python)],
    )
    inactive = set(listing.pip) - set(active.pip)
    # Other packages' lines stay with their markers, for pip to judge against the Python that is chosen.
    pip = [line for line in listing.pip if line not in inactive or not is_framework(line)]

    _check_wheels(active, python, env.python_cite)
    frameworks = _pick_frameworks(env, active)
    overridden = frameworks.overridden | _also_in_inventory(env, conda, pip)
    # A version that the inventory gives replaces the file's constraints too.
    versioned = {pip_spec.name_of(spec) for spec in env.pip if pip_spec.is_pinned(spec)}
    constraints = [line for line in listing.constraints if pip_spec.name_of(line.text) not in versioned]
    _check_repeats(active, overridden)
    hashes = listed_hashes(active, inactive, overridden)
    # What the inventory adds or replaces may have dependencies that the file has no hashes for.
    is_file_alone = not (overridden or env.pip or env.frameworks)

    left_out = frameworks.taken | overridden
    conda_specs = [line.text for line in conda if line not in left_out]
    pip_specs = [line.text for line in (*pip, *frameworks.extras) if line not in left_out]
    wheels = [wheel for wheel, line in active.wheels if line not in frameworks.taken]
    cites = {line.text: line.cite for line in (*conda, *pip, *listing.constraints)}
    specs_for_conda = []
    if through_conda:  # but not those with a hash, since conda's file would not be the one that it is for
        specs_for_conda = [spec for spec in pip_specs if pip_spec.key_of(spec) not in hashes]
    return replace(
        env,
        has_file=True,
        frameworks=tuple(frameworks.specs.values()),
        conda=tuple(dict.fromkeys([*conda_specs, *env.conda])),
        pip=tuple(dict.fromkeys([*pip_specs, *env.pip])),
        through_conda=tuple(specs_for_conda),
        wheels=(*wheels, *env.wheels),
        channels=env.channels or tuple(dict.fromkeys(listing.channels)),
        pip_options=_pip_options(listing, require_hashes=bool(hashes) and is_file_alone),
        pip_constraints=tuple(line.text for line in constraints if line not in frameworks.taken),
        pip_hashes=hashes,
        pip_overrides=tuple(listing.overrides),
        editable=tuple(name for name in listing.editable if name not in map(pip_spec.key_of, env.pip)),
        projects=without_limits_on(tuple(listing.projects), _set_by_inventory(env)),
        left_out=tuple(listing.left_out),
        likely_python=listing.likely_python,
        locked_versions={name: tuple(versions) for name, versions in listing.locked_versions.items()},
        locked_digests={release: tuple(digests) for release, digests in listing.locked_digests.items()},
        variables=listing.variables | env.variables,
        notes=tuple(active.notes),
        cites=cites | env.cites,
    )


def _without_unwanted(listing: Listing, choice: FileSpec) -> Listing:
    """Return the listing without the packages that `without` names."""
    listed = [pip_spec.key_of(line.text) for line in listing.pip]
    listed += [pip_spec.key_of(_conda_name(line)) for line in listing.conda]
    for project in listing.projects:
        listed += [pip_spec.key_of(text) for text in project.metadata.requires]
    unwanted = [pip_spec.key_of(name) for name in choice.without]
    for name in unwanted:
        if name not in listed:
            cites = (choice.cite,) if choice.cite else ()
            hint = suggest(name, listed, "remove it from `without`")
            raise InputError(Problem(f"the file does not list {name}, so it cannot be left out", cites, hint=hint))
    return replace(
        listing,
        pip=[line for line in listing.pip if pip_spec.key_of(line.text) not in unwanted],
        conda=[line for line in listing.conda if pip_spec.key_of(_conda_name(line)) not in unwanted],
        left_out=[*listing.left_out, *unwanted],
        editable=[name for name in listing.editable if name not in unwanted],
        projects=list(without_limits_on(tuple(listing.projects), unwanted)),
    )


def with_listing(env: EnvSpec, listing: Listing, choice: FileSpec) -> EnvSpec:
    """Return the env with what its file lists."""
    if choice.without:
        listing = _without_unwanted(listing, choice)
    has_other_python = _file_pins_another_python(env, listing)
    if not env.python:
        env = _with_python_of_file(env, listing)
    conda = _conda_lines(listing, has_other_python, choice.build_strings)
    return _merged(env, replace(listing, conda=conda, pip=_with_overrides(listing)), choice.through_conda)
