"""Playbooks on several hosts: the order of plays, `serial`, `run_once`, `delegate_to` and `hostvars`."""

import time

import pytest

from provision.engine.rollout import Candidate, Outcome, Rollout
from tests.simulated.host import Output

NODES = ["n1", "n2", "n3", "n4"]


@pytest.fixture
def events(lab):
    """Start `box` and four nodes. `note WORD` adds the host and the word to the list that is returned."""
    noted = []

    def note(host):
        def run(command):
            time.sleep(0.03 if host.name in ("box", "n1") else 0)  # these would be overtaken
            noted.append(f"{host.name} {command.argv[1]}")
            return Output(f"{command.argv[1]} of {host.name}", status=int(host.has("/etc/broken")))

        return run

    for host in (lab.box, *map(lab.add_host, NODES)):
        host.programs["note"] = note(host)
    groups = {"head": {"hosts": {"box": None}}, "nodes": {"hosts": dict.fromkeys(NODES)}}
    lab.write("inventory.yaml", {"all": {"children": groups}})
    return noted


def plays(lab, *plays):
    lab.write("site.yml", [{"become": True, **play} for play in plays])


def note(word, **keywords):
    return {"command": f"note {word}", **keywords}


def words(events):
    return [event.split()[1] for event in events]


def statuses(result):
    return {name: host["status"] for name, host in result.json["hosts"].items()}


@pytest.mark.parametrize("forks", ["1", "2", "20"])
def test_a_play_begins_when_the_one_before_has_ended_everywhere(lab, events, forks):
    plays(
        lab, *({"hosts": hosts, "tasks": [note(word)]} for hosts, word in [("nodes", "a"), ("head", "b"), ("all", "c")])
    )
    lab.site("apply", "--forks", forks)
    assert words(events) == list("aaaabccccc")


def test_a_later_play_uses_what_another_host_has_registered(lab, events):
    join = {"copy": {"dest": "/etc/token", "content": "{{ hostvars[groups.head[0]].token.stdout }}"}}
    plays(lab, {"hosts": "head", "tasks": [note("token", register="token")]}, {"hosts": "nodes", "tasks": [join]})
    [change] = lab.site("plan").host("n2")["changes"]
    assert change["depends_on"] == "the result of `command`"
    lab.site("apply", "--forks", "2")
    assert lab.hosts["n4"].read("/etc/token") == "token of box"


def test_what_a_converged_host_has_set_is_there_for_the_others(lab, events):
    join = {
        "copy": {"dest": "/etc/port", "content": "{{ hostvars.box.port }} {{ item.stdout }}"},
        "loop": "{{ [own] }}",
    }
    plays(
        lab,
        {"hosts": "head", "tasks": [{"set_fact": {"port": 6817}}]},
        {"hosts": "nodes", "tasks": [note("own", register="own"), join]},
    )
    lab.site("apply")
    assert lab.hosts["n2"].read("/etc/port") == "6817 own of n2"


def test_no_later_play_runs_when_all_the_hosts_of_one_have_failed(lab, events):
    plays(lab, {"hosts": "head", "tasks": [note("a")]}, {"hosts": "nodes", "tasks": [note("b")]})
    lab.box.write("/etc/broken", "")
    result = lab.site("apply", expect=1)
    assert events == ["box a"] and "box did not finish play 1" in result.host("n1")["pending"][0]

    lab.box.is_reachable = False
    assert statuses(lab.site("apply", expect=None))["n1"] == "pending"
    assert events == ["box a"]


def test_serial_takes_a_batch_through_its_handlers_before_the_next(lab, events):
    handlers = [{"name": "restart", **note("b")}]
    plays(lab, {"hosts": "nodes", "serial": [1, "50%"], "tasks": [note("a", notify="restart")], "handlers": handlers})
    lab.site("apply")
    assert events[:2] == ["n1 a", "n1 b"] and events[-2:] == ["n4 a", "n4 b"]


@pytest.mark.parametrize(
    ("keywords", "finished"),
    [
        ({}, ["n1", "n3", "n4"]),
        ({"serial": 1}, ["n1"]),
        ({"serial": 2}, ["n1", "n3", "n4"]),
        ({"serial": 2, "max_fail_percentage": 49}, []),
        ({"max_fail_percentage": 25}, ["n1", "n3", "n4"]),
        ({"any_errors_fatal": True}, []),
    ],
)
def test_a_failure_stops_the_hosts_that_it_would_in_ansible(lab, events, keywords, finished):
    plays(lab, {"hosts": "nodes", "tasks": [note("a"), note("b")], **keywords})
    lab.hosts["n2"].write("/etc/broken", "")
    lab.site("apply", "--forks", "2", expect=1)
    assert sorted(event.split()[0] for event in events if event.endswith("b")) == finished


