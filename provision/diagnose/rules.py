"""Remedies for failures whose text gives the cause away."""

import re
from dataclasses import replace

from provision.model.diagnosis import SHELL_IS_REPLACED
from provision.model.errors import Problem

_REMEDIES = (
    (
        r"is taken only with a digest",
        "get the SHA-256 of the publisher's own file, on any machine that reaches it, and add that line",
    ),
    (r"this mirror refuses the host", "name another mirror in `mirror`, or several, as in `mirror: [tuna, nju]`"),
    (
        r"Conflicting values set for option Signed-By",
        "that repository is listed twice under /etc/apt; remove the older entry",
    ),
    (
        r"NO_PUBKEY",
        "a repository's signing key is missing or retired; for NVIDIA's, remove the old entry under /etc/apt",
    ),
    (r"methods/https could not be found", "install apt-transport-https on the host"),
    (r"No space left on device|enough free space", "free some space on the host, then apply again"),
    (
        r"Key was rejected by service",
        "Secure Boot rejects the module; set `driver: {source: distro}`, or turn it off",
    ),
    (
        r"Bad return status for module build",
        "the module did not compile; see make.log under /var/lib/dkms/nvidia",
    ),
    (
        r"CondaToSNonInteractiveError",
        "use conda-forge, or read Anaconda's terms and set `conda: {accept_tos: true}`",
    ),
    (
        r"CERTIFICATE_VERIFY_FAILED|certificate is NOT trusted",
        "the host does not trust the site; check its clock, or give the CA with `mirror: {ca: FILE}`",
    ),
    (
        r"Temporary failure|Name or service not known|Could not resolve|CONNECTION FAILED|timed out",
        "the host cannot reach that site; check its network, or set `mirror`",
    ),
    (r"has the sha\d+ digest", "the file is damaged or is not the publisher's; try another mirror"),
    (r"UnavailableInvalidChannel", "that channel is not at that address; check its name, and `mirror`"),
    (
        r"iJIT_NotifyEvent",
        "this PyTorch needs an older MKL; run `conda install 'mkl<2024.1'` in the env, or `provision apply`",
    ),
    (SHELL_IS_REPLACED, 'put `[ -n "$BASH_EXECUTION_STRING" ] ||` before its `exec` line, so that commands still run'),
    (r"which hides the env's own", "remove that copy with `pip uninstall`, or export PYTHONNOUSERSITE=1"),
    (r"LD_LIBRARY_PATH puts", "remove that folder from LD_LIBRARY_PATH in the account's start-up files"),
    (
        r"is a CPU build|not compiled with CUDA",
        "declare the framework in the inventory; `provision apply` installs a GPU build",
    ),
    (
        r"driver on your system is too old|driver version is insufficient",
        "this build needs a newer driver; `provision resolve` names a pair that fits",
    ),
    (
        r"no kernel image|kernel image is invalid",
        "this build has no code for the card; `provision resolve --gpu CARD` names one that has",
    ),
    (
        r"cuDNN version incompat|Loaded runtime CuDNN|DNN library|Outdated cuDNN",
        "another cuDNN is loaded first; give each framework an env of its own",
    ),
    (r"(?i)error 802|SYSTEM_NOT_READY", "Fabric Manager must run at the driver's version; run `provision apply`"),
    (r"undefined symbol", "the env mixes builds from several channels; remove it, and apply again with one channel"),
    (
        r"libcuda\.so[.\d]*: cannot open",
        "that library is the driver's: it needs an NVIDIA card, and `provision apply` installs or restores it",
    ),
    (
        r"libcu(blas|dart|dnn)\.so[.\d]*: cannot open",
        "this GPU build needs that library from the host; it needs an NVIDIA card, and the `cuda` and `cudnn` roles",
    ),
    (
        r"version mismatch|but libcuda is",
        "the driver was upgraded under the loaded module; `provision apply` reboots",
    ),
    (
        r"has lost \d+ of its files",
        "in that env, run `pip install --force-reinstall --no-deps` with its name and version",
    ),
    (
        r"(?i)no (CUDA|GPU).*; CUDA_VISIBLE_DEVICES=",
        "see that CUDA_VISIBLE_DEVICES names a card, from 0; a start-up file or the env's activate.d sets it",
    ),
    (r"CUDA_HOME is", "remove the account's own exports of CUDA_HOME and PATH from its start-up files"),
    (r"CUDA_ERROR_(LAUNCH|ECC|ILLEGAL)|wrong result", "the GPU may be faulty; read `dmesg | grep Xid` on the host"),
    (
        r"conda: command not found|nvcc: command not found",
        "run `provision apply`, and check that ~/.bash_profile reads ~/.bashrc",
    ),
    (
        r"kernel module is not loaded",
        "run `provision apply`; if that changes nothing, read `dmesg | grep NVRM` on the host",
    ),
)


def remedy_for(text: str) -> str | None:
    return next((remedy for pattern, remedy in _REMEDIES if re.search(pattern, text)), None)


def with_remedy(problem: Problem, output: str = "") -> Problem:
    """A known cause's remedy takes the place of a general hint, and its line is quoted if it had scrolled away."""
    shown = "\n".join([problem.message, *problem.causes])
    if not (remedy := remedy_for(f"{shown}\n{output}")):
        return problem
    lines = [line.strip() for line in output.splitlines() if remedy_for(line) == remedy and remedy_for(shown) != remedy]
    return replace(problem, causes=(*lines[:1], *problem.causes), hint=remedy)
