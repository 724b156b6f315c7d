"""The addresses that a host downloads from, after its mirror."""

from dataclasses import dataclass, field
from typing import Any

from provision.model.errors import InputError, Problem, suggest
from provision.model.facts import Facts
from provision.model.settings import AUTO, MirrorWish
from provision.model.stack import Framework
from provision.model.values import ControllerFile
from provision.model.versions import at_least
from provision.stack.tables import BUILT_IN, Tables

OFFICIAL_TORCH = "https://download.pytorch.org/whl"


@dataclass(frozen=True)
class Mirror:
    """None is the tool's own default."""

    nvidia: str
    torch: str
    apt: str | None = None
    conda: str | None = None
    pypi: str | None = None
    pypi_files: str | None = None
    miniforge: str | None = None
    channels: dict[str, str] = field(default_factory=dict)
    torch_is_flat: bool = False

    def torch_options(self, build: str, page: str | None = None) -> tuple[str, str]:
        """pip's option for one build on PyTorch's site. Mirrors do not copy its old pages."""
        if page and self.torch == OFFICIAL_TORCH:
            return "--find-links", f"{self.torch}/{page}"
        return (
            ("--find-links", f"{self.torch}/{build}/")
            if self.torch_is_flat
            else ("--extra-index-url", f"{self.torch}/{build}")
        )

    def options_for(self, framework: Framework) -> list[tuple[str, str]]:
        return [self.torch_options(framework.index, framework.find_links)] if framework.index else []

    def condarc(self) -> dict[str, Any]:
        """A mirror's URL under `channels` is bypassed by `-c pytorch`; a name in `custom_channels` is not."""
        named = {name: url for name, url in self.channels.items() if name != "defaults"}
        settings: dict[str, Any] = {"show_channel_urls": True} if self.channels else {}
        if "defaults" in self.channels:
            settings["default_channels"] = [self.channels["defaults"]]
        if named:
            settings["custom_channels"] = {name: url.removesuffix(f"/{name}") for name, url in named.items()}
        if "conda-forge" in named:
            settings["mirrored_channels"] = {"conda-forge": [named["conda-forge"]]}  # mamba's key
        return settings


@dataclass(frozen=True)
class Installer:
    urls: tuple[str, ...]
    checksums: str
    newest_in: str | None


def carried_by(wish: MirrorWish, arch: str) -> dict[str, Any]:
    """The sources that this one mirror has, under Mirror's names."""
    presets = BUILT_IN.get("sources", "mirrors")
    if wish.preset and wish.preset not in presets:
        hint = suggest(wish.preset, [*presets, AUTO]) + "; or give URLs, as in `mirror: {pypi: URL, conda: URL}`"
        raise InputError(Problem(f"unknown mirror `{wish.preset}`", (wish.cite,) if wish.cite else (), hint=hint))
    found = dict(presets.get(wish.preset, {}))
    if found.pop("conda_arch", arch) != arch:
        found = {key: value for key, value in found.items() if key not in ("conda", "channels")}
    if base := wish.urls.get("conda"):
        cloud = {name: f"{base}/cloud/{name}" for name in ("conda-forge", "pytorch")}
        found["channels"] = {"defaults": f"{base}/pkgs/main", **cloud}
    if "pypi" in wish.urls:  # a preset's index may be given by its address
        same = [preset for preset in presets.values() if preset.get("pypi") == wish.urls["pypi"]]
        found["pypi_files"] = same[0].get("pypi_files") if same else None
    found.update(wish.urls, channels=found.get("channels", {}) | wish.channels)
    found["torch_is_flat"] = any(p.get("torch_is_flat") and p["torch"] == found.get("torch") for p in presets.values())
    return {key: value for key, value in found.items() if value}


def mirror_for(wish: MirrorWish, arch: str = "x86_64") -> Mirror:
    """Each source at the first mirror that has it."""
    official = BUILT_IN.get("sources", "official")
    found: dict[str, Any] = {}
    for each in reversed((wish, *wish.others)):
        own = carried_by(each, arch)
        below = {} if each.preset == "official" else found
        flat = own.get("torch_is_flat", "torch" not in own and below.get("torch_is_flat", False))
        found = below | own | {"channels": below.get("channels", {}) | own.get("channels", {}), "torch_is_flat": flat}
    return Mirror(**{"nvidia": official["nvidia"], "torch": official["torch"], **found})


def repository_name(facts: Facts) -> tuple[str, str]:
    """NVIDIA's names for the distribution and the architecture."""
    release = (facts.release or "").replace(".", "")
    return facts.distribution + release, "sbsa" if facts.arch == "aarch64" else facts.arch


def repository(mirror: Mirror, facts: Facts, tables: Tables) -> dict[str, Any]:
    distribution, arch = repository_name(facts)
    url = f"{mirror.nvidia}/compute/cuda/repos/{distribution}/{arch}/"
    release = tables.row("ubuntu", "releases", release=facts.release) or tables.get("ubuntu", "releases")[-1]
    end, keyring = f"/repos/{distribution}/{arch}", "/usr/share/keyrings/cuda-archive-keyring.gpg"
    entries = [entry for entry in facts.nvidia_sources if entry.url.endswith(end)]
    # An entry with no key of its own may rely on the retired one, and two keys for one repository stop apt.
    stale = [
        e.file for e in entries if e.keyring != keyring and (not e.keyring or len({x.keyring for x in entries}) > 1)
    ]
    return {
        "url_end": end,
        "stale_files": list(dict.fromkeys(stale)),
        "name": f"cuda-{distribution}-{arch}",
        "url": url,
        "keyring": keyring,
        "keyring_package": f"{url}cuda-keyring_{release['keyring']}_all.deb",
    }


def nvidia_file(source: str | None, mirror: Mirror, facts: Facts) -> str | None:
    """A user's URL or file as it is; a name from the tables, filled in and put on the mirror."""
    if source is None or isinstance(source, ControllerFile):
        return source
    source = source.replace("{distro}", repository_name(facts)[0])
    source = source.replace("{arch}", "arm64" if facts.arch == "aarch64" else "amd64")
    return source if "://" in source else f"{mirror.nvidia}/{source}"


def conda_installer(distribution: str, mirror: Mirror, facts: Facts) -> Installer:
    """The mirror's copy is tried first."""
    rows = [row for row in BUILT_IN.get("sources", "installers") if row["distribution"] == distribution]
    row = next((row for row in rows if at_least(facts.glibc or "99", row["glibc"])), rows[-1])
    url = row["url"].format(arch=facts.arch)
    in_mirror = "mirror_folder" in row and mirror.conda
    mirrored = [f"{mirror.conda}/{row['mirror_folder']}/{url.rpartition('/')[2]}"] if in_mirror else []
    newest_in = mirror.miniforge if distribution == "miniforge" else None
    return Installer((*mirrored, url), row["checksums"].format(arch=facts.arch), newest_in)
