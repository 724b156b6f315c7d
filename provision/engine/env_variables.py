"""The envs of a resolved stack, as roles see them."""

from dataclasses import dataclass, replace
from typing import Any

from provision.model import pip_spec
from provision.model.conda_spec import CondaSpec
from provision.model.facts import Conda, InstalledEnv
from provision.model.lock import LockedEnv
from provision.model.settings import EnvWish, Settings
from provision.model.stack import Env
from provision.model.versions import cut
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


def env_variables(settings: Settings, mirror: Mirror, copy: Copy, env: Env) -> dict[str, Any]:
    contents = contents_of(settings, copy.wish, env, mirror)
    requirements = list(filter(None, map(pip_spec.parse, [*contents.frameworks, *contents.pip])))
    certain = [*(each.name for each in requirements if not each.marker), *(wheel.name for wheel in contents.wheels)]
    declared = [*(f"conda:{CondaSpec.parse(spec).name}" for spec in contents.conda), *(f"pip:{x}" for x in certain)]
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
        "pip_constraints": list(copy.wish.pip_constraints),
        "pip_outgoing": outgoing_pip_packages(env, copy.installed),
        "declared": list(dict.fromkeys(declared)),
        "locked_conda": {},
        "locked_pip": {},
        "declared_conda": contents.conda,
        "declared_pip": contents.pip,
        "variables": copy.wish.variables,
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
    solved = ("conda_packages", "conda_constraints", "through_conda", "pip_frameworks", "pip", "pip_constraints")
    have = {f"conda:{name}" for name in locked.conda} | {f"pip:{name}" for name in locked.pip}
    kept = [name for name in variables["declared"] if name.replace("_", "-").lower() in have or name in have]
    outgoing = [name for name in variables["pip_outgoing"] if name not in locked.pip]
    return variables | {name: [] for name in solved} | {"declared": kept, "pip_outgoing": outgoing}


def framework_variables(copy: Copy, env: Env) -> list[dict[str, Any]]:
    return [
        {
            "env": env.name,
            "user": user,
            "prefix": copy.prefix,
            "name": framework.name,
            "version": framework.version,
            "companions": [name for name, _ in framework.companions],
            "others": [other.name for other in env.frameworks if other is not framework],
        }
        for user in copy.users
        for framework in env.frameworks
    ]
