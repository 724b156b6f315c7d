"""Reads an env's `repo`, `as_of` and `build`, and merges a repository with the env once it has been fetched."""

import re
from dataclasses import replace
from datetime import UTC, date, datetime

from packaging.utils import canonicalize_name

from provision.inventory.envfiles.listing import Line
from provision.inventory.envfiles.repository import own_package, read_repository
from provision.inventory.envfiles.snapshot import Snapshot
from provision.inventory.fields import Field
from provision.inventory.settings.env_file import with_listing
from provision.model import pip_spec
from provision.model.change import abridged
from provision.model.conda_spec import CondaSpec
from provision.model.errors import InputError, Problem, suggest
from provision.model.exports import VARIABLE_NAME
from provision.model.facts import SHARED_CONDA
from provision.model.projects import AS_OF_COMMIT, BuildSpec, RepoSpec
from provision.model.secrets import masked_variables
from provision.model.settings import LATEST, PIP, WHEEL, EnvSpec
from provision.model.values import as_typed
from provision.model.versions import Version
from provision.stack.frameworks.registry import framework_of

# https://host/path, ssh://git@host/path, file:///path, git@host:path or /path.
_GIT_URL = r"(https?|ssh|git)://[^\s/-][^\s/]*/\S+|file:///\S+|\w[\w.-]*@\w[\w.-]*:\S+|/\S+"
_SCP_LIKE_URL = re.compile(r"(?P<site>\w[\w.-]*@\w[\w.-]*):(?P<path>\S+)")
# The address in a browser that shows one branch or commit.
_PAGE_OF_A_REF = re.compile(r"(?P<url>https://[^/]+/[^/]+/[^/]+)(/-)?/(tree|commit|blob)/(?P<ref>[^/]+).*")
_REF = r"\w[\w./+@-]*"
_FIRST_PYTHON_WITH_VENV = "3.4"
_BUILD_KEYS = ("isolation", "needs", "environment", "jobs", "git", "ref", "command", "wheel")


def _git_url(field: Field) -> str:
    if page := _PAGE_OF_A_REF.fullmatch(field.text()):
        hint = f"give the URL {page['url']}, with `ref: {page['ref']}`"
        raise field.error("this is the address of a page in the repository", hint)
    hint = "write the address that you would give to `git clone`, such as https://github.com/org/paper"
    return field.matching(_GIT_URL, "a git URL", hint).rstrip("/")


def _ref(keys: dict[str, Field]) -> str | None:
    if "ref" not in keys:
        return None
    return keys["ref"].matching(_REF, "a branch, tag or commit", "name one, such as `main` or `v1.0`")


def with_repo(env: EnvSpec, field: Field | None) -> EnvSpec:
    """Return the env with its `repo`, if it has one, and the folder for its checkout."""
    parent = SHARED_CONDA.prefix if env.shared else "~"
    env = replace(env, checkout=f"{parent}/src/{env.name}")
    if field is None:
        return env
    keys = field.long_form("url", ("url", "ref", "path"))
    if "url" not in keys:
        raise field.error("`repo` needs a `url`", "add one, such as `url: https://github.com/org/paper`")
    env = replace(env, repo=RepoSpec(_git_url(keys["url"]), _ref(keys), keys["url"].cite))
    if "path" not in keys:
        return env
    pattern = r"/[^/].*" if env.shared else r"~?/[^/].*"
    hint = "start it with /, since the env is shared" if env.shared else "start it with ~/ or /"
    return replace(env, checkout=keys["path"].matching(pattern, "a folder on the host", hint).rstrip("/"))


def with_as_of(env: EnvSpec, field: Field) -> EnvSpec:
    text = field.text().lower()
    if text == AS_OF_COMMIT and not env.repo:
        raise field.error("`as_of: commit` needs `repo`", "add it, or write a date such as `2024-05-01`")
    if text != AS_OF_COMMIT:
        try:
            text = date.fromisoformat(text).isoformat()
        except ValueError:
            hint = "write one such as `2024-05-01`, or `commit`. To choose the commit, use `repo: {url, ref}`"
            raise field.error(f"`{text}` is not a date", hint) from None
    return replace(env, as_of=text)


def _build_environment(field: Field) -> dict[str, str]:
    variables = {}
    for name, entry in field.entries().items():
        if not VARIABLE_NAME.fullmatch(name):
            raise entry.error(f"`{name}` cannot be the name of a variable", "use letters, digits and `_`")
        # YAML reads a bare TRUE as yes, and the builds that have such switches want it in capitals.
        variables[name] = as_typed(entry.value).upper() if isinstance(entry.value, bool) else entry.text()
        if masked_variables(variables[name], name) != variables[name]:
            hint = "leave it out, and keep it in a file of the account's that the build reads"
            raise entry.error(f"`{name}` holds a secret, and a build's variables are recorded in the lock", hint)
    return variables


def _build_needs(field: Field) -> tuple[str, ...]:
    for item in field.items():
        if not pip_spec.parse(item.text()):
            raise item.error(f"`{item.text()}` is not a pip requirement", "write `name` or `name==1.2`")
    return tuple(item.text() for item in field.items())


