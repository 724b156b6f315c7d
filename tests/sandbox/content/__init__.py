"""Builds, or finds in the cache, the hosts' disk layers and the stand-in sites."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from . import (
    base_image,
    certificates,
    conda_channels,
    conda_installers,
    nvidia_site,
    release_layer,
    ubuntu_site,
    wheel_sites,
)


@dataclass
class Content:
    certificate: Path
    sites: list[Path]  # each holds SITE/PATH
    layers: dict[str, list[Path]]  # by release, topmost first


def build(releases: set[str]) -> Content:
    with ThreadPoolExecutor() as pool:
        # The base image takes longest, so the rest is built meanwhile.
        others = [pool.submit(module.build) for module in (nvidia_site, conda_installers, conda_channels, wheel_sites)]
        tls = certificates.build()
        base = base_image.build()
        ubuntu = ubuntu_site.build(base)
        layers = pool.map(lambda release: release_layer.build(release, base, ubuntu, tls), releases)
        return Content(
            certificate=tls / "server.pem",
            sites=[ubuntu, *(site.result() for site in others)],
            layers=dict(zip(releases, layers, strict=True)),
        )
