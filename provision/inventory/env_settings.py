"""The `envs` and `conda` variables."""

import re
from dataclasses import replace
from pathlib import Path

from provision.inventory.environment_file import read_environment_file
from provision.inventory.fields import Field
from provision.inventory.file_settings import with_listing
from provision.inventory.listing import Line
from provision.inventory.repeated_packages import refuse_contradictions
from provision.model import pip_spec
from provision.model.conda_spec import CondaSpec, is_gated
from provision.model.errors import InputError, Problem
from provision.model.frameworks import FRAMEWORKS, PIP_NAMES, framework_of, usual_source
from provision.model.settings import AUTO, LATEST, PIP, UNMANAGED, WHEEL, CondaWish, EnvWish, FrameworkWish
from provision.model.versions import matches
from provision.model.wheels import Wheel

_ENV_KEYS = ("python", *FRAMEWORKS, "conda", "pip", "channels", "file", "users", "shared", "adopt", "state")
_CHANNEL = r"\w[^\s\"']*"


def account_names(field: Field) -> tuple[str, ...]:
    names = [x.matching(r"\w[\w.@\\$-]*", "an account name", "give login names") for x in field.words()]
    return tuple(dict.fromkeys(names))


def _check_channel(field: Field, channel: str, accept_tos: bool) -> None:
    if is_gated(channel) and not accept_tos:
        hint = "use conda-forge, or read Anaconda's terms and set `conda: {accept_tos: true}`"
        raise field.error(f"the channel `{channel}` is under Anaconda's Terms of Service", hint)


def _channels(field: Field, accept_tos: bool) -> tuple[str, ...]:
    for item in field.words():
        channel = item.matching(_CHANNEL, "a channel", "give a name such as conda-forge, or a URL")
        _check_channel(item, channel, accept_tos)
    return tuple(item.text() for item in field.words())


def read_conda(field: Field) -> CondaWish:
    keys = field.long_form("distribution", ("distribution", "prefix", "channels", "accept_tos"))
    accept_tos = "accept_tos" in keys and keys["accept_tos"].flag()
    distribution, prefix = AUTO, None
    if "distribution" in keys:
        distribution = keys["distribution"].choice("miniforge", "miniconda", "anaconda", UNMANAGED)
    if "prefix" in keys:
        hint = "start it with / or ~/, and use no spaces, which conda's installers refuse"
        prefix = keys["prefix"].matching(r"~?(/(?!\.\.?(/|$))[\w.+@-]+)+/?", "a usable prefix", hint).rstrip("/")
    channels = _channels(keys["channels"], accept_tos) if "channels" in keys else ()
    return CondaWish(distribution, prefix, channels or CondaWish.channels, accept_tos, field.cite)


def read_compatibility(field: Field) -> str | tuple[str, ...]:
    """Return `strict`, `warn`, or the messages of the conflicts that are waived."""
    if not isinstance(field.value, dict):
        return field.choice("strict", "warn")
    keys = field.keys(("waive",))
    if "waive" not in keys:
        raise field.error("`compatibility` needs `waive`", "list the conflicts under it, or remove the line")
    return tuple(item.text() for item in keys["waive"].items())


def _refuse_own_key(field: Field, package: str) -> None:
    """Listed as a plain package, it would skip the choice of a build and its verification."""
    if key := "python" if package == "python" else framework_of(package):
        hint = f"write `{key}: VERSION` in the env, so that a build that fits is chosen and verified"
        raise field.error(f"`{package}` cannot be listed as a plain package", hint)


def _lines(field: Field | None) -> list[Line]:
    """In `[numpy>=1,<2]` YAML splits at the comma; this joins such pieces again."""
    lines: list[Line] = []
    for item in field.items() if field else ():
        if lines and re.match(r"[<>=!~]", item.text()):
            lines[-1] = replace(lines[-1], text=f"{lines[-1].text},{item.text()}")
        else:
            lines.append(Line(item.text(), item.place))
    return lines


def _check_pip_line(line: Line) -> None:
    item, name = Field("pip", line.text, line.place), pip_spec.name_of(line.text)
    if not name and not re.fullmatch(r"(git\+)?(https?|ssh)://\S+", line.text):
        hint = "write one item a package: `name`, `name==1.2`, `name @ URL` or a URL"
        if " --hash" in line.text:
            hint = "hashes go in a requirements file, which `file` names"
        raise item.error(f"`{line.text}` is not a pip requirement", hint)
    _refuse_own_key(item, name or "")


def _check_conda_line(line: Line, accept_tos: bool) -> None:
    item = Field("conda", line.text, line.place)
    try:
        parsed = CondaSpec.parse(line.text)
    except ValueError as error:
        raise item.error(str(error), "write one item a package: `name`, `name=1.2` or `name>=1.2`") from None
    _refuse_own_key(item, parsed.name)
    _check_channel(item, parsed.channel or "", accept_tos)


