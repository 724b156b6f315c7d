"""Which host keys are trusted, and what is written to known_hosts. Nothing is connected to here."""

import paramiko
import pytest

from provision.model.errors import Untrusted
from provision.model.settings import Login
from provision.transport.ssh.config import route_to
from provision.transport.ssh.host_keys import HostKeyPolicy
from provision.transport.ssh.known_hosts import RunKeys

KEY = paramiko.ECDSAKey.generate()
OTHER_KEY = paramiko.ECDSAKey.generate()


def line(names, key):
    return f"{names} {key.get_name()} {key.get_base64()}\n"


class Run:
    """One run's logins to the host `box`."""

    def __init__(self, folder, known_hosts="", options="", ask=None, new_keys=()):
        self.known_hosts = folder / "known_hosts"
        self.known_hosts.write_text(known_hosts)
        config = folder / "config"
        config.write_text(f"UserKnownHostsFile {self.known_hosts}\nGlobalKnownHostsFile /dev/null\n{options}\n")
        (self.hop,) = route_to(Login("box", "box"), str(config))
        self.ask = ask
        self.keys = RunKeys(frozenset(new_keys))

    def is_offered(self, key):
        HostKeyPolicy(self.hop, self.ask, self.keys, "box").missing_host_key(None, "box", key)

    def refusal_of(self, key):
        with pytest.raises(Untrusted) as refusal:
            self.is_offered(key)
        return str(refusal.value.problem)


@pytest.mark.parametrize("strict", ["ask", "yes"])
def test_an_unknown_key_is_refused_when_nobody_can_be_asked(tmp_path, strict):
    run = Run(tmp_path, "# mine", f"StrictHostKeyChecking {strict}")
    refusal = run.refusal_of(KEY)
    assert "is not known" in refusal and KEY.fingerprint in refusal
    assert run.known_hosts.read_text() == "# mine"


@pytest.mark.parametrize("options", ["StrictHostKeyChecking yes", "BatchMode yes"])
def test_the_config_can_forbid_asking(tmp_path, options):
    assert "is not known" in Run(tmp_path, "", options, ask=lambda question: True).refusal_of(KEY)


def test_a_key_that_the_user_declines_is_asked_about_once_and_not_saved(tmp_path):
    questions = []

    def decline(question):
        questions.append(question)
        return False

    run = Run(tmp_path, ask=decline)
    run.refusal_of(KEY)
    run.refusal_of(KEY)
    assert len(questions) == 1 and KEY.fingerprint in questions[0]
    assert run.known_hosts.read_text() == ""


def test_a_key_that_the_user_accepts_is_saved_on_a_line_of_its_own(tmp_path):
    run = Run(tmp_path, "# mine", ask=lambda question: True)
    run.is_offered(KEY)
    assert run.known_hosts.read_text() == "# mine\n" + line("box", KEY)


@pytest.mark.parametrize(
    ("known_hosts", "message"),
    [
        (line("box", OTHER_KEY), "has changed"),
        (line("box", KEY) + line("@revoked *", KEY), "is revoked"),
    ],
    ids=["changed", "revoked"],
)
def test_a_changed_or_revoked_key_is_refused_however_lax_the_config(tmp_path, known_hosts, message):
    run = Run(tmp_path, known_hosts, "StrictHostKeyChecking no")
    assert message in run.refusal_of(KEY)
    assert run.known_hosts.read_text() == known_hosts


def test_a_changed_key_is_shown_beside_the_known_one(tmp_path):
    refusal = Run(tmp_path, line("box", OTHER_KEY)).refusal_of(KEY)
    assert KEY.fingerprint in refusal and OTHER_KEY.fingerprint in refusal
    assert "--new-host-key box" in refusal


def test_a_new_host_key_replaces_only_that_hosts_entry(tmp_path):
    revocation = line("@revoked box", OTHER_KEY)
    run = Run(tmp_path, line("box,neighbour", OTHER_KEY) + revocation, new_keys=["box"])
    run.is_offered(KEY)
    assert run.known_hosts.read_text() == line("neighbour", OTHER_KEY) + revocation + line("box", KEY)
    (note,) = run.keys.replacement_notes["box"]
    assert KEY.fingerprint in note and OTHER_KEY.fingerprint in note


def test_a_key_is_replaced_only_at_the_first_login_of_a_run(tmp_path):
    run = Run(tmp_path, line("box", KEY), new_keys=["box"])
    run.is_offered(KEY)
    assert "has changed" in run.refusal_of(OTHER_KEY)
