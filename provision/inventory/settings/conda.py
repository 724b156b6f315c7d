"""Reads the `conda` variable, and lists of conda's channels and of the accounts that get it."""

from provision.inventory.fields import ACCOUNT_NAME, Field
from provision.model.conda_channels import CHANNEL
from provision.model.conda_spec import is_gated
from provision.model.settings import AUTO, UNMANAGED, CondaSettings

# /opt/conda or ~/miniforge3, with no spaces and no `.` or `..` among its folders.
_PREFIX = r"~?(/(?!\.\.?(/|$))[\w.+@-]+)+/?"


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


def read_conda(field: Field) -> CondaSettings:
    keys = field.long_form("distribution", ("distribution", "prefix", "channels", "accept_tos"))
    accept_tos = "accept_tos" in keys and keys["accept_tos"].flag()
    distribution = AUTO
    if "distribution" in keys:
        distribution = keys["distribution"].choice("miniforge", "miniconda", "anaconda", UNMANAGED)
    prefix = None
    if "prefix" in keys:
        hint = "start it with / or ~/, and use no spaces, which conda's installers refuse"
        prefix = keys["prefix"].matching(_PREFIX, "a usable prefix", hint).rstrip("/")
    channels = read_channels(keys.get("channels"), accept_tos) or CondaSettings.channels
    return CondaSettings(distribution, prefix, channels, accept_tos, field.cite)


def account_names(field: Field) -> tuple[str, ...]:
    """Return each account in a list once."""
    names = [item.matching(ACCOUNT_NAME, "an account name", "give login names") for item in field.words()]
    return tuple(dict.fromkeys(names))
