"""The host's kernels, from the agent's reading of the boot loader."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from provision.facts.parsers import kernel_compiler
from provision.model.facts import Kernel
from provision.transport.agent import call

KERNELS = call("kernels")


def parse_kernels(found: dict[str, Any]) -> Kernel:
    lacks = {kernel: tuple(lacking) for kernel, lacking in found["lacks"].items()}
    return Kernel(**{**found, "installed": tuple(found["installed"]), "lacks": lacks})


def with_build_facts(
    kernel: Kernel, packages: Iterable[str], makefiles: list[dict[str, Any]], configs: dict[str, str]
) -> Kernel:
    """Add what a module's build depends on: the flavours, the headers and the compilers."""
    flavours = []
    for name in packages:
        if meta := re.fullmatch(r"linux-image-(?!unsigned|extra)([a-z].*)", name):
            flavours.append(meta[1])
    compilers = set()
    for release in (kernel.running, kernel.next, kernel.newest):
        if compiler := kernel_compiler(configs.get(f"/boot/config-{release}", "")):
            compilers.add(compiler)
    with_headers = tuple(entry["path"].split("/")[3] for entry in makefiles)
    return replace(kernel, flavours=tuple(flavours), with_headers=with_headers, compilers=tuple(sorted(compilers)))