def _with_packages(env: EnvWish, keys: dict[str, Field], accept_tos: bool) -> EnvWish:
    conda, pip = _lines(keys.get("conda")), _lines(keys.get("pip"))
    for line in conda:
        _check_conda_line(line, accept_tos)
    for line in pip:
        _check_pip_line(line)
    refuse_contradictions(conda, [line for line in pip if ";" not in line.text])
    return replace(
        env,
        conda=tuple(line.text for line in conda),
        pip=tuple(line.text for line in pip),
        cites={line.text: line.cite for line in (*conda, *pip)},
    )


def _wheel(field: Field, name: str, folder: Path) -> Wheel:
    try:
        wheel = Wheel.at(field.file_or_url(folder))
    except ValueError as error:
        raise field.error(str(error), "keep the name and digest that the wheel was published with") from None
    if wheel.name not in (PIP_NAMES[name] or (name,)) or name in ("jax", "caffe"):
        hint = "give a wheel of torch or tensorflow here; other wheels go in the env's `file`"
        raise field.error(f"{wheel.file_name} cannot be the source of {name}", hint)
    return wheel


def _framework(field: Field, folder: Path, accept_tos: bool) -> FrameworkWish:
    is_wheel = isinstance(field.value, str) and re.search(r"\.whl([?#]|$)", field.value.strip())
    keys = field.long_form("source" if is_wheel else "version", ("version", "source"))
    version, build, source = LATEST, "", usual_source(field.name)
    if given := keys.get("version"):
        number, plus, build = (
            given.text().lower().partition("+") if isinstance(given.value, str) else (given.value, "", "")
        )
        if plus and not re.fullmatch(r"cpu|cu\d{2,3}", build):
            raise given.error(f"`{build}` is not a build", "write `+cpu`, or one such as `+cu128`")
        version = Field(given.name, number, given.place).version(FRAMEWORKS[field.name], LATEST)
    if (given := keys.get("source")) and re.search(r"\.whl([?#]|$)", given.text()):
        wheel = _wheel(given, field.name, folder)
        if version != LATEST and not matches(wheel.version, version):
            raise given.error(f"the wheel is version {wheel.version}, not {version}", "remove `version`")
        return FrameworkWish(field.name, wheel.version.partition("+")[0], WHEEL, field.cite, wheel=wheel)
    if given:
        source = given.matching(_CHANNEL, "a source", "give `pip`, a conda channel, or a wheel's URL or path")
        source = PIP if source.lower() in (PIP, "pypi") else source
        _check_channel(given, source, accept_tos)
    if (field.name, source) == ("caffe", PIP):
        raise field.error("Caffe is not on PyPI", "use `source: defaults`, or `conda-forge` for the CPU")
    return FrameworkWish(field.name, version, source, field.cite, build or None)


def _with_file(env: EnvWish, field: Field, folder: Path) -> EnvWish:
    keys = field.long_form("path", ("path", "installer", "build_strings"))
    if "path" not in keys:
        raise field.error("`file` needs a `path`", "add one, such as `path: requirements.txt`")
    listing = read_environment_file(keys["path"].file(folder).path, keys["path"].place, env.shared)
    through_conda = "installer" in keys and keys["installer"].choice(PIP, "conda") == "conda"
    return with_listing(env, listing, through_conda, "build_strings" not in keys or keys["build_strings"].flag())


def read_env(field: Field, folder: Path, accept_tos: bool) -> EnvWish:
    if not re.fullmatch(r"\w[\w.+-]*", field.name) or field.name in ("base", "root"):
        hint = "use letters, digits, `.`, `_` and `-`; `base` and `root` are conda's own"
        raise field.error(f"`{field.name}` cannot be the name of an env", hint)
    if field.name in _ENV_KEYS and not isinstance(field.value, dict | None):
        raise field.error("the env has no name", f"write `envs: {{NAME: {{{field.cite.text}}}}}`")
    keys = field.keys(_ENV_KEYS)
    env = EnvWish(
        name=field.name,
        users=account_names(keys["users"]) if "users" in keys else (),
        adopt="adopt" in keys and keys["adopt"].flag(),
        shared="shared" in keys and keys["shared"].flag(),
        absent="state" in keys and keys["state"].choice("present", "absent") == "absent",
        cite=field.cite,
    )
    if env.absent:
        return env
    python = keys.get("python")
    if python and "." not in python.version("3.11"):
        raise python.error("`python` needs a minor version", "write one such as `3.11`")
    env = replace(
        env,
        python=python.text() if python else None,
        frameworks=tuple(_framework(keys[name], folder, accept_tos) for name in FRAMEWORKS if name in keys),
        channels=_channels(keys["channels"], accept_tos) if "channels" in keys else (),
        python_cite=python.cite if python else None,
    )
    env = _with_packages(env, keys, accept_tos)
    return _with_file(env, keys["file"], folder) if "file" in keys else env


def read_envs(field: Field, folder: Path, accept_tos: bool) -> tuple[EnvWish, ...]:
    envs: list[EnvWish] = []
    problems: list[Problem] = []
    for entry in field.entries().values():
        try:
            envs.append(read_env(entry, folder, accept_tos))
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(*problems)
    return tuple(envs)
