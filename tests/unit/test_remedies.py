"""The hints that are chosen by a failure's text."""

import pytest

from provision.downloads.staging import DIGEST_HINT, digest_advice
from provision.engine.remedies import KNOWN_FAILURES, remedy_for, with_remedy
from provision.model.errors import Problem
from tests.e2e.test_install_remedies import CASES

NO_SPACE = "dpkg: error: No space left on device"
FREE_SPACE = "free some space on the host, then apply again"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (digest_advice("https://files.test/a.deb"), DIGEST_HINT),
        ("403, so this mirror refuses the host", "name another mirror"),
        ("E: Conflicting values set for option Signed-By regarding source", "listed twice"),
        ("the public key is not available: NO_PUBKEY A4B469963BF863CC", "signing key"),
        ("E: The method driver /usr/lib/apt/methods/https could not be found.", "apt-transport-https"),
        (NO_SPACE, "free some space"),
        ("could not insert 'nvidia': Key was rejected by service", "Secure Boot"),
        ("Error! Bad return status for module build on kernel: 6.8.0", "make.log"),
        ("CondaToSNonInteractiveError: Terms of Service", "accept_tos"),
        ("[SSL: CERTIFICATE_VERIFY_FAILED] certificate verify failed", "mirror: {ca: FILE}"),
        ("Temporary failure resolving 'files.test'", "cannot reach that site"),
        ("a.deb has the sha256 digest 00, not 11", "damaged"),
        ("UnavailableInvalidChannel: HTTP 404", "that channel"),
    ],
)
def test_a_known_failure_has_its_remedy(text, words):
    assert words in remedy_for(text, is_download=True)


def test_a_cause_wins_over_its_symptom():
    assert remedy_for(f"Bad return status for module build\n{NO_SPACE}", is_download=True) == FREE_SPACE


def test_an_unknown_failure_keeps_its_hint():
    problem = Problem("make exited with status 2", hint="read the log")
    assert with_remedy(problem, "something else", is_download=True) == problem


def test_a_line_that_has_scrolled_away_is_quoted_once():
    problem = with_remedy(
        Problem("apt failed", causes=("the end",)), f"start\n  {NO_SPACE}\n{NO_SPACE}\nthe end", is_download=True
    )
    assert (problem.causes, problem.hint) == ((NO_SPACE, "the end"), FREE_SPACE)


def test_a_line_that_is_shown_already_is_not_repeated():
    problem = with_remedy(Problem("apt failed", causes=(NO_SPACE,), hint="read the log"), NO_SPACE, is_download=True)
    assert (problem.causes, problem.hint) == ((NO_SPACE,), FREE_SPACE)


def test_every_remedy_has_a_case_that_follows_it():
    unfollowed = [known.remedy for known in KNOWN_FAILURES if not any(case.hint in known.remedy for case in CASES)]
    assert unfollowed == []
