"""The `envs` and `conda` variables."""

import re

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from provision.inventory.fields import Field
from provision.model.conda_spec import CondaSpec
from provision.model.errors import InputError, Problem
from provision.model.settings import AUTO, LATEST, UNMANAGED, CondaWish, EnvWish, FrameworkWish

_FRAMEWORKS = {"torch": "2.7", "tensorflow": "2.19"}
_ENV_KEYS = ("python", *_FRAMEWORKS, "conda", "pip", "channels", "users", "adopt", "state")
_UNBUILT = {
    "jax": "list it under `pip`, as in `jax[cuda12]`; it is then installed but not checked",
    "caffe": "list it under `conda`; it is then installed but not checked",
    "file": "list its packages under `conda` and `pip`",
    "shared": "list the accounts under `users`; each gets its own copy",
}
# Listed as plain packages, these would skip the choice of a build and its verification.
_OWN_KEY = {
    "torch": "torch",
    "pytorch": "torch",
    "pytorch-cpu": "torch",
    "pytorch-gpu": "torch",
    "tensorflow": "tensorflow",
    "tensorflow-cpu": "tensorflow",
    "tensorflow-gpu": "tensorflow",
    "python": "python",
}


def account_names(field: Field) -> tuple[str, ...]:
    names = [x.matching(r"\w[\w.@\\$-]*", "an account name", "give login names") for x in field.words()]
    return tuple(dict.fromkeys(names))


def _check_channel(field: Field, channel: str, accept_tos: bool) -> None:
    gated = channel in ("defaults", "main", "anaconda") or "repo.anaconda.com" in channel
    if gated and not accept_tos:
        hint = "use conda-forge, or read Anaconda's terms and set `conda: {accept_tos: true}`"
        raise field.error(f"the channel `{channel}` is under Anaconda's Terms of Service", hint)


def _channels(field: Field, accept_tos: bool) -> tuple[str, ...]:
    for item in field.words():
        channel = item.matching(r"\w[^\s\"']*", "a channel", "give a name such as conda-forge, or a URL")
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


def _refuse_own_key(field: Field, package: str) -> None:
    if key := _OWN_KEY.get(package):
        hint = f"write `{key}: VERSION` in the env, so that a build that fits is chosen and verified"
        raise field.error(f"`{package}` cannot be listed as a plain package", hint)


def _specs(field: Field) -> list[str]:
    """In `[numpy>=1,<2]` YAML splits at the comma; this joins such pieces again."""
    specs: list[str] = []
    for item in field.items():
        if specs and re.match(r"[<>=!~]", item.text()):
            specs[-1] += "," + item.text()
        else:
            specs.append(item.text())
    return specs


def _pip_specs(field: Field) -> tuple[str, ...]:
    for spec in _specs(field):
        item = Field(field.name, spec, field.place)
        try:
            _refuse_own_key(item, canonicalize_name(Requirement(spec).name))
        except InvalidRequirement:
            hint = "write one item a package: `name`, `name==1.2` or `name @ URL`"
            raise item.error(f"`{spec}` is not a pip requirement", hint) from None
    return tuple(_specs(field))


def _conda_specs(field: Field, accept_tos: bool) -> tuple[str, ...]:
    for spec in _specs(field):
        item = Field(field.name, spec, field.place)
        try:
            parsed = CondaSpec.parse(spec)
        except ValueError as error:
            raise item.error(str(error), "write one item a package: `name`, `name=1.2` or `name>=1.2`") from None
        _refuse_own_key(item, parsed.name)
        _check_channel(item, parsed.channel or "", accept_tos)
    return tuple(_specs(field))


def _framework(field: Field) -> FrameworkWish:
    keys = field.long_form("version", ("version", "source"))
    version, source = LATEST, "pip"
    if "version" in keys:
        if "+" in str(keys["version"].value):
            raise field.not_built("naming a build", "give the version alone; `cuda` steers the choice of build")
        version = keys["version"].version(_FRAMEWORKS[field.name], LATEST)
    if "source" in keys:
        source = keys["source"].text()
        if source != "pip" and (field.name, source) != ("torch", "conda-forge"):
            raise keys["source"].not_built(f"{field.name} from `{source}`", "use `pip`, or for torch `conda-forge`")
    return FrameworkWish(field.name, version, source, field.cite)


def _env(field: Field, accept_tos: bool) -> EnvWish:
    if not re.fullmatch(r"\w[\w.+-]*", field.name) or field.name in ("base", "root"):
        hint = "use letters, digits, `.`, `_` and `-`; `base` and `root` are conda's own"
        raise field.error(f"`{field.name}` cannot be the name of an env", hint)
    if field.name in _ENV_KEYS and not isinstance(field.value, dict | None):
        raise field.error("the env has no name", f"write `envs: {{NAME: {{{field.cite.text}}}}}`")
    keys = field.keys(_ENV_KEYS, _UNBUILT)
    if "state" in keys and keys["state"].choice("present", "absent") == "absent":
        raise keys["state"].not_built("`state: absent`", "run `conda env remove` on the host")
    python = keys.get("python")
    if python and "." not in python.version("3.11"):
        raise python.error("`python` needs a minor version", "write one such as `3.11`")
    return EnvWish(
        name=field.name,
        python=python.text() if python else None,
        frameworks=tuple(_framework(keys[name]) for name in _FRAMEWORKS if name in keys),
        conda=_conda_specs(keys["conda"], accept_tos) if "conda" in keys else (),
        pip=_pip_specs(keys["pip"]) if "pip" in keys else (),
        channels=_channels(keys["channels"], accept_tos) if "channels" in keys else (),
        users=account_names(keys["users"]) if "users" in keys else (),
        adopt="adopt" in keys and keys["adopt"].flag(),
        cite=field.cite,
        python_cite=python.cite if python else None,
    )


def read_envs(field: Field, accept_tos: bool) -> tuple[EnvWish, ...]:
    envs: list[EnvWish] = []
    problems: list[Problem] = []
    for entry in field.entries().values():
        try:
            envs.append(_env(entry, accept_tos))
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(*problems)
    return tuple(envs)