def _build_spec(name: str, field: Field, keys: dict[str, Field]) -> BuildSpec:
    for key, other in (("ref", "git"), ("command", "git"), ("command", "wheel"), ("wheel", "command")):
        if key in keys and other not in keys:
            raise keys[key].error(f"`{key}` needs `{other}`", "add it")
    isolation = keys["isolation"].flag() if "isolation" in keys else None
    if isolation and ("needs" in keys or "command" in keys):
        raise keys["isolation"].error("a build with `needs` or `command` cannot be isolated", "remove `isolation`")
    jobs = keys["jobs"].matching(r"[1-9]\d*", "a number of jobs", "write 1 or more") if "jobs" in keys else None
    return BuildSpec(
        name=name,
        isolation=isolation,
        needs=_build_needs(keys["needs"]) if "needs" in keys else (),
        environment=_build_environment(keys["environment"]) if "environment" in keys else {},
        jobs=int(jobs) if jobs else None,
        command=keys["command"].text() if "command" in keys else None,
        wheel=keys["wheel"].text() if "wheel" in keys else None,
        cite=field.cite,
    )


def _with_git_package(env: EnvSpec, name: str, keys: dict[str, Field]) -> EnvSpec:
    """Return the env with a package that is built from a repository, in place of any other of that name."""
    url = _git_url(keys["git"])
    if scp_like := _SCP_LIKE_URL.fullmatch(url):
        url = f"ssh://{scp_like['site']}/{scp_like['path']}"
    if url.startswith("/"):
        url = f"file://{url}"
    ref = _ref(keys)
    requirement = f"{name} @ git+{url}@{ref}" if ref else f"{name} @ git+{url}"

    framework = env.framework(framework_of(name) or "")
    if framework and framework.version != LATEST:
        hint = f"remove `{framework.name}`, and choose the release with `ref`"
        raise keys["git"].error(f"{name} is built from this repository, and `{framework.name}` names a version", hint)
    return replace(
        env,
        frameworks=tuple(other for other in env.frameworks if other is not framework),
        pip=(*(spec for spec in env.pip if pip_spec.name_of(spec) != name), requirement),
        cites=env.cites | {requirement: keys["git"].cite},
    )


def with_builds(env: EnvSpec, field: Field) -> EnvSpec:
    builds = []
    for key, entry in field.entries().items():
        name = key.strip("/").removeprefix("./") if "/" in key else str(canonicalize_name(key))
        if isinstance(entry.value, bool):
            if not entry.value and not env.repo:
                raise entry.error("`false` leaves out a project of `repo`, and the env has none", "remove the line")
            builds.append(BuildSpec(name, is_wanted=entry.value, cite=entry.cite))
            continue
        keys = entry.keys(_BUILD_KEYS)
        builds.append(_build_spec(name, entry, keys))
        if "git" in keys:
            env = _with_git_package(env, name, keys)
    return replace(env, builds=tuple(builds))


def _without_unwanted_projects(env: EnvSpec) -> EnvSpec:
    projects = env.projects
    for build in env.builds:
        if build.is_wanted:
            continue
        kept = tuple(project for project in projects if build.name not in (project.name, project.folder))
        if kept == projects:
            hint = suggest(build.name, [project.name for project in projects]) if projects else "remove the line"
            cites = (build.cite,) if build.cite else ()
            raise InputError(Problem(f"the repository has no project `{build.name}` to leave out", cites, hint=hint))
        projects = kept
    return replace(env, projects=projects)


def refuse_conda_in_venv(env: EnvSpec) -> None:
    """Refuse a virtualenv that asks for something which only conda can give."""
    if not env.venv:
        return
    from_conda = [*env.conda, *env.through_conda, *env.channels]
    from_conda += [framework.name for framework in env.frameworks if framework.source not in (PIP, WHEEL)]
    cites = (env.cite,) if env.cite else ()
    if from_conda:
        message = f"the env `{env.name}` is a virtualenv, which cannot take {abridged(from_conda, 3)} from conda"
        raise InputError(Problem(message, cites, hint="list its packages under `pip`, or take out `venv`"))
    if env.python and Version(env.python) < Version(_FIRST_PYTHON_WITH_VENV):
        message = f"Python {env.python} cannot make the virtualenv `{env.name}`"
        raise InputError(Problem(message, cites, hint="take out `venv`, so that it is a conda env"))


def with_repository(env: EnvSpec, snapshot: Snapshot) -> EnvSpec:
    """Return the env with all that its repository asks for."""
    assert env.repo and env.repo.cite
    repo = replace(env.repo, commit=snapshot.commit, package=own_package(snapshot))
    repo = replace(repo, main_framework=snapshot.main_framework, uses_tensorflow_1=snapshot.uses_tensorflow_1)
    choice = replace(env.repo_file, cite=env.repo_file.cite or env.repo.cite)
    listing = read_repository(snapshot, choice, repo.cite, env.shared)

    # Many a README has the framework installed by hand, ahead of a requirements file that leaves it out.
    packages = [pip_spec.key_of(text) for text in (*env.pip, *(line.text for line in listing.pip))]
    packages += [CondaSpec.parse(line.text).name for line in listing.conda]
    packages += [listed.wheel.name for listed in listing.wheels]
    if snapshot.main_framework and not env.frameworks and not any(map(framework_of, packages)):
        listing.pip.append(Line(snapshot.main_framework, env.repo.cite.place))

    as_of = env.as_of
    if as_of == AS_OF_COMMIT:
        as_of = datetime.fromisoformat(snapshot.date).astimezone(UTC).date().isoformat()
    env = with_listing(replace(env, repo=repo, as_of=as_of), listing, choice)
    refuse_conda_in_venv(env)
    return _without_unwanted_projects(env)
