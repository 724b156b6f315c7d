"""Reads the `envs` variable."""

import re
from dataclasses import replace
from pathlib import Path

from provision.inventory.envfiles.environment_file import read_environment_file
from provision.inventory.envfiles.listing import Line
from provision.inventory.envfiles.repeated_packages import refuse_contradictions
from provision.inventory.fields import Field
from provision.inventory.settings.conda import account_names, check_terms_of_service, read_channels
from provision.inventory.settings.env_file import with_listing
from provision.inventory.settings.env_framework import read_framework
from provision.inventory.settings.env_sources import refuse_conda_in_venv, with_as_of, with_builds, with_repo
from provision.inventory.settings.exports import read_env_variables
from provision.inventory.settings.system import is_absent
from provision.model import pip_spec
from provision.model.conda_spec import CondaSpec
from provision.model.errors import InputError, Problem
from provision.model.projects import FileSpec
from provision.model.settings import PIP, EnvSpec
from provision.stack.frameworks.registry import FRAMEWORKS, framework_of, is_cpu_package

_ENV_KEYS = (
    *("python", *FRAMEWORKS, "conda", "pip", "channels", "file", "repo", "as_of", "build", "jupyter"),
    *("venv", "variables", "renamed_from", "users", "shared", "adopt", "state"),
)
_ENV_NAME = re.compile(r"\w[\w.+-]*")
ENV_NAME_HINT = "use letters, digits, `.`, `_` and `-`; `base` and `root` are conda's own"
# ~/project/.venv or /data/venvs/paper, with no `.` or `..` among its folders. Python refuses a `:` there.
VENV_PATH = r"~?(/(?!\.\.?(/|$))[^/:\x00-\x1f]+)+/?"
_PIP_URL = re.compile(r"(git\+)?(https?|ssh)://\S+")
_START_OF_AN_OPERATOR = ("<", ">", "=", "!", "~")


def _package_lines(field: Field | None) -> list[Line]:
    """Return the items of an env's `conda` or `pip`. YAML splits `[numpy>=1,<2]` at the comma, so that is rejoined."""
    if field is None:
        return []
    lines: list[Line] = []
    for item in field.items():
        text = item.text()
        if lines and text.startswith(_START_OF_AN_OPERATOR):
            lines[-1] = replace(lines[-1], text=f"{lines[-1].text},{text}")
        else:
            lines.append(Line(text, item.place))
    return lines


def _refuse_package_with_own_key(field: Field, package: str) -> None:
    """Refuse Python or a framework as a plain package, which would skip the choice of a build and its verification."""
    key = "python" if package == "python" else framework_of(package)
    if key:
        hint = f"write `{key}: VERSION` in the env, so that a build that fits is chosen and verified"
        raise field.error(f"`{package}` cannot be listed as a plain package", hint)


def _check_pip_line(line: Line, env: EnvSpec) -> None:
    field = Field("pip", line.text, line.place)
    if name := pip_spec.name_of(line.text):
        has_another_framework = env.repo or any(other.name != framework_of(name) for other in env.frameworks)
        if not (is_cpu_package(name) and has_another_framework):
            _refuse_package_with_own_key(field, name)
    elif not _PIP_URL.fullmatch(line.text):
        hint = "give each package an item of its own: `name`, `name==1.2`, `name @ URL` or a URL"
        if " --hash" in line.text:
            hint = "hashes go in a requirements file, which `file` names"
        raise field.error(f"`{line.text}` is not a pip requirement", hint)


def _check_conda_line(line: Line, accept_tos: bool) -> None:
    field = Field("conda", line.text, line.place)
    try:
        spec = CondaSpec.parse(line.text)
    except ValueError as error:
        hint = "give each package an item of its own: `name`, `name=1.2` or `name>=1.2`"
        raise field.error(str(error), hint) from None
    _refuse_package_with_own_key(field, spec.name)
    if spec.channel:
        check_terms_of_service(field, spec.channel, accept_tos)


def _with_packages(env: EnvSpec, keys: dict[str, Field], accept_tos: bool) -> EnvSpec:
    conda = _package_lines(keys.get("conda"))
    pip = _package_lines(keys.get("pip"))
    for line in conda:
        _check_conda_line(line, accept_tos)
    for line in pip:
        _check_pip_line(line, env)
    pip_without_markers = [line for line in pip if ";" not in line.text]
    refuse_contradictions(conda, pip_without_markers)
    return replace(
        env,
        conda=tuple(line.text for line in conda),
        pip=tuple(line.text for line in pip),
        own_pip=tuple(line.text for line in pip),
        cites={line.text: line.cite for line in (*conda, *pip)},
    )


def _with_python(env: EnvSpec, field: Field) -> EnvSpec:
    if "." not in field.version("3.11"):
        raise field.error("`python` needs a minor version", "write one such as `3.11`")
    return replace(env, python=field.text(), python_cite=field.cite)


