"""The pure parts of `doctor`: the search for a culprit, the origin of a variable, and the list of remedies."""

import random
import struct

import pytest

from provision.doctor.judging import advice
from provision.doctor.reading.compare import Comparison, at_fault
from provision.doctor.reading.shell import Trace
from provision.doctor.reading.trials import Surroundings
from provision.doctor.readings import BY_TERMINAL
from provision.remote import gpu_devices
from tests.e2e import test_doctor_cards, test_doctor_envs, test_doctor_hosts, test_doctor_shell, test_doctor_zsh


def test_every_remedy_has_a_case_that_follows_it():
    modules = (test_doctor_cards, test_doctor_envs, test_doctor_hosts, test_doctor_shell, test_doctor_zsh)
    followed = {case.advice for module in modules for case in module.CASES} | test_doctor_shell.FOLLOWED_IN_A_TERMINAL
    assert [name for name, text in vars(advice).items() if name.isupper() and text not in followed] == []


@pytest.mark.parametrize("seed", range(100))
def test_halving_finds_just_the_parts_at_fault_in_few_tries(seed):
    generator = random.Random(seed)
    parts = list(range(generator.randint(1, 64)))
    faulty = set(generator.sample(parts, min(generator.randint(1, 3), len(parts))))
    tries = []

    def passes_with(chosen):
        tries.append(chosen)
        return faulty.isdisjoint(chosen)

    assert set(at_fault(parts, passes_with)) == faulty
    assert len(tries) <= 7 * len(faulty)


def test_of_two_parts_that_fail_only_together_one_is_blamed():
    assert at_fault("abcdef", lambda chosen: not {"b", "e"} <= set(chosen)) == ["e"]


def test_a_variable_that_is_needed_does_not_hide_the_one_at_fault():
    def passes(surroundings):
        return "LD_LIBRARY_PATH" in surroundings.variables and "/bad" not in surroundings.variables.get(
            "PYTHONPATH", ""
        )

    users = Surroundings("python", {"LD_LIBRARY_PATH": "/needed", "PYTHONPATH": "/good:/bad:/fine"})
    [culprit] = Comparison(users, passes, lambda folder: []).among_suspects()
    assert (culprit.name, culprit.value, culprit.is_one_entry) == ("PYTHONPATH", "/bad", True)


@pytest.mark.parametrize(
    ("commands", "inherited", "origins"),
    [
        (["export P=/a", "export P=/x:/a", "export P=/b:/x:/a"], {}, ("f:2",)),
        (["P=/x", "export P=/x:/x"], {}, ("f:1", "f:2")),
        (["export 'P=/with space:/x'"], {}, ("f:1",)),
        (['P="/x"'], {}, ("f:1",)),
        (["export P=/xy", "export PP=/x", "echo P=/x"], {}, ()),
        (["export P=/a:/x"], {"P": "/x"}, (BY_TERMINAL,)),
    ],
)
def test_the_lines_that_have_added_an_entry(commands, inherited, origins):
    trace = Trace([(f"f:{number}", command) for number, command in enumerate(commands, 1)], inherited)
    assert trace.origins_of("P", "/x") == origins


@pytest.mark.parametrize(("control", "redirects"), [(0x001D, True), (0x0011, False), (None, False)])
def test_acs_is_read_from_a_bridges_configuration(tmp_path, control, redirects):
    configuration = bytearray(4096)
    struct.pack_into("<I", configuration, 0x100, (0x148 if control else 0) << 20 | 0x10001)  # error reporting is first
    struct.pack_into("<IHH", configuration, 0x148, 0x1000D, 0x001F, control or 0x001D)
    (tmp_path / "config").write_bytes(configuration)
    assert gpu_devices._redirects_peers(str(tmp_path)) == redirects
