"""An env's `file`, merged with what the inventory says beside it."""

import re
from dataclasses import dataclass, field, replace

from provision.inventory.file_hashes import REQUIRE_HASHES, listed_hashes
from provision.inventory.listed_frameworks import FrameworkLines, by_conda_name, by_pip_name
from provision.inventory.listing import Line, Listing
from provision.inventory.repeated_packages import refuse_contradictions
from provision.model import pip_spec
from provision.model.conda_spec import CondaSpec
from provision.model.errors import Citation, InputError, Problem
from provision.model.frameworks import FRAMEWORKS, framework_of
from provision.model.settings import EnvWish, FrameworkWish
from provision.model.versions import cut, matches
from provision.model.wheels import PYTHONS, best_python


def _active(lines: list[Line], python: str) -> list[Line]:
    parsed = [(line, pip_spec.parse(line.text) if ";" in line.text else None) for line in lines]
    full = python if python.count(".") > 1 else f"{python}.99"
    return [line for line, requirement in parsed if requirement is None or pip_spec.applies(requirement, full)]


def _python_choices(listing: Listing, spec: CondaSpec | None) -> list[str]:
    """Those that the file allows. A list whose every line has a marker must not come out empty."""
    choices = [p for p in PYTHONS if not spec or any(spec.met_by({"python": (p + end, "")}) for end in (".0", ".99"))]
    lines = [*listing.pip, *(line for _, line in listing.wheels)]
    marked = [
        x for x in lines if "python_" in x.text.partition(";")[2] and framework_of(pip_spec.name_of(x.text) or "")
    ]
    marked = marked or (lines if all("python_" in line.text.partition(";")[2] for line in lines) else [])
    choices = [python for python in choices if _active(marked, python)] or choices
    usable = [p for p in choices if all(wheel.suits(p) for wheel, line in listing.wheels if _active([line], p))]
    choices = usable or choices
    return [p for p in choices if _active(marked, p) == _active(marked, best_python(choices))]


def _check_wheels(listing: Listing, python: str, cite: Citation | None) -> None:
    """A framework's wheel is left to the resolver, which can say what would fit."""
    for wheel, line in listing.wheels:
        fault = f"it is for Python {', '.join(wheel.pythons) or 'none known'}" * (not wheel.suits(python))
        fault = f"it is for {wheel.platform}" if not re.search("linux|any", wheel.platform) else fault
        if fault and not framework_of(wheel.name):
            message = f"{wheel.file_name} does not install on Linux with Python {python}"
            hint = "list the wheel that fits, or set `python`"
            raise InputError(Problem(message, tuple(filter(None, [line.cite, cite])), (fault,), hint))


def _without_build(line: Line) -> Line:
    return replace(line, text=CondaSpec.parse(line.text).without_build())


def _with_python(env: EnvWish, listing: Listing) -> tuple[EnvWish, bool]:
    """Also whether the inventory's Python is another than the file's."""
    lines = [line for line in listing.conda if CondaSpec.parse(line.text).name == "python"]
    if not env.python:
        refuse_contradictions(lines, [])
    line = by_conda_name(lines).get("python")
    spec = CondaSpec.parse(_without_build(line).text) if line else None
    pinned = spec.pinned if spec and spec.pinned and "." in spec.pinned else None
    if env.python:
        return env, bool(pinned and not matches(pinned, cut(env.python, 2)))
    if line and pinned:
        return replace(env, python=pinned, python_cite=line.cite), False
    if not (choices := _python_choices(listing, spec)):
        cites = (line.cite,) if line else ()
        raise InputError(Problem("no Python that conda has fits the file", cites, hint="set `python` beside `file`"))
    narrowed = tuple(choices) if len(choices) < len(PYTHONS) else ()
    return replace(env, python_choices=narrowed, python_cite=line.cite if line else None), False


@dataclass
class _Frameworks:
    wishes: dict[str, FrameworkWish]
    taken: set[Line] = field(default_factory=set)  # the lines that the resolver answers for
    overridden: set[Line] = field(default_factory=set)  # those of them that the inventory replaces
    extras: list[Line] = field(default_factory=list)


def _with_namesakes(lines: set[Line], listing: Listing, conda: dict[str, Line], pip: dict[str, Line]) -> set[Line]:
    """Add every line that one of these stands for."""
    found = {line for line in listing.conda if conda[CondaSpec.parse(line.text).name] in lines}
    found |= {x for x in (*listing.pip, *listing.constraints) if pip.get(pip_spec.name_of(x.text) or "") in lines}
    return lines | found


