"""Remedies for the failures of a task that can be recognised by their text. `doctor` explains those of a check.

Each has a test that follows it and sees the failure go, so add that with a new one.
"""

import re
from dataclasses import replace
from typing import NamedTuple

from provision.model.errors import Problem


class KnownFailure(NamedTuple):
    pattern: str  # a regular expression, to search for in an error or in a command's output
    remedy: str
    # The inventory's settings for downloads do nothing for a command of the user's, a mount or a service.
    only_for_downloads: bool = False


# The first that matches wins, so a cause must come before any symptom that it has.
KNOWN_FAILURES = (
    KnownFailure(
        pattern=r"is taken only with a digest",
        remedy="get the SHA-256 of the publisher's own file, on any machine that reaches it, and add that line",
    ),
    KnownFailure(
        pattern=r"this mirror refuses the host",
        remedy="name another mirror in `mirror`, or several, as in `mirror: [tuna, nju]`",
    ),
    KnownFailure(
        pattern=r"Conflicting values set for option Signed-By",
        remedy="that repository is listed twice under /etc/apt; remove the older entry",
    ),
    KnownFailure(
        pattern=r"NO_PUBKEY",
        remedy="that repository's signing key is missing or retired; remove its entry under /etc/apt, and add it anew",
    ),
    KnownFailure(
        pattern=r"methods/https could not be found",
        remedy="install apt-transport-https on the host",
    ),
    KnownFailure(
        pattern=r"No space left on device|enough free space",
        remedy="free some space on the host, then apply again",
    ),
    KnownFailure(
        pattern=r"Key was rejected by service",
        remedy="Secure Boot rejects the module; enrol its key with mokutil and at the boot console, or turn it off",
    ),
    KnownFailure(
        pattern=r"Bad return status for module build",
        remedy="a kernel module did not compile; its make.log under /var/lib/dkms says why",
    ),
    KnownFailure(
        pattern=r"CondaToSNonInteractiveError",
        remedy="use conda-forge, or read Anaconda's terms and set `conda: {accept_tos: true}`",
        only_for_downloads=True,
    ),
    KnownFailure(
        pattern=r"CERTIFICATE_VERIFY_FAILED|certificate is NOT trusted",
        remedy="the host does not trust the site; check its clock, or give the CA with `mirror: {ca: FILE}`",
        only_for_downloads=True,
    ),
    KnownFailure(
        pattern=r"Temporary failure|Name or service not known|Could not resolve|CONNECTION FAILED|timed out",
        remedy="the host cannot reach that site; check its network, or set `mirror`",
        only_for_downloads=True,
    ),
    KnownFailure(
        pattern=r"has the sha\d+ digest",
        remedy="the file is damaged or is not the publisher's; try another mirror",
        only_for_downloads=True,
    ),
    KnownFailure(
        pattern=r"UnavailableInvalidChannel",
        remedy="that channel is not at that address; check its name, and `mirror`",
        only_for_downloads=True,
    ),
)


def remedy_for(text: str, is_download: bool) -> str | None:
    """Return the remedy for the first known failure that the text shows, or None if it shows none."""
    for failure in KNOWN_FAILURES:
        if failure.only_for_downloads and not is_download:
            continue
        if re.search(failure.pattern, text):
            return failure.remedy
    return None


def with_remedy(problem: Problem, output: str, is_download: bool) -> Problem:
    """Return the problem with a known failure's remedy in the place of its hint, or unchanged if there is none.

    A problem quotes only the end of a command's `output`. If the telling line came earlier, it is added.
    """
    shown = "\n".join([problem.message, *problem.causes])
    remedy = remedy_for(f"{shown}\n{output}", is_download)
    if not remedy:
        return problem
    if remedy_for(shown, is_download) != remedy:
        for line in output.splitlines():
            if remedy_for(line, is_download) == remedy:
                return replace(problem, causes=(line.strip(), *problem.causes), hint=remedy)
    return replace(problem, hint=remedy)
