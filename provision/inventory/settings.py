"""A host's variables to its validated settings."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from provision.inventory.env_settings import account_names, read_conda, read_envs
from provision.inventory.fields import Field
from provision.inventory.host_scope import host_scope
from provision.inventory.login import CONNECTION_VARIABLES
from provision.inventory.misspellings import likely_setting
from provision.inventory.templating import NeedsHost
from provision.inventory.tree import Inventory
from provision.model.errors import Citation, InputError, Problem, bad_input
from provision.model.settings import (
    AUTO,
    DEFAULT_ROLES,
    UNMANAGED,
    CondaWish,
    CudnnWish,
    DriverWish,
    MirrorWish,
    Settings,
    ToolkitWish,
)
from provision.model.values import NOWHERE, parse_bool
from provision.model.versions import cut

_MIRRORED = ("apt", "nvidia", "conda", "pypi", "torch")


def _driver(field: Field) -> DriverWish:
    unbuilt = {"replace_runfile": "run `nvidia-uninstall` on the host first"}
    keys = field.long_form("version", ("version", "source", "modules"), unbuilt)
    return DriverWish(
        version=keys["version"].version("580", AUTO, UNMANAGED) if "version" in keys else AUTO,
        source=keys["source"].choice("nvidia", "distro") if "source" in keys else AUTO,
        modules=keys["modules"].choice(AUTO, "open", "proprietary") if "modules" in keys else AUTO,
        cite=field.cite,
    )


def _cudnn(field: Field, folder: Path) -> CudnnWish:
    keys = field.long_form("version", ("version", "method", "archive", "sha256"))
    method = keys["method"].choice("archive", "apt") if "method" in keys else AUTO
    if given := keys.get("archive") or keys.get("sha256"):
        if method == "apt":
            raise given.error(f"`{given.name}` does not go with `method: apt`", "remove one of them")
        method = "archive"
    return CudnnWish(
        version=keys["version"].version("9.10", AUTO, UNMANAGED) if "version" in keys else AUTO,
        method=method,
        archive=keys["archive"].file_or_url(folder) if "archive" in keys else None,
        sha256=keys["sha256"].sha256() if "sha256" in keys else None,
        cite=field.cite,
    )


def _toolkit(field: Field, folder: Path) -> ToolkitWish:
    keys = field.long_form("version", ("version", "local_repo", "sha256", "components", "cudnn", "state"))
    if "state" in keys and keys["state"].choice("present", "absent") == "absent":
        raise keys["state"].not_built("`state: absent`", "remove the toolkit's packages with apt")
    version = keys["version"].version("12.8", AUTO, UNMANAGED) if "version" in keys else AUTO
    if version.count(".") > 1:
        raise field.error("a toolkit is named by its first two numbers", f"write `{cut(version, 2)}`")
    local_repo: bool | str = False
    if given := keys.get("local_repo"):
        local_repo = given.file_or_url(folder) if parse_bool(given.value) is None else given.flag()
    if local_repo and "." not in version:
        raise field.error("`local_repo` needs the toolkit's `version`", "add one such as `version: 12.8`")
    if "sha256" in keys and not local_repo:
        raise keys["sha256"].error("`sha256` is the digest of the local installer", "set `local_repo` too")
    parts = keys["components"].words() if "components" in keys else []
    hint = "give names such as compiler, libraries-dev or libcublas"
    return ToolkitWish(
        version=version,
        local_repo=local_repo,
        sha256=keys["sha256"].sha256() if "sha256" in keys else None,
        components=tuple(part.matching(r"[a-z][a-z0-9-]*", "a toolkit component", hint) for part in parts),
        cudnn=_cudnn(keys["cudnn"], folder) if "cudnn" in keys else None,
        cite=field.cite,
    )


def _toolkits(field: Field, folder: Path) -> tuple[ToolkitWish, ...]:
    toolkits = tuple(
        _toolkit(item, folder) for item in (field.words() if isinstance(field.value, list | str) else [field])
    )
    versions = [toolkit.version for toolkit in toolkits]
    if isinstance(field.value, str) and "," in field.value and not all("." in version for version in versions):
        raise field.error(
            "this could be one version or two", "write a version with a dot, and a list as `[12.8, 11.8]`"
        )
    if len(toolkits) != 1 and (not versions or {AUTO, UNMANAGED} & set(versions)):
        raise field.error("a list of toolkits must give versions", "write one such as `[12.8, 11.8]`")
    if len(set(versions)) < len(versions):
        raise field.error("a toolkit is listed twice", "remove one")
    return toolkits


def _mirror(field: Field) -> MirrorWish:
    if isinstance(field.value, list) or field.value == AUTO:
        raise field.not_built("choosing among several mirrors", "name one preset, or give URLs")
    if not isinstance(field.value, dict):
        hint = "name a preset such as `tuna`, or give URLs, as in `mirror: {pypi: URL}`"
        return MirrorWish(preset=field.matching("[A-Za-z]+", "a mirror", hint).lower(), cite=field.cite)
    unbuilt = dict.fromkeys(("proxy", "ca", "cache"), "remove it, and configure the host itself")
    urls = {key: entry.url().rstrip("/") for key, entry in field.keys(_MIRRORED, unbuilt).items()}
    return MirrorWish(urls=urls, cite=field.cite)


def _roles(field: Field) -> tuple[Citation, ...]:
    names = {x.matching(r"\w[\w.-]*", "a role name", "name a folder in roles/"): x.place for x in field.words()}
    return tuple(Citation(place, name) for name, place in names.items())


def _unbuilt(field: Field) -> None:
    raise field.not_built(f"`{field.name}`")


def read_settings(inventory: Inventory, host: str) -> Settings:
    """Raises every problem in the host's variables at once."""
    values: dict[str, Any] = {"roles": tuple(Citation(NOWHERE, name) for name in DEFAULT_ROLES)}
    readers: dict[str, Callable[[Field], Any]] = {
        "driver": _driver,
        "cuda": lambda field: _toolkits(field, inventory.folder),
        "cudnn": lambda field: _cudnn(field, inventory.folder),
        "mirror": _mirror,
        "conda": read_conda,
        "envs": lambda field: read_envs(field, values.get("conda", CondaWish()).accept_tos),
        "gpu_users": account_names,
        "ld_library_path": lambda field: field.choice(AUTO, "global", "never"),
        "reboot": lambda field: field.choice(AUTO, "never"),
        "gpu": lambda field: field.choice(AUTO, "none"),
        "compatibility": lambda field: field.choice("strict", "warn"),
        "roles": _roles,
        "drain_roles": _unbuilt,
        "resume_roles": _unbuilt,
    }
    variables, scope = inventory.variables(host), host_scope(inventory, host, as_written=True)
    problems: list[Problem] = []
    for name, value in variables.items():
        if likely := likely_setting(str(name), value, (*readers, *CONNECTION_VARIABLES)):
            hint = f"did you mean `{likely}`? If the variable is your own, give it a more distinct name"
            problems += bad_input(f"unknown setting `{name}`", variables.places[name], hint).problems
    for name in filter(variables.__contains__, readers):
        place = variables.places[name]
        try:
            if scope.value_of(name) is None and name != "envs":
                raise bad_input(f"`{name}` has no value", place, "give it one, or remove the line for the default")
            values[name] = readers[name](Field(name, scope.value_of(name), place))
        except NeedsHost:
            hint = "set it per group or host"
            problems += bad_input(f"`{name}` cannot depend on a host's facts", place, hint).problems
        except InputError as error:
            problems += error.problems
    for env in values.get("envs", ()) if values.get("gpu_users") == () else ():
        if not env.users:
            problems.append(
                Problem(f"the env `{env.name}` is for nobody", (env.cite,), hint="set `gpu_users` or `users`")
            )
    if problems:
        raise InputError(*problems)
    values["toolkits"] = values.pop("cuda", Settings.toolkits)
    return Settings(**values)


def hidden_envs(inventory: Inventory, host: str) -> list[Problem]:
    """A host's `envs` replaces its group's whole, which people rarely expect."""
    layers = [layer for layer in (*inventory.layers(host), inventory.extra_vars) if "envs" in layer]
    if not layers or not isinstance(winner := layers[-1]["envs"], dict):
        return []
    return [
        Problem(
            f"the env `{name}` is hidden, because a later `envs` replaces the earlier one whole",
            (
                Citation(layer.places["envs"], "defines it"),
                Citation(layers[-1].places["envs"], "replaces it"),
            ),
            hint="repeat it in the later one if you want both",
        )
        for layer in layers[:-1]
        if isinstance(layer["envs"], dict)
        for name in layer["envs"]
        if name not in winner
    ]
