"""The envs of a resolved stack, as roles see them."""

from dataclasses import dataclass, replace
from typing import Any

from packaging.utils import canonicalize_name

from provision.model import pip_spec
from provision.model.conda_spec import CondaSpec
from provision.model.facts import Conda, InstalledEnv
from provision.model.lock import LockedEnv
from provision.model.secrets import masked_variables
from provision.model.settings import LATEST, PIP, EnvWish, FrameworkWish, Settings
from provision.model.stack import Env, Framework
from provision.model.versions import cut, matches
from provision.stack.candidates import installed_build
from provision.stack.contents import contents_of, outgoing_pip_packages, rebuild_reason
from provision.stack.sources import Mirror


@dataclass(frozen=True)
class Copy:
    """One installation of an env: an account's own, or the shared one."""

    wish: EnvWish
    owner: str
    users: list[str]
    conda: Conda

    @property
    def prefix(self) -> str:
        return f"{self.conda.envs_folder}/{self.wish.name}"

    @property
    def installed(self) -> InstalledEnv | None:
        return self.conda.envs.get(self.wish.name)

    def place(self) -> dict[str, Any]:
        return {
            "name": self.wish.name,
            "user": self.owner,
            "prefix": self.prefix,
            "conda": f"{self.conda.prefix}/bin/conda",
        }


def _library_path(env: Env, prefix: str) -> list[str]:
    system = [f"/usr/local/cuda-{env.toolkit}/{x}" for x in ("lib64", "extras/CUPTI/lib64")] if env.toolkit else []
    own = [folder.format(python=cut(env.python, 2)) for f in env.frameworks for folder in f.library_folders]
    return [*system, *(f"{prefix}/{folder}" for folder in own)]


def _is_there(framework: Framework, installed: InstalledEnv | None) -> bool:
    for source in (framework.source, PIP, "conda"):
        have = installed_build(FrameworkWish(framework.name, source=source), installed)
        if have and (framework.version == LATEST or matches(have[0], framework.version)):
            return True
    return False


def _done_without(copy: Copy, env: Env) -> set[str]:
    """Return the packages that usually come with a framework, and that an env which already has it does without.

    Nobody asked for them by name, so an env that was made by hand is not broken for lacking them.
    """
    if copy.installed is None:
        return set()
    usual: set[str | None] = set()
    for framework in env.frameworks:
        if _is_there(framework, copy.installed):
            usual |= {*map(pip_spec.name_of, framework.pip), *(CondaSpec.parse(x).name for x in framework.conda)}
    named: set[str | None] = {
        *map(pip_spec.name_of, copy.wish.pip),
        *(CondaSpec.parse(x).name for x in copy.wish.conda),
    }
    for wish in copy.wish.frameworks:
        named |= {*(wish.companions or ()), *map(pip_spec.name_of, wish.pip)}
    return {name for name in usual - named if name and name not in copy.installed.pip | copy.installed.conda}


def _hash_lines(wish: EnvWish) -> list[str]:
    return [" --hash=".join([name, *hashes]) for name, hashes in wish.pip_hashes.items()]


def _bare_name(declared: str) -> str:
    return canonicalize_name(declared.partition(":")[2])


