"""What in an account's shell hides the GPU or its libraries. Pure."""

import re
from collections.abc import Iterator, Mapping

from provision.diagnose.rules import remedy_for
from provision.model.diagnosis import SHELL_IS_REPLACED, Link


def _set_in(files: Mapping[str, str], variable: str, part: str) -> str:
    for path, text in files.items():
        for number, line in enumerate(text.splitlines(), 1):
            if re.match(rf"[^#]*\b{variable}=", line) and part in line:
                return f"remove it from {path}:{number}"
    return "remove it from the account's start-up files"


def _hides_all(devices: str, cards: int | None) -> bool:
    """CUDA stops at the first entry that names no card."""
    first = devices.partition(",")[0].strip()
    return bool(cards and int(first) >= cards) if first.isdecimal() else not first.startswith(("GPU-", "MIG-"))


def shell_links(
    account: str, found: Mapping[str, str], files: Mapping[str, str], has_toolkit: bool, cards: int | None
) -> Iterator[Link]:
    """`found` has the login shell's variables, and what it finds of `nvcc`, `conda` and CUDA_HOME."""
    name, hidden = f"shell ({account})", found.get("CUDA_VISIBLE_DEVICES")
    if "nvcc" not in found:
        yield Link(name, "note", SHELL_IS_REPLACED, remedy_for(SHELL_IS_REPLACED) or "")
    elif hidden is not None and _hides_all(hidden, cards):
        yield Link(
            name, "broken", f"CUDA_VISIBLE_DEVICES={hidden} hides every GPU", _set_in(files, "CUDA_VISIBLE_DEVICES", "")
        )
    elif stubs := next(
        (x for x in found.get("LD_LIBRARY_PATH", "").split(":") if x.rstrip("/").endswith("/stubs")), None
    ):
        yield Link(
            name,
            "broken",
            f"LD_LIBRARY_PATH has {stubs}, whose libcuda is for linking alone",
            _set_in(files, "LD_LIBRARY_PATH", "stubs"),
        )
    elif (home := found.get("CUDA_HOME")) and not found.get("home_exists"):
        yield Link(name, "note", f"CUDA_HOME is {home}, which does not exist", _set_in(files, "CUDA_HOME", home))
    elif has_toolkit and not found.get("nvcc"):
        yield Link(name, "note", "nvcc is not on the PATH", "run `provision apply`")
    else:
        yield Link(name, "ok", f"nvcc is {found['nvcc']}" if found.get("nvcc") else "nothing in it hides the GPU")
