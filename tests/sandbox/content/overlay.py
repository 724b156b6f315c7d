"""Filling a disk layer by running a script on top of the layers below it."""

import tempfile
from pathlib import Path

from ..errors import run_tool
from ..sources import STANDINS


def run_setup(layer: Path, below: list[Path]) -> None:
    """Run the layer's /setup/setup.sh in a chroot. What it changes stays in the layer."""
    with tempfile.TemporaryDirectory(dir=layer.parent) as work, tempfile.TemporaryDirectory() as root:
        options = f"lowerdir={':'.join(map(str, below))},upperdir={layer},workdir={work}"
        run_tool("unshare", "--mount", "sh", STANDINS / "host/in-overlay.sh", options, root)
