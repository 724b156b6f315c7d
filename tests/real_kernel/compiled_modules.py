"""NVIDIA's modules, compiled once by DKMS at full speed, since an emulated processor is many times slower."""

import shutil
from pathlib import Path

from tests.sandbox.cache import cached
from tests.sandbox.errors import run_tool

from .archive import USE_NON_FREE, Offer
from .system import run_inside

# DKMS reads this after the package's dkms.conf. It saves what the compiler made, before DKMS signs it.
SAVE_AFTER_MAKE = """\
saved="/compiled/$PACKAGE_VERSION/$kernelver"
MAKE[0]="${MAKE[0]} && mkdir -p $saved && cp *.ko $saved && strip --strip-debug $saved/*.ko"
"""


def build(system: Path, offer: Offer) -> Path:
    """Return a cached folder that holds DRIVER_VERSION/KERNEL/*.ko for the old and the new kernel."""
    return cached("real-kernel-modules", lambda folder: _compile(folder, system, offer), [], offer) / "compiled"


def _compile(folder: Path, system: Path, offer: Offer) -> None:
    root = folder / "root"
    run_tool("cp", "--archive", system, root)
    (root / "etc/dkms").mkdir()
    (root / "etc/dkms/nvidia-current.conf").write_text(SAVE_AFTER_MAKE)
    script = f"""
        {USE_NON_FREE}
        apt-get -qq update
        apt-get -qq install --no-install-recommends nvidia-kernel-dkms={offer.driver}
        apt-get -qq install --no-install-recommends linux-headers-{offer.old_kernel} linux-headers-{offer.new_kernel}
        dkms autoinstall -k {offer.old_kernel}
        dkms autoinstall -k {offer.new_kernel}
    """
    run_inside(root, script)
    (root / "compiled").rename(folder / "compiled")
    shutil.rmtree(root)
