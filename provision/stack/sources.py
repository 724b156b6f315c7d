"""The addresses that a host downloads from, after its mirror."""

from dataclasses import dataclass

from provision.model.errors import InputError, Problem, suggest
from provision.model.facts import Facts
from provision.model.settings import MirrorWish
from provision.model.values import ControllerFile
from provision.model.versions import at_least
from provision.stack.tables import table


@dataclass(frozen=True)
class Installer:
    urls: tuple[str, ...]
    checksums: str
    newest_in: str | None


def mirror_urls(wish: MirrorWish) -> dict[str, str]:
    presets = table("sources", "mirrors")
    if wish.preset not in presets:
        hint = suggest(wish.preset, presets) + "; or give URLs, as in `mirror: {pypi: URL, conda: URL}`"
        raise InputError(Problem(f"unknown mirror `{wish.preset}`", (wish.cite,) if wish.cite else (), hint=hint))
    return {**presets["official"], **presets[wish.preset], **wish.urls}


def repository_name(facts: Facts) -> tuple[str, str]:
    """NVIDIA's names for the distribution and the architecture."""
    return facts.distribution + (facts.release or "").replace(
        ".", ""
    ), "sbsa" if facts.arch == "aarch64" else facts.arch


def nvidia_file(source: str | None, mirror: dict[str, str], facts: Facts) -> str | None:
    """A user's URL or file as it is; a name from the tables, filled in and put on the mirror."""
    if source is None or isinstance(source, ControllerFile):
        return source
    source = source.replace("{distro}", repository_name(facts)[0])
    source = source.replace("{arch}", "arm64" if facts.arch == "aarch64" else "amd64")
    return source if "://" in source else f"{mirror['nvidia']}/{source}"


def conda_installer(distribution: str, mirror: dict[str, str], facts: Facts) -> Installer:
    """The mirror's copy is tried first."""
    rows = [row for row in table("sources", "installers") if row["distribution"] == distribution]
    row = next((row for row in rows if at_least(facts.glibc or "99", row["glibc"])), rows[-1])
    url = row["url"].format(arch=facts.arch)
    in_mirror = "mirror_folder" in row and "conda" in mirror
    mirrored = [f"{mirror['conda']}/{row['mirror_folder']}/{url.rpartition('/')[2]}"] if in_mirror else []
    return Installer((*mirrored, url), row["checksums"].format(arch=facts.arch), mirror.get(distribution))
