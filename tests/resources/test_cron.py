"""The `cron` task on an account's crontab. tests/unit/test_edits_like_ansible.py has the edits themselves."""

import pytest

from tests.simulated.host import Output

SPOOL = "/var/spool/cron/crontabs"


@pytest.fixture
def crontab(lab):
    def run(command):
        user = command.argv[2] if "-u" in command.argv else command.account
        if user not in lab.box.accounts:
            return Output(stderr=f"crontab: user `{user}' unknown\n", status=1)
        if command.argv[-1] == "-":
            return lab.box.write(f"{SPOOL}/{user}", command.stdin, 0o600)
        if not lab.box.has(f"{SPOOL}/{user}"):
            return Output(stderr=f"no crontab for {user}\n", status=1)
        return lab.box.read(f"{SPOOL}/{user}")

    lab.box.programs["crontab"] = run


def test_jobs_are_planned_one_on_another_and_rolled_back(lab, crontab, snapshot):
    lab.box.write(f"{SPOOL}/ann", "@daily private\n", 0o600)
    lab.role(
        [
            {"cron": {"user": "ann", "name": "A", "job": "1", "env": True}},
            {"cron": {"user": "ann", "name": "B", "job": "2", "env": True, "insertafter": "A"}},
            {"cron": {"name": "tidy", "job": "tidy /tmp", "hour": 3}},
        ]
    )
    assert lab.plan("-v") == snapshot
    lab.converge()
    assert lab.box.read(f"{SPOOL}/ann") == 'A="1"\nB="2"\n@daily private\n'
    lab.run("rollback", "--yes")
    assert lab.box.read(f"{SPOOL}/ann") == "@daily private\n"
    assert not lab.box.has(f"{SPOOL}/root")


def test_a_crontab_that_cannot_be_read_is_not_taken_for_empty(lab, crontab):
    lab.role([{"cron": {"user": "nobody-here", "name": "a", "job": "b"}}])
    assert "cannot read nobody-here's crontab" in lab.error()


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ({"job": "b"}, 1, "install the package cron"),
        ({}, 2, "needs `job`"),
        ({"job": "one\ntwo"}, 2, "must be one line"),
        ({"job": "b", "cron_file": "own"}, 2, "needs `user`"),
        ({"job": "b", "cron_file": "/etc/crontab", "user": "root"}, 2, "belongs to the system"),
        ({"job": "b", "special_time": "daily", "hour": 1}, 2, "does not go with"),
    ],
)
def test_errors(lab, arguments, status, words):
    lab.role([{"cron": {"name": "a", **arguments}}])
    assert words in lab.error(expect=status)
