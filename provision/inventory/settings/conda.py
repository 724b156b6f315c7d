"""Reads the `conda` variable, and lists of conda's channels and of the accounts that get it."""

from dataclasses import replace

from provision.inventory.fields import ACCOUNT_NAME, Field
from provision.inventory.settings.system import is_absent
from provision.model.conda_channels import CHANNEL
from provision.model.conda_spec import is_gated
from provision.model.settings import AUTO, UNMANAGED, CondaSettings

# /opt/conda or ~/miniforge3, with no spaces and no `.` or `..` among its folders.
FOLDER = r"~?(/(?!\.\.?(/|$))[\w.+@-]+)+/?"
_CONDA_KEYS = ("distribution", "version", "prefix", "shared", "channels", "accept_tos", "state")
# How each distribution's installers spell their version, and an example.
_VERSIONS = {
    "miniforge": (r"\d+\.\d+\.\d+-\d+", "25.3.1-0"),
    "miniconda": (r"(py\d+_)?\d+(\.\d+){2,3}(-\d+)?", "py312_24.7.1-0"),
    "anaconda": (r"\d{4}\.\d\d(-\d+)?|\d\.\d\.\d(\.\d)?", "2021.05"),
}


def check_terms_of_service(field: Field, channel: str, accept_tos: bool) -> None:
    """Refuse a channel that is under Anaconda's terms, unless the user has accepted them."""
    if is_gated(channel) and not accept_tos:
        hint = "use conda-forge, or read Anaconda's terms and set `conda: {accept_tos: true}`"
        raise field.error(f"the channel `{channel}` is under Anaconda's Terms of Service", hint)


def read_channels(field: Field | None, accept_tos: bool) -> tuple[str, ...]:
    if field is None:
        return ()
    channels = []
    for item in field.words():
        channel = item.matching(CHANNEL, "a channel", "give a name such as conda-forge, or a URL")
        check_terms_of_service(item, channel, accept_tos)
        channels.append(channel)
    return tuple(channels)


def _with_version(conda: CondaSettings, field: Field) -> CondaSettings:
    if conda.distribution == UNMANAGED:
        raise field.error("`version` does not go with `distribution: unmanaged`", "remove one of them")
    pattern, example = _VERSIONS[conda.product]
    hint = f"write it as the installer's file name has it, such as `{example}`"
    if conda.distribution == AUTO:
        hint += "; for Miniconda or Anaconda, also set `distribution`"
    version = field.matching(pattern, f"a version of {conda.product.title()}", hint)
    return replace(conda, version=version)


def read_conda(field: Field) -> CondaSettings:
    keys = field.long_form("distribution", _CONDA_KEYS)
    accept_tos = "accept_tos" in keys and keys["accept_tos"].flag()
    distribution = AUTO
    if "distribution" in keys:
        distribution = keys["distribution"].choice("miniforge", "miniconda", "anaconda", UNMANAGED)
    prefix = None
    if "prefix" in keys:
        hint = "start it with / or ~/, and use no spaces, which conda's installers refuse"
        prefix = keys["prefix"].matching(FOLDER, "a usable prefix", hint).rstrip("/")
    shared = "shared" in keys and keys["shared"].flag()
    if shared and prefix and prefix.startswith("~"):
        raise keys["prefix"].error("a shared conda cannot be in each account's home", "write one such as /opt/conda")

    channels = read_channels(keys.get("channels"), accept_tos) or CondaSettings.channels
    conda = CondaSettings(distribution, prefix, channels, accept_tos, field.cite, shared=shared, absent=is_absent(keys))
    if "version" in keys:
        conda = _with_version(conda, keys["version"])
    return conda


def account_names(field: Field) -> tuple[str, ...]:
    """Return each account in a list once."""
    names = [item.matching(ACCOUNT_NAME, "an account name", "give login names") for item in field.words()]
    return tuple(dict.fromkeys(names))
