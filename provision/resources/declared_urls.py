"""The addresses that a task fetches from. The cache serves these, and not whatever else a task's text mentions."""

from provision.resources.base import Resource

# By class. A task that fetches with pip or conda is not listed, since any of its arguments may name a source.
URL_ARGUMENTS = {
    "AptDeb": ("source",),
    "AptLocalSource": ("src",),
    "CondaInstall": ("urls", "checksums", "newest_in"),
    "CudnnArchive": ("src",),
    "GetUrl": ("url", "checksum"),
    "Keyring": ("url",),
    "KeyringPackage": ("url",),
    "SourceList": ("repository",),
    "UbuntuSources": ("url",),
    "Unarchive": ("src",),
}


def declared_urls(resource: Resource) -> list[str]:
    """Return the values of the task's arguments that say where to fetch from."""
    if resource.fetches_with in ("pip", "conda"):
        names = tuple(name for name in vars(resource) if name != "origin")
    else:
        names = URL_ARGUMENTS.get(type(resource).__name__, ())
    return [str(getattr(resource, name)) for name in names]