def env_variables(settings: Settings, mirror: Mirror, copy: Copy, env: Env) -> dict[str, Any]:
    contents = contents_of(settings, copy.wish, env, mirror)
    requirements = list(filter(None, map(pip_spec.parse, [*contents.frameworks, *contents.pip])))
    certain = [*(each.name for each in requirements if not each.marker), *(wheel.name for wheel in contents.wheels)]
    declared = [*(f"conda:{CondaSpec.parse(spec).name}" for spec in contents.conda), *(f"pip:{x}" for x in certain)]
    declared = list(dict.fromkeys(declared))
    done_without = set(map(canonicalize_name, _done_without(copy, env)))
    library_path = [] if settings.ld_library_path == "never" else _library_path(env, copy.prefix)
    from_urls = {pip_spec.origin(spec) for spec in contents.pip}
    return copy.place() | {
        "python": env.python,
        "channels": contents.channels,
        "conda_packages": contents.conda,
        "conda_constraints": contents.conda_constraints,
        "through_conda": list(copy.wish.through_conda),
        "rebuild": rebuild_reason(env, copy.installed),
        "pip_frameworks": contents.frameworks,
        "pip": contents.pip,
        "pip_names": [
            *(each.name for each in requirements),
            *(wheel.name for wheel in contents.wheels),
            *(name for name, url in (copy.installed.origins if copy.installed else {}).items() if url in from_urls),
        ],
        "wheels": [wheel.source for wheel in contents.wheels],
        "uses_pip": bool(contents.frameworks or contents.pip or contents.wheels),
        "uses_git": any("git+" in spec for spec in contents.pip),
        "pip_args": contents.pip_options,
        "pip_constraints": [*copy.wish.pip_constraints, *_hash_lines(copy.wish)],
        "pip_outgoing": outgoing_pip_packages(env, copy.installed),
        "declared": [name for name in declared if _bare_name(name) not in done_without],
        "usual": declared,
        "wanted_packages": {
            "prefix": copy.prefix,
            "conda": list(copy.wish.conda),
            "pip": list(copy.wish.pip),
            "frameworks": list(filter(None, map(pip_spec.name_of, contents.frameworks))),
            "locked": [],
            "without": [],
        },
        "locked_conda": {},
        "locked_pip": {},
        "declared_conda": contents.conda,
        "declared_pip": contents.pip,
        "variables": copy.wish.variables,
        "has_secret_variables": masked_variables(copy.wish.variables) != copy.wish.variables,
        "library_path": library_path,
        "has_hooks": bool(library_path or copy.wish.variables),
    }


def as_locked(env: Env, locked: LockedEnv | None) -> Env:
    """An env that was made by hand may lack the usual companions."""
    if locked is None:
        return env
    have = {*locked.conda, *locked.pip}
    frameworks = (replace(f, companions=tuple(c for c in f.companions if c[0] in have)) for f in env.frameworks)
    return replace(env, frameworks=tuple(frameworks))


def under_lock(variables: dict[str, Any], locked: LockedEnv, is_whole: bool) -> dict[str, Any]:
    """A whole lock takes the place of all that would be asked of the solvers."""
    variables = variables | {
        "locked_conda": locked.conda,
        "locked_pip": locked.pip,
        "pip_names": [*variables["pip_names"], *locked.pip],
        "uses_pip": bool(locked.pip) or (variables["uses_pip"] and not is_whole),
        "uses_git": variables["uses_git"] or any("commit" in entry for entry in locked.pip.values()),
    }
    if not is_whole:
        return variables
    solved = ("conda_packages", "conda_constraints", "through_conda", "pip_frameworks", "pip")
    have = {f"conda:{name}" for name in locked.conda} | {f"pip:{name}" for name in locked.pip}
    from_lock = {"locked": [*locked.conda, *locked.pip], "without": list(locked.without)}
    return variables | {
        **{name: [] for name in solved},
        "pip_constraints": [line for line in variables["pip_constraints"] if " --hash=" in line],
        "declared": [name for name in variables["usual"] if f"pip:{_bare_name(name)}" in have or name in have],
        "wanted_packages": variables["wanted_packages"] | from_lock,
        "pip_outgoing": [name for name in variables["pip_outgoing"] if name not in locked.pip],
    }


def framework_variables(copy: Copy, env: Env) -> list[dict[str, Any]]:
    done_without = _done_without(copy, env)
    return [
        {
            "env": env.name,
            "user": user,
            "prefix": copy.prefix,
            "name": framework.name,
            "version": framework.version,
            "companions": [name for name, _ in framework.companions if name not in done_without],
            "others": [other.name for other in env.frameworks if other is not framework],
        }
        for user in copy.users
        for framework in env.frameworks
    ]