def _with_file(env: EnvSpec, field: Field, folder: Path) -> EnvSpec:
    keys = field.long_form("path", ("path", "installer", "build_strings", "extras", "groups", "without"))
    choice = FileSpec(
        path=keys["path"].text() if "path" in keys else None,
        through_conda="installer" in keys and keys["installer"].choice(PIP, "conda") == "conda",
        build_strings=keys["build_strings"].flag() if "build_strings" in keys else True,
        extras=tuple(item.text() for item in keys["extras"].words()) if "extras" in keys else (),
        groups=tuple(item.text() for item in keys["groups"].words()) if "groups" in keys else (),
        without=tuple(item.text() for item in keys["without"].words()) if "without" in keys else (),
        cite=keys.get("path", field).cite,
    )
    if env.repo:
        return replace(env, repo_file=choice)  # it is read with the repository
    if "path" not in keys:
        raise field.error("`file` needs a `path`", "add one, such as `path: requirements.txt`")
    listing = read_environment_file(keys["path"].file(folder).path, choice, env.shared)
    return with_listing(env, listing, choice)


def _with_kernel(env: EnvSpec, field: Field) -> EnvSpec:
    if not field.flag():
        return env
    if "ipykernel" in (*map(pip_spec.name_of, env.pip), *(CondaSpec.parse(spec).name for spec in env.conda)):
        return replace(env, jupyter=True)
    return replace(env, jupyter=True, pip=(*env.pip, "ipykernel"), cites=env.cites | {"ipykernel": field.cite})


def is_env_name(name: str) -> bool:
    return bool(_ENV_NAME.fullmatch(name)) and name not in ("base", "root")


def _check_name(field: Field) -> None:
    if not is_env_name(field.name):
        raise field.error(f"`{field.name}` cannot be the name of an env", ENV_NAME_HINT)
    if field.name in _ENV_KEYS and not isinstance(field.value, dict | None):  # as in `envs: {torch: 2.7}`
        raise field.error("the env has no name", "write `envs: {NAME: {" + field.cite.text + "}}`")


def _with_venv(env: EnvSpec, field: Field) -> EnvSpec:
    hint = "give the virtualenv's own folder, such as ~/project/.venv, starting with / or ~/"
    if isinstance(field.value, bool):
        raise field.error("`venv` is a folder, not a switch", hint)
    path = field.matching(VENV_PATH, "a folder on the host", hint).rstrip("/")
    if env.shared:
        raise field.error("a virtualenv cannot be `shared`", "take out `venv` for a shared conda env, or `shared`")
    return replace(env, venv=path)


def _with_former_name(env: EnvSpec, field: Field) -> EnvSpec:
    name = field.matching(_ENV_NAME.pattern, "the name of an env", "give the name that the env had before")
    if name in (env.name, "base", "root"):
        raise field.error(f"the env cannot be renamed from `{name}`", "give the name that the env had before")
    return replace(env, renamed_from=name)


def read_env(field: Field, folder: Path, accept_tos: bool) -> EnvSpec:
    """Read the env that has the field's name. `accept_tos` says whether Anaconda's own channels may be used."""
    _check_name(field)
    keys = field.keys(_ENV_KEYS)
    env = EnvSpec(
        name=field.name,
        users=account_names(keys["users"]) if "users" in keys else (),
        adopt="adopt" in keys and keys["adopt"].flag(),
        shared="shared" in keys and keys["shared"].flag(),
        absent=is_absent(keys),
        cite=field.cite,
    )
    if "venv" in keys:
        env = _with_venv(env, keys["venv"])
    if env.absent:
        return env
    if "renamed_from" in keys:
        env = _with_former_name(env, keys["renamed_from"])
    if "variables" in keys:
        env = replace(env, variables=read_env_variables(keys["variables"], env.shared))
    if "python" in keys:
        env = _with_python(env, keys["python"])
    frameworks = [read_framework(keys[name], folder, accept_tos) for name in FRAMEWORKS if name in keys]
    env = replace(env, frameworks=tuple(frameworks), channels=read_channels(keys.get("channels"), accept_tos))
    env = with_repo(env, keys.get("repo"))
    if "as_of" in keys:
        env = with_as_of(env, keys["as_of"])
    env = _with_packages(env, keys, accept_tos)
    if "build" in keys:
        env = with_builds(env, keys["build"])
    if "file" in keys:
        env = _with_file(env, keys["file"], folder)
    if "jupyter" in keys:
        env = _with_kernel(env, keys["jupyter"])
    refuse_conda_in_venv(env)
    return env


def _clashes(envs: list[EnvSpec]) -> list[Problem]:
    """Return a problem for each env that would take another's folder, or whose former name another still has."""
    problems = []
    for index, env in enumerate(envs):
        cites = (env.cite,) if env.cite else ()
        if any(other.name == env.renamed_from for other in envs):
            message = f"`{env.name}` is renamed from `{env.renamed_from}`, which is still listed"
            problems.append(Problem(message, cites, hint="remove the old entry, or `renamed_from`"))
        for other in envs[:index]:
            may_have_same_user = not env.users or not other.users or set(env.users) & set(other.users)
            if env.venv and env.venv == other.venv and (may_have_same_user or env.venv.startswith("/")):
                message = f"`{other.name}` and `{env.name}` are both in {env.venv}"
                problems.append(Problem(message, cites, hint="give each a folder of its own"))
    return problems


def read_envs(field: Field, folder: Path, accept_tos: bool) -> tuple[EnvSpec, ...]:
    """Read every env. Raises the problems of all of them at once."""
    envs: list[EnvSpec] = []
    problems: list[Problem] = []
    for entry in field.entries().values():
        try:
            envs.append(read_env(entry, folder, accept_tos))
        except InputError as error:
            problems += error.problems
    problems += _clashes(envs)
    if problems:
        raise InputError(*problems)
    return tuple(envs)
