"""The kernels and the NVIDIA driver that Debian's archive offers today."""

import re
from dataclasses import dataclass
from pathlib import Path

from tests.sandbox.errors import SandboxError

from .system import SUITE, run_inside

USE_NON_FREE = "sed -i 's/ main$/ main contrib non-free non-free-firmware/' /etc/apt/sources.list"


@dataclass(frozen=True)
class Offer:
    old_kernel: str  # as `uname -r` prints it
    old_metapackage: str  # the version of linux-image-amd64 that depends on the old kernel
    new_kernel: str
    driver: str  # the version of nvidia-kernel-dkms


def look_up(root: Path) -> Offer:
    """Ask apt in `root`. The old kernel is that of the last point release, and the new one is its newest update."""
    script = f"{USE_NON_FREE}; apt-get -qq update; apt-cache show linux-image-amd64 nvidia-kernel-dkms"
    listing = run_inside(root, script, keep_changes=False)

    # apt lists the versions of each package from the newest to the oldest.
    kernels = []
    drivers = []
    for record in listing.strip().split("\n\n"):
        fields = dict(re.findall(r"(?m)^([\w-]+): (.*)$", record))
        if fields["Package"] == "nvidia-kernel-dkms":
            drivers.append(fields["Version"])
        else:
            image = fields["Depends"].split()[0]
            kernels.append((image.removeprefix("linux-image-"), fields["Version"]))

    new_kernel, _ = kernels[0]
    old_kernel, old_metapackage = kernels[-1]
    if old_kernel == new_kernel:
        raise SandboxError(f"Debian's {SUITE} offers only kernel {new_kernel}, so no kernel update can be tested")
    return Offer(old_kernel, old_metapackage, new_kernel, drivers[0])