def test_run_once_is_planned_on_one_host_and_its_result_reaches_all(lab, events):
    tasks = [note("a"), note("once", run_once=True, register="once"), {"command": "note {{ once.stdout.split()[-1] }}"}]
    plays(lab, {"hosts": "nodes", "tasks": tasks})
    plan = lab.site("plan")
    assert [name for name in NODES if "run note once" in plan.summaries(name)] == ["n1"]
    lab.site("apply", "--forks", "1")
    assert words(events) == [*"aaaa", "once", "n1", "n1", "n1", "n1"]


def test_run_once_works_among_an_inventorys_roles_too(lab, events):
    lab.variables()
    lab.role([note("once", run_once=True), note("a")])
    lab.apply("--forks", "2")
    assert words(events) == ["once", *"aaaaa"]


def test_run_once_runs_once_where_a_result_decides_which_hosts_reach_it(lab, events):
    lab.write("once.yml", [note("once", run_once=True)])
    include = {"include_tasks": "once.yml", "when": "inventory_hostname == 'n4' or 'n2' in asked.stdout"}
    plays(lab, {"hosts": "nodes", "tasks": [note("a", register="asked"), include]})
    lab.site("apply", "--forks", "2")
    assert words(events).count("once") == 1


def test_run_once_in_a_role_whose_name_is_a_template(lab, events):
    lab.variables(which="inner")
    lab.role([{"include_role": {"name": "{{ which }}"}}])
    lab.role([note("once", run_once=True, delegate_to="n4")], name="inner")
    lab.apply("--forks", "1")
    assert events == ["n4 once"]


@pytest.mark.parametrize("is_rescued", [False, True])
def test_the_next_host_takes_over_a_run_once_task_when_the_first_fails_before_it(lab, events, is_rescued):
    block = {"block": [note("a"), note("once", run_once=True)], "rescue": [{"command": "true"}] if is_rescued else []}
    plays(lab, {"hosts": "nodes", "tasks": [block]})
    lab.hosts["n1"].write("/etc/broken", "")
    lab.site("apply", expect=0 if is_rescued else 1)
    assert events[4:] == ["n2 once"]


def test_a_host_that_is_down_is_none_of_the_plays_hosts(lab, events):
    plays(lab, {"hosts": "nodes", "tasks": [note("first", when="inventory_hostname == ansible_play_hosts[0]")]})
    lab.hosts["n1"].is_reachable = False
    lab.site("apply", expect=4)
    assert events == ["n2 first"]


@pytest.mark.parametrize(("keywords", "first"), [({}, "box server"), ({"strategy": "free"}, "n2 client")])
def test_no_host_starts_a_task_before_all_have_ended_the_one_before(lab, events, keywords, first):
    tasks = [note("server", when="'head' in group_names"), note("client", when="'nodes' in group_names")]
    plays(lab, {"hosts": "box,n2", "tasks": tasks, **keywords})
    lab.box.programs["note"] = lambda command: time.sleep(0.5) or events.append("box server")
    lab.site("apply")
    assert events[0] == first


@pytest.mark.parametrize("hosts", ["nodes", "all"])
def test_a_delegated_task_changes_the_other_host_one_at_a_time(lab, events, hosts):
    line = {"path": "/etc/nodes", "line": "{{ inventory_hostname }}", "create": True}
    tasks = [{"lineinfile": line, "delegate_to": "box", "when": "'nodes' in group_names", "notify": "tell"}]
    plays(lab, {"hosts": hosts, "tasks": tasks, "handlers": [{"name": "tell", **note("told")}]})
    change = lab.site("plan").host("n2")["changes"][0]
    assert (change["summary"], change["reversible"]) == ("on box: /etc/nodes", False)
    assert not lab.box.has("/etc/nodes")

    lab.site("apply", "--forks", "2")
    assert sorted(lab.box.read("/etc/nodes").split()) == NODES
    assert sorted(events) == [f"{name} told" for name in NODES]
    assert not any(lab.hosts[name].has("/etc/nodes") for name in NODES)
    assert set(statuses(lab.site("apply")).values()) == {"ok"}


def test_a_delegated_setup_brings_the_facts_of_a_host_outside_the_run(lab, events):
    both = {"copy": {"dest": "/etc/names", "content": "{{ ansible_hostname }} {{ hostvars.box.ansible_hostname }}"}}
    plays(lab, {"hosts": "n1", "tasks": [{"setup": None, "delegate_to": "box", "delegate_facts": True}, both]})
    lab.site("apply")
    assert lab.hosts["n1"].read("/etc/names") == "n1 box"


