"""The order in which a fleet is changed."""

import random

from provision.engine.rollout import Candidate, Outcome, Rollout

GOOD = Outcome(was_disturbed=True, is_proven=True)


def roll_out(hosts, serial=None, out_of_service=(), **outcomes):
    batches = []

    def change(names):
        batches.append("".join(names))
        return {name: outcomes.get(name, GOOD) for name in names}

    return batches, Rollout(serial, out_of_service).run(hosts, change)


def fleet(**kinds):
    return [Candidate(name, kind, goes_out_of_service=kind is not None) for name, kind in kinds.items()]


def test_one_host_of_each_kind_goes_first_with_those_that_nothing_disturbs():
    assert roll_out(fleet(a=1, b=1, c=2, d=2, e=None, f=None)) == (["acef", "bd"], {})


def test_a_failure_there_stops_every_other_disruptive_plan():
    batches, skipped = roll_out(fleet(a=1, b=1, c=2, d=2), a=Outcome(has_failed=True))
    assert batches == ["ac"] and skipped == {"b": "a failed", "d": "a failed"}


def test_a_host_that_held_its_changes_back_proves_nothing():
    assert roll_out(fleet(a=1, b=1, c=1, d=1), a=Outcome())[0] == ["a", "b", "cd"]


def test_a_first_host_that_was_changed_and_has_not_verified_stops_its_kind():
    batches, skipped = roll_out(fleet(a=1, b=1, c=2, d=2), a=Outcome(was_disturbed=True))
    assert batches == ["ac", "d"] and list(skipped) == ["b"]


def test_a_host_that_is_out_of_service_goes_first():
    assert roll_out(fleet(a=1, b=1), serial=1, out_of_service=["b"]) == (["b", "a"], {})


def test_serial_is_never_exceeded_and_every_host_is_changed_or_explained():
    chance = random.Random(1)
    for _ in range(500):
        serial = chance.randint(1, 3)
        hosts = fleet(**{f"h{number}": chance.choice([None, 1, 2]) for number in range(chance.randint(1, 12))})
        leaves = {host.name for host in hosts if host.goes_out_of_service}
        out, changed = set(chance.sample(sorted(leaves), min(len(leaves), chance.randint(0, serial)))), []

        def change(names, serial=serial, leaves=leaves, out=out, changed=changed):
            out.update(leaves.intersection(names))
            assert len(out) <= serial and len(names) <= serial
            changed.extend(names)
            out.difference_update(name for name in names if chance.random() < 0.7)
            return {name: Outcome(False, True, True, is_out_of_service=name in out) for name in names}

        skipped = Rollout(serial, sorted(out)).run(hosts, change)
        assert sorted([*changed, *skipped]) == sorted(host.name for host in hosts)
        assert all("out of service" in reason for reason in skipped.values())