def _frameworks(env: EnvWish, listing: Listing) -> _Frameworks:
    conda, pip = by_conda_name(listing.conda), by_pip_name(listing.pip, listing.constraints)
    own = {wish.name: wish for wish in env.frameworks}
    found = _Frameworks(dict(own))
    for lines in (FrameworkLines(name, listing, conda, pip) for name in FRAMEWORKS):
        if not lines.listed:
            continue
        listed = lines.wish()
        taken = _with_namesakes(lines.taken(listed, lines.name in own), listing, conda, pip)
        found.taken |= taken
        found.extras += lines.other_extras()
        if lines.name in own:
            found.wishes[lines.name] = lines.overridden_by(own[lines.name])
            found.overridden |= taken
            if listed.cite:
                listing.notes.append(
                    f"`{lines.name}` replaces the file's `{listed.cite.text}`; packages built for that may not fit"
                )
        else:
            lines.refuse_what_cannot_be_chosen()
            found.wishes[lines.name] = listed
    return found


def _check_repeats(listing: Listing, overridden: set[Line]) -> None:
    conda = [line for line in listing.conda if line not in overridden]
    pip = [line for line in listing.pip if line not in overridden]
    for wheel, line in listing.wheels:
        if line not in overridden:
            pip.append(replace(line, text=f"{wheel.name}=={wheel.version}"))
    names = {pip_spec.name_of(line.text) for line in pip}
    refuse_contradictions(conda, [*pip, *(x for x in listing.constraints if pip_spec.name_of(x.text) in names)])


def with_listing(env: EnvWish, listing: Listing, through_conda: bool = False, build_strings: bool = True) -> EnvWish:
    """The inventory's own keys win over the file's lines."""
    env, other_python = _with_python(env, listing)
    python = env.python or best_python(list(env.python_choices or PYTHONS))
    conda = [line for line in listing.conda if not re.fullmatch(r"python(_abi)?", CondaSpec.parse(line.text).name)]
    if (other_python or listing.from_other_system or not build_strings) and conda != list(map(_without_build, conda)):
        why = "another Python" if other_python else "another system"
        listing.notes += [f"the file's build strings are for {why}, and are left out"] * build_strings
        conda = list(map(_without_build, conda))
    # Markers on other lines stay, for pip to judge against the Python that is chosen.
    inactive = {line for line in listing.pip if not _active([line], python)}
    pip = [line for line in listing.pip if line not in inactive or not framework_of(pip_spec.name_of(line.text) or "")]
    wheels = [(wheel, line) for wheel, line in listing.wheels if _active([line], python)]
    active = [line for line in pip if line not in inactive]
    constraints, active_constraints = listing.constraints, _active(listing.constraints, python)
    listing = replace(listing, conda=conda, pip=active, constraints=active_constraints, wheels=wheels)
    _check_wheels(listing, python, env.python_cite)

    frameworks = _frameworks(env, listing)
    own_conda = {CondaSpec.parse(spec).name for spec in env.conda}
    own_pip = {pip_spec.key_of(spec) for spec in env.pip}
    overridden = set(frameworks.overridden)
    overridden |= {line for line in conda if CondaSpec.parse(line.text).name in own_conda}
    overridden |= {line for line in pip if pip_spec.key_of(line.text) in own_pip}
    _check_repeats(listing, overridden)

    hashes = listed_hashes(listing, inactive, overridden)
    options = [option for option in listing.pip_options if option != REQUIRE_HASHES]
    if hashes and not (overridden or env.pip or env.frameworks):  # else dependencies may lie outside the file
        options.append(REQUIRE_HASHES)

    left = frameworks.taken | overridden
    from_pip = [line.text for line in (*pip, *frameworks.extras) if line not in left]
    from_conda = [line.text for line in conda if line not in left]
    return replace(
        env,
        has_file=True,
        frameworks=tuple(frameworks.wishes.values()),
        conda=tuple(dict.fromkeys([*from_conda, *env.conda])),
        pip=tuple(dict.fromkeys([*from_pip, *env.pip])),
        # conda's file would not be the one that a hash is for.
        through_conda=tuple(spec for spec in from_pip if through_conda and pip_spec.key_of(spec) not in hashes),
        wheels=(*(wheel for wheel, line in wheels if line not in frameworks.taken), *env.wheels),
        channels=env.channels or tuple(dict.fromkeys(listing.channels)),
        pip_options=tuple(dict.fromkeys(options)),
        pip_constraints=tuple(line.text for line in constraints if line not in frameworks.taken),
        pip_hashes=hashes,
        variables=listing.variables,
        notes=tuple(listing.notes),
        cites={line.text: line.cite for line in (*conda, *pip, *constraints)} | env.cites,
    )
