"""The host's kernels, from the agent's reading of the boot loader."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from provision import remote
from provision.facts.files import FileInfo
from provision.facts.parsers import kernel_compiler
from provision.model.facts import Kernel
from provision.transport.calls import Call

KERNELS = Call(remote.kernels.kernels)

# A metapackage such as linux-image-generic-hwe-22.04, as opposed to the package of one release.
_IMAGE_METAPACKAGE = re.compile(r"linux-image-(?!unsigned|extra)(?P<flavour>[a-z].*)")


def parse_kernels(found: dict[str, Any]) -> Kernel:
    """Return the result of KERNELS as a value, with tuples in the place of JSON's lists."""
    fields = dict(found)
    fields["installed"] = tuple(found["installed"])
    fields["lacks"] = {release: tuple(lacking) for release, lacking in found["lacks"].items()}
    return Kernel(**fields)


def with_build_facts(
    kernel: Kernel, packages: Iterable[str], makefiles: list[FileInfo], compiler_lines: dict[str, str]
) -> Kernel:
    """Add what a module's build depends on: the flavours, the headers and the compilers.

    `makefiles` are the files /lib/modules/RELEASE/build/Makefile. `compiler_lines` has the line that names the
    compiler from each file /boot/config-RELEASE, by its path.
    """
    flavours = []
    for name in packages:
        metapackage = _IMAGE_METAPACKAGE.fullmatch(name)
        if metapackage:
            flavours.append(metapackage["flavour"])

    compilers = set()
    for release in (kernel.running, kernel.next, kernel.newest):
        compiler = kernel_compiler(compiler_lines.get(f"/boot/config-{release}", ""))
        if compiler:
            compilers.add(compiler)

    with_headers = tuple(PurePosixPath(makefile.path).parent.parent.name for makefile in makefiles)
    return replace(kernel, flavours=tuple(flavours), with_headers=with_headers, compilers=tuple(sorted(compilers)))