@pytest.mark.parametrize("source", [{"src": "keys/key"}, {"content": "{{ lookup('file', 'keys/key') }}"}], ids=str)
def test_a_file_that_one_play_fetches_reaches_the_next_in_the_same_run(lab, events, source):
    fetch = {"fetch": {"src": "/etc/key", "dest": "keys/key", "flat": True}}
    plays(
        lab,
        {"hosts": "head", "tasks": [fetch]},
        {"hosts": "nodes", "tasks": [{"copy": {"dest": "/etc/key", **source}}]},
    )
    for key in ("first", "second"):
        lab.box.write("/etc/key", key)
        lab.site("apply")
        assert lab.hosts["n3"].read("/etc/key") == key
    assert set(statuses(lab.site("plan", "--exit-code")).values()) == {"ok"}


def test_a_missing_file_that_no_task_will_fetch_is_an_error_in_the_plan(lab, events):
    fetch = {"fetch": {"src": "/etc/key", "dest": "key", "flat": True}, "when": False}
    plays(lab, {"hosts": "head", "tasks": [fetch, {"copy": {"src": "key", "dest": "/etc/copy"}}]})
    assert "`key` does not exist" in lab.site("validate").json["warnings"][0]["message"]
    assert "`key` does not exist" in lab.site("plan", expect=2).out


def test_a_hosts_plan_takes_account_of_what_others_delegate_to_it(lab, events):
    line = {
        "lineinfile": {"path": "/etc/nodes", "line": "{{ inventory_hostname }}", "create": True},
        "delegate_to": "box",
    }
    count = {"copy": {"dest": "/etc/count", "content": "{{ (found.content | b64decode).split() | length }}"}}
    read = {"slurp": {"src": "/etc/nodes"}, "register": "found"}
    plays(lab, {"hosts": "nodes", "tasks": [line]}, {"hosts": "head", "tasks": [read, count]})
    lab.site("apply")
    assert lab.box.read("/etc/count") == "4"
    assert set(statuses(lab.site("plan", "--exit-code")).values()) == {"ok"}


def test_an_error_names_the_host_whose_facts_are_missing(lab, events):
    plays(lab, {"hosts": "nodes", "tasks": [note("{{ hostvars.n1.ansible_hostname }}")]})
    lab.hosts["n1"].is_reachable = False
    assert "the facts of n1, which could not be reached" in lab.site("plan", expect=2).out


def test_a_task_for_the_controller_runs_there_as_the_user(lab, events):
    here = lab.add_host("localhost")
    plays(lab, {"hosts": "n1", "tasks": [{"local_action": "command echo {{ inventory_hostname }}", "become": False}]})
    lab.site("apply")
    assert [(str(command), command.account) for command in here.commands if command.is_job] == [("echo n1", "lab")]
    assert lab.hosts["n1"].jobs == []


def test_a_delegate_that_cannot_be_reached_or_would_be_rebooted_fails_the_plan(lab, events):
    plays(lab, {"hosts": "n1", "tasks": [{"reboot": None, "delegate_to": "box"}]})
    assert "may not reboot box" in lab.site("apply", "--yes", expect=1).host()["error"]
    lab.box.is_reachable = False
    assert "box, to which the task is delegated, cannot" in lab.site("apply", expect=1).host()["error"]


def test_a_drain_role_delegates_to_the_scheduler(lab, events):
    lab.inventory("box", "n1", roles=["mine"], drain_roles=["drain"], ansible_become=True)
    lab.role([{"reboot": None}])
    lab.role([note("drain-{{inventory_hostname}}", delegate_to="box")], name="drain")
    lab.apply("--yes", "--limit", "n1")
    assert events == ["box drain-n1"] and lab.hosts["n1"].boots == 2


def test_a_rollout_starts_no_host_before_those_whose_play_comes_first():
    nodes = [Candidate(name, kind="gpu") for name in NODES]
    head = Candidate("head", follows=frozenset(NODES))
    batches = []

    def change(batch):
        batches.append(batch)
        return dict.fromkeys(batch, Outcome(was_disturbed=True, is_proven=True))

    assert Rollout(None, []).run([head, *nodes], change) == {}
    assert batches == [["n1"], ["n2", "n3", "n4", "head"]]

    left = Rollout(None, []).run([head, *nodes], lambda batch: dict.fromkeys(batch, Outcome(has_failed=True)))
    assert left["head"] == "the playbook has n2, n3, n4 go first"
