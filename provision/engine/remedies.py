"""Remedies for the failures that can be recognised by their text."""

import re
from dataclasses import replace
from typing import NamedTuple

from provision.model.diagnosis import SHELL_IS_REPLACED
from provision.model.errors import Problem


class _KnownFailure(NamedTuple):
    pattern: str  # a regular expression, to search for in an error or in a command's output
    remedy: str


# The first that matches wins, so a cause must come before any symptom that it has.
_KNOWN_FAILURES = (
    # Installing: downloads, apt, the kernel module and conda
    _KnownFailure(
        pattern=r"is taken only with a digest",
        remedy="get the SHA-256 of the publisher's own file, on any machine that reaches it, and add that line",
    ),
    _KnownFailure(
        pattern=r"this mirror refuses the host",
        remedy="name another mirror in `mirror`, or several, as in `mirror: [tuna, nju]`",
    ),
    _KnownFailure(
        pattern=r"Conflicting values set for option Signed-By",
        remedy="that repository is listed twice under /etc/apt; remove the older entry",
    ),
    _KnownFailure(
        pattern=r"NO_PUBKEY",
        remedy="a repository's signing key is missing or retired; for NVIDIA's, remove the old entry under /etc/apt",
    ),
    _KnownFailure(
        pattern=r"methods/https could not be found",
        remedy="install apt-transport-https on the host",
    ),
    _KnownFailure(
        pattern=r"No space left on device|enough free space",
        remedy="free some space on the host, then apply again",
    ),
    _KnownFailure(
        pattern=r"Key was rejected by service",
        remedy="Secure Boot rejects the module; set `driver: {source: distro}`, or turn it off",
    ),
    _KnownFailure(
        pattern=r"Bad return status for module build",
        remedy="the module did not compile; see make.log under /var/lib/dkms/nvidia",
    ),
    _KnownFailure(
        pattern=r"CondaToSNonInteractiveError",
        remedy="use conda-forge, or read Anaconda's terms and set `conda: {accept_tos: true}`",
    ),
    _KnownFailure(
        pattern=r"CERTIFICATE_VERIFY_FAILED|certificate is NOT trusted",
        remedy="the host does not trust the site; check its clock, or give the CA with `mirror: {ca: FILE}`",
    ),
    _KnownFailure(
        pattern=r"Temporary failure|Name or service not known|Could not resolve|CONNECTION FAILED|timed out",
        remedy="the host cannot reach that site; check its network, or set `mirror`",
    ),
    _KnownFailure(
        pattern=r"has the sha\d+ digest",
        remedy="the file is damaged or is not the publisher's; try another mirror",
    ),
    _KnownFailure(
        pattern=r"UnavailableInvalidChannel",
        remedy="that channel is not at that address; check its name, and `mirror`",
    ),
    # Verifying: the account's shell, the frameworks, their libraries and the GPU
    _KnownFailure(
        pattern=r"has a power limit of|is in the compute mode",
        remedy="check that the cards allow what the `gpu_settings` variables ask for, and run `provision apply`",
    ),
    _KnownFailure(
        pattern=r"iJIT_NotifyEvent",
        remedy="this PyTorch needs an older MKL; run `conda install 'mkl<2024.1'` in the env, or `provision apply`",
    ),
    _KnownFailure(
        pattern=SHELL_IS_REPLACED,
        remedy='put `[ -n "$BASH_EXECUTION_STRING" ] ||` before its `exec` line, so that commands still run',
    ),
    _KnownFailure(
        pattern=r"which hides the env's own",
        remedy="remove that copy with `pip uninstall`, or export PYTHONNOUSERSITE=1",
    ),
    _KnownFailure(
        pattern=r"LD_LIBRARY_PATH puts",
        remedy="remove that folder from LD_LIBRARY_PATH in the account's start-up files",
    ),
    _KnownFailure(
        pattern=r"is a CPU build|not compiled with CUDA",
        remedy="declare the framework in the inventory; `provision apply` installs a GPU build",
    ),
    _KnownFailure(
        pattern=r"driver on your system is too old|driver version is insufficient",
        remedy="this build needs a newer driver; `provision resolve` names a pair that fits",
    ),
    _KnownFailure(
        pattern=r"no kernel image|kernel image is invalid",
        remedy="this build has no code for the card; `provision resolve --gpu CARD` names one that has",
    ),
    _KnownFailure(
        pattern=r"cuDNN version incompat|Loaded runtime CuDNN|DNN library|Outdated cuDNN",
        remedy="another cuDNN is loaded first; give each framework an env of its own",
    ),
    _KnownFailure(
        pattern=r"(?i)error 802|SYSTEM_NOT_READY",
        remedy="Fabric Manager must run at the driver's version; run `provision apply`",
    ),
    _KnownFailure(
        pattern=r"(does not import|does not load): .*undefined symbol|has no code for compute capability",
        remedy=(
            "it was built for another torch or card. `provision apply` builds a source package again; "
            "for a wheel, pin a release that was made for this torch"
        ),
    ),
    _KnownFailure(
        pattern=r"does not import: \w+: No module named",
        remedy="it needs a package that it does not declare; add that one under `pip` in the env",
    ),
    _KnownFailure(
        pattern=r"does not import: \w+: lib(?!cu)[\w.+-]+: cannot open",
        remedy="it loads a library that the host lacks; install that with apt, or add it under `conda` in the env",
    ),
    _KnownFailure(
        pattern=r"does not import: (?!\w+: libcu)",
        remedy="it may be too old for one of its dependencies; set `as_of` in the env to its day, or pin that one",
    ),
    _KnownFailure(
        pattern=r"comes before the env's own packages",
        remedy="`provision apply` makes the env ignore ~/.local; see also that PYTHONPATH does not name that folder",
    ),
    _KnownFailure(
        pattern=r"undefined symbol",
        remedy="the env mixes builds from several channels; remove it, and apply again with one channel",
    ),
    _KnownFailure(
        pattern=r"libcuda\.so[.\d]*: cannot open",
        remedy="that library is the driver's: it needs an NVIDIA card, and `provision apply` installs or restores it",
    ),
    _KnownFailure(
        pattern=r"libcu(blas|dart|dnn)\.so[.\d]*: cannot open",
        remedy=(
            "this GPU build needs that library from the host; it needs an NVIDIA card, and the `cuda` and `cudnn` roles"
        ),
    ),
    _KnownFailure(
        pattern=r"version mismatch|but libcuda is",
        remedy="the driver was upgraded under the loaded module; `provision apply` reboots",
    ),
    _KnownFailure(
        pattern=r"has lost \d+ of its files",
        remedy="in that env, run `pip install --force-reinstall --no-deps` with its name and version",
    ),
    _KnownFailure(
        pattern=r"(?i)no (CUDA|GPU).*; CUDA_VISIBLE_DEVICES=",
        remedy="see that CUDA_VISIBLE_DEVICES names a card, from 0; a start-up file or the env's activate.d sets it",
    ),
    _KnownFailure(
        pattern=r"CUDA_HOME is",
        remedy="remove the account's own exports of CUDA_HOME and PATH from its start-up files",
    ),
    _KnownFailure(
        pattern=r"CUDA_ERROR_(LAUNCH|ECC|ILLEGAL)|wrong result",
        remedy="the GPU may be faulty; read `dmesg | grep Xid` on the host",
    ),
    _KnownFailure(
        pattern=r"conda: command not found|nvcc: command not found",
        remedy="run `provision apply`, and check that ~/.bash_profile reads ~/.bashrc",
    ),
    _KnownFailure(
        pattern=r"kernel module is not loaded",
        remedy="run `provision apply`; if that changes nothing, read `dmesg | grep NVRM` on the host",
    ),
)


def remedy_for(text: str) -> str | None:
    """Return the remedy for the first known failure that the text shows, or None if it shows none."""
    for failure in _KNOWN_FAILURES:
        if re.search(failure.pattern, text):
            return failure.remedy
    return None


def with_remedy(problem: Problem, output: str = "") -> Problem:
    """Return the problem with a known failure's remedy in the place of its hint, or unchanged if there is none.

    A problem quotes only the end of a command's `output`. If the telling line came earlier, it is added.
    """
    shown = "\n".join([problem.message, *problem.causes])
    remedy = remedy_for(f"{shown}\n{output}")
    if not remedy:
        return problem
    if remedy_for(shown) != remedy:
        for line in output.splitlines():
            if remedy_for(line) == remedy:
                return replace(problem, causes=(line.strip(), *problem.causes), hint=remedy)
    return replace(problem, hint=remedy)
