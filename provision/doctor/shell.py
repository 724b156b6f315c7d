"""Finds what in an account's shell hides the GPU or its libraries. Nothing here touches the host."""

import re
from collections.abc import Iterator, Mapping

from provision.engine.remedies import remedy_for
from provision.model.diagnosis import SHELL_IS_REPLACED, Link


def shell_links(
    account: str, found: Mapping[str, str], files: Mapping[str, str], has_toolkit: bool, cards: int | None
) -> Iterator[Link]:
    """Yield the verdict on an account's login shell.

    `found` has that shell's variables, the path of its `nvcc`, and `home_exists` for whether CUDA_HOME exists.
    `files` has the text of its start-up files, by path. `cards` is the number of GPUs, if it is known.
    """
    yield _shell_link(f"shell ({account})", found, files, has_toolkit, cards)


def _shell_link(
    name: str, found: Mapping[str, str], files: Mapping[str, str], has_toolkit: bool, cards: int | None
) -> Link:
    if "nvcc" not in found:  # our command always prints this key, so it has not run
        return Link(name, "note", SHELL_IS_REPLACED, remedy_for(SHELL_IS_REPLACED) or "")

    visible_devices = found.get("CUDA_VISIBLE_DEVICES")
    if visible_devices is not None and _hides_every_gpu(visible_devices, cards):
        remedy = _how_to_remove(files, "CUDA_VISIBLE_DEVICES")
        return Link(name, "broken", f"CUDA_VISIBLE_DEVICES={visible_devices} hides every GPU", remedy)

    for folder in found.get("LD_LIBRARY_PATH", "").split(":"):
        if folder.rstrip("/").endswith("/stubs"):
            remedy = _how_to_remove(files, "LD_LIBRARY_PATH", containing="stubs")
            return Link(
                name,
                "broken",
                f"LD_LIBRARY_PATH has {folder}, whose libcuda is a stub that is only for linking",
                remedy,
            )

    cuda_home = found.get("CUDA_HOME")
    if cuda_home and not found.get("home_exists"):
        remedy = _how_to_remove(files, "CUDA_HOME", containing=cuda_home)
        return Link(name, "note", f"CUDA_HOME is {cuda_home}, which does not exist", remedy)

    if found["nvcc"]:
        return Link(name, "ok", f"nvcc is {found['nvcc']}")
    if has_toolkit:
        return Link(name, "note", "nvcc is not on the PATH", "run `provision apply`")
    return Link(name, "ok", "nothing in it hides the GPU")


def _hides_every_gpu(visible_devices: str, cards: int | None) -> bool:
    """Return whether a value of CUDA_VISIBLE_DEVICES leaves no GPU."""
    # CUDA stops at the first entry that names no card, so that entry decides.
    first = visible_devices.split(",")[0].strip()
    if not first.isdecimal():
        return not first.startswith(("GPU-", "MIG-"))
    if not cards:
        return False
    return int(first) >= cards


def _how_to_remove(files: Mapping[str, str], variable: str, containing: str = "") -> str:
    """Return advice to remove an assignment, with its file and line if it is in one of the start-up files."""
    assignment_outside_comment = re.compile(rf"[^#]*\b{variable}=")
    for path, text in files.items():
        for number, line in enumerate(text.splitlines(), 1):
            if assignment_outside_comment.match(line) and containing in line:
                return f"remove it from {path}:{number}"
    return "remove it from the account's start-up files"
