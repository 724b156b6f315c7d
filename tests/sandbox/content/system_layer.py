"""The overlay with a host's kernel, and the driver if its disk comes with one.

apt installs them from the archive as it was when that kernel was the newest. So the versions may be ones that
the archive no longer has, and dependencies are marked as automatic.
"""

import json
from pathlib import Path
from typing import Any

from ..cache import cached
from ..sources import data, render, write
from . import nvidia_drivers, overlay, system_packages, ubuntu_site
from .archive_state import ArchiveState
from .debs import add_packages
from .driver_files import branch_of

SETTINGS = ("release", "kernel", "flavour", "headers", "preinstalled", "i386", "vgpu")


def build(host: dict[str, Any], below: list[Path]) -> Path:
    settings = {name: host[name] for name in SETTINGS}

    def fill(layer: Path) -> None:
        _write_setup(layer / "setup", settings, base_root=below[-1])
        overlay.run_setup(layer, below)

    name = f"system-{host['release']}-{host['kernel']}"
    return cached(name, fill, ["standins/host/system.sh"], below, json.dumps(settings))


def _write_setup(setup: Path, settings: dict[str, Any], base_root: Path) -> None:
    release, flavour = settings["release"], settings["flavour"]
    state = ArchiveState.when_newest(release, settings["kernel"])
    ((generic_flavour, (abi,)),) = state.kernels.items()

    # Only the branch that is wanted is packed, which keeps the build short.
    branch = str(settings["preinstalled"]).removesuffix("-open")
    state.drivers = {name: version for name, version in state.drivers.items() if name == branch}
    abi.signed = state.drivers
    offered = ubuntu_site.fixed_packages(release, base_root) + ubuntu_site.moving_packages(state)
    if not settings["i386"]:
        # This repository is flat, so apt would take them even though dpkg cannot install them.
        offered = [package for package in offered if package.architecture != "i386"]

    wanted = [package.name for package in system_packages.boot_tools(release)]
    if settings["headers"] or settings["vgpu"]:
        wanted.append(f"linux-{flavour}")
    else:
        wanted.append(f"linux-image-{flavour}")
    if settings["preinstalled"]:
        wanted.append(f"linux-modules-nvidia-{settings['preinstalled']}-{generic_flavour}")
        wanted.append(f"nvidia-driver-{settings['preinstalled']}")
    if settings["vgpu"]:
        grid_release = data("nvidia")["grid_driver"]
        offered.append(nvidia_drivers.grid_package(grid_release))
        wanted += [f"nvidia-linux-grid-{branch_of(grid_release)}", f"gcc-{system_packages.gcc_suffix(abi.gcc)}"]

    write(setup / "repository/Packages", "\n".join(add_packages(setup / "repository", ".", offered)))
    i386 = "yes" if settings["i386"] else "no"
    write(setup / "setup.sh", render("host/system.sh", kernel=abi.kernel, i386=i386, packages=" ".join(wanted)))
