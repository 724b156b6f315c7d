"""The arguments of the `reboot` task."""

from provision.engine import reboot
from tests.simulated.host import Output


def test_it_waits_before_and_after_and_tries_the_test_until_that_succeeds(lab, monkeypatch):
    events = []
    statuses = [1, 0]

    def shell(command):
        if command.argv[-1] != "mountpoint /data":
            return None
        events.append(("test", lab.box.boots))
        return Output(status=statuses.pop(0))

    lab.box.programs["sh"] = shell
    monkeypatch.setattr(reboot.time, "sleep", lambda seconds: seconds > 10 and events.append((seconds, lab.box.boots)))
    lab.role([{"reboot": {"pre_reboot_delay": 20, "post_reboot_delay": 30, "test_command": "mountpoint /data"}}])
    lab.apply("--yes")
    assert events == [(20, 1), (30, 2), ("test", 2), ("test", 2)]
