"""`register`, `changed_when`, `failed_when` and `set_fact`."""

import pytest

from tests.simulated.host import Output

PROBE = {"changed_when": False, "check_mode": False}
RELOAD = [{"name": "reload", "command": "echo reloaded"}]


def write(content, dest="/etc/conf", **keywords):
    return {"copy": {"dest": dest, "content": content}, **keywords}


@pytest.fixture(autouse=True)
def programs(lab):
    lab.box.programs["nproc"] = lambda command: "8\n"
    lab.box.programs["grumble"] = lambda command: Output("out 1\nout 2\n", "err\n", status=3)


def test_a_task_uses_a_commands_status_and_both_of_its_streams(lab):
    content = "{{ r.rc }}|{{ r.stdout_lines | join(',') }}|{{ r.stderr }}|{{ r.changed }}|{{ r is failed }}"
    lab.role([{"command": "grumble", "register": "r", "failed_when": False}, write(content)])
    lab.apply()
    assert lab.box.read("/etc/conf") == "3|out 1,out 2|err|True|False"


def test_a_plan_runs_no_ordinary_command_and_says_what_may_run(lab, snapshot):
    lab.box.write("/etc/motd", "old\n")
    lab.role(
        [
            {"name": "Count the CPUs", "command": "nproc", "register": "cpus", "changed_when": False},
            write("threads={{ cpus.stdout }}", name="Configure"),
            write("new\n", "/etc/motd", when="cpus.stdout | int > 4"),
            {"command": "echo small", "when": "cpus.stdout | int <= 4"},
        ]
    )
    assert lab.plan() == snapshot
    assert "nproc" not in map(str, lab.box.commands)
    lab.apply()
    assert (lab.box.read("/etc/conf"), lab.box.read("/etc/motd"), lab.box.jobs) == ("threads=8", "new\n", ["nproc"])
    again = lab.apply().host()
    assert (again["status"], again["changes"]) == ("ok", [])


def test_a_probe_is_run_to_plan_so_that_the_plan_is_exact(lab):
    lab.role([{"command": "nproc", "register": "cpus", **PROBE}, write("threads={{ cpus.stdout }}\n")])
    [change] = lab.run("plan", "--json").host()["changes"]
    assert change["diff"].endswith("+threads=8\n") and not change["may_run"] and not change["provisional"]
    lab.converge()
    assert lab.box.jobs == []


def test_nothing_runs_on_a_probes_new_answer_that_the_plan_did_not_show(lab):
    answers = iter(["/tmp/build", "/home"])
    lab.box.programs["where"] = lambda command: next(answers)
    lab.role([{"command": "where", "register": "r", **PROBE}, {"command": "echo remove {{ r.stdout }}"}])
    [reason] = lab.run("apply", "--json", expect=None).host()["pending"]
    assert "uses a result that has changed since the plan" in reason and lab.box.jobs == []


def test_a_converged_host_takes_three_round_trips(lab):
    tasks = []
    for number in range(5):
        tasks += [
            {"command": f"echo {number}", "register": "said", **PROBE},
            {"set_fact": {"text": "it said {{ said.stdout }}"}},
            write("{{ text }}", f"/etc/conf{number}", register="conf", notify="reload"),
            {"command": "echo rebuilt", "when": "conf is changed"},
        ]
    lab.role([*tasks, {"check": {"argv": "echo {{ said.stdout }}", "expect": "4"}}], handlers=RELOAD)
    lab.apply()
    assert lab.box.jobs == ["echo rebuilt"] * 5 + ["echo reloaded"]
    assert lab.apply().host()["status"] == "ok"
    assert len(lab.box.round_trips) == 3


def test_a_probe_that_follows_a_change_is_not_believed_until_the_change_is_made(lab):
    lab.box.write("/etc/version", "1")
    probe = {"command": "cat /etc/version", "register": "version", **PROBE}
    lab.role([write("2", "/etc/version"), probe, write("{{ version.stdout }}")])
    assert [change["may_run"] for change in lab.run("plan", "--json").host()["changes"]] == [False, True]
    lab.converge()
    assert lab.box.read("/etc/conf") == "2"


@pytest.mark.parametrize("guard", [{"when": "first.rc == 0"}, {"args": {"creates": "/etc/os-release"}}])
def test_a_probe_is_not_run_ahead_of_what_guards_it(lab, guard):
    first = {"command": "false", "register": "first", "failed_when": False, **PROBE}
    lab.role([first, {"command": "nproc", **PROBE, **guard}])
    lab.apply()
    assert "nproc" not in map(str, lab.box.commands)


def test_a_probe_that_fails_stops_the_plan(lab, snapshot):
    lab.role([{"name": "Look", "command": "grumble", **PROBE}, write("x")])
    assert lab.error("apply") == snapshot
    assert not lab.box.has("/etc/conf")


def test_changed_comes_from_the_plan(lab):
    lab.role([write("x", register="conf"), {"command": "echo rebuilt", "when": "conf.changed"}])
    assert lab.run("plan", "--json").summaries()[1:] == ["run echo rebuilt"]
    lab.converge()


@pytest.mark.parametrize("condition", ["r.stdout is defined", "r.rc | default(1) == 0", "fact is defined"])
def test_what_is_not_known_yet_is_not_taken_for_undefined(lab, condition):
    tasks = [{"command": "nproc", "register": "r"}, {"set_fact": {"fact": 1}, "when": "r.rc == 0"}]
    lab.role([*tasks, write("x", when=condition)])
    assert lab.run("plan", "--json").host()["changes"][1]["depends_on"] == "the result of `command`"
    lab.apply()
    assert lab.box.has("/etc/conf")


@pytest.mark.parametrize(("condition", "is_changed"), [("'8' in r.stdout", True), ("'9' in r.stdout", False)])
def test_changed_when_decides_the_report_and_the_handlers(lab, condition, is_changed):
    lab.role([{"command": "nproc", "register": "r", "changed_when": condition, "notify": "reload"}], handlers=RELOAD)
    assert [entry["task"] for entry in lab.run("plan", "--json").host()["may_run"]] == ["reload"]
    assert lab.apply().host()["status"] == ("changed" if is_changed else "ok")
    assert ("echo reloaded" in lab.box.jobs) == is_changed
    lab.role([], handlers=RELOAD)
    lab.assert_converged()  # no handler is still owed


def test_changed_when_does_not_forget_a_handler_that_another_task_has_notified(lab):
    quiet = {"command": "nproc", "changed_when": False, "notify": "reload"}
    lab.role([write("x", notify="reload"), quiet], handlers=RELOAD)
    lab.apply()
    assert lab.box.jobs == ["nproc", "echo reloaded"]


def test_changed_when_does_not_hide_a_file_that_was_written(lab):
    lab.role([write("x", changed_when=False, notify="reload")], handlers=RELOAD)
    assert len(lab.apply().summaries()) == 1 and lab.box.jobs == []


def test_a_command_that_reports_no_change_is_no_drift(lab):
    lab.role([{"command": "nproc", "changed_when": False}])
    lab.run("plan", "--exit-code")
    assert lab.run("status", "--json").host()["drift"] == 0


def test_failed_when_fails_a_command_that_succeeded(lab, snapshot):
    lab.role([{"command": "nproc", "register": "r", "failed_when": "r.stdout | int < 16"}, write("x")])
    assert lab.error("apply") == snapshot
    assert not lab.box.has("/etc/conf")


def test_a_registered_command_still_fails_by_its_status(lab):
    lab.role([{"command": "grumble", "register": "r"}, write("x")])
    assert "grumble exited with status 3" in lab.error("apply") and not lab.box.has("/etc/conf")


def test_a_loop_registers_each_items_result(lab):
    said = {"command": "echo {{ item }}", "loop": ["a", "b", "c"], "when": "item != 'b'", "register": "said"}
    keywords = {"loop": "{{ said.results }}", "when": "item is not skipped"}
    lab.role([said, write("{{ item.stdout }}", "/etc/{{ item.item }}", **keywords)])
    lab.apply()
    assert (lab.box.read("/etc/a"), lab.box.has("/etc/b"), lab.box.read("/etc/c")) == ("a", False, "c")


def test_set_fact_builds_on_itself_and_reaches_later_roles(lab):
    lab.variables(roles=["mine", "later"], names=["inventory"])
    lab.role([{"set_fact": {"names": "{{ names + [item] }}"}, "loop": ["a", "b"]}])
    lab.role([write("{{ names | join(' ') }}")], name="later", vars={"names": ["role"]})
    lab.converge()
    assert lab.box.read("/etc/conf") == "role a b"
    lab.apply("-e", '{"names": ["given"]}')
    assert lab.box.read("/etc/conf") == "given"


def test_a_commands_output_is_never_a_template(lab):
    lab.box.programs["nproc"] = lambda command: "{{ 6 * 7 }}"
    lab.role([{"command": "nproc", "register": "r"}, {"set_fact": {"kept": "{{ r.stdout }}"}}, write("{{ kept }}")])
    lab.apply()
    assert lab.box.read("/etc/conf") == "{{ 6 * 7 }}"


@pytest.mark.parametrize("keywords", [PROBE, {}])
def test_the_output_of_a_no_log_command_stays_hidden_where_it_is_used(lab, keywords):
    lab.box.programs["fetch"] = lambda command: "tr0ub4dor-3\n"
    lab.role([{"command": "fetch", "register": "r", "no_log": True, **keywords}, write("key={{ r.stdout }}\n")])
    shown = lab.plan("-v") + lab.run("apply", "-v", "--diff").out + lab.logs()
    assert "tr0ub4dor" in lab.box.read("/etc/conf") and "tr0ub4dor" not in shown


def test_an_error_in_a_late_template_names_its_place_and_the_way_back(lab, snapshot):
    lab.role([write("x"), {"command": "nproc", "register": "r"}, write("{{ r.stdot }}", "/etc/other")])
    assert lab.error("apply") == snapshot


def test_a_reboot_that_may_run_happens_only_if_its_condition_holds(lab):
    for wanted, boots in (("4", 1), ("8", 2)):
        lab.role([{"command": "nproc", "register": "r"}, {"reboot": None, "when": f"r.stdout == '{wanted}'"}])
        assert lab.run("plan", "--json").host()["reboot"]
        lab.apply("--yes")
        assert lab.box.boots == boots


def test_verify_does_not_count_a_check_that_needs_a_result(lab):
    lab.role([{"command": "nproc", "register": "r"}, {"check": {"argv": "echo {{ r.stdout }}", "expect": "8"}}])
    assert lab.apply().checks("ok") == ["check"]
    lab.role([], name="verify")
    host = lab.run("verify", "--json", expect=None).host()
    assert host["status"] == "pending" and "the result of `command`" in host["pending"][0]


def test_a_handler_that_uses_a_result_does_not_spoil_a_run_of_other_tags(lab):
    tasks = [{"command": "nproc", "register": "r", "notify": "tell"}, write("x", tags=["conf"])]
    lab.role(tasks, handlers=[{"name": "tell", "command": "echo {{ r.stdout }}"}])
    lab.apply("--tags", "conf")
    lab.apply()
    assert lab.box.jobs == ["nproc", "echo 8"]


def test_a_handler_that_needs_a_result_waits_out_a_rollback(lab):
    tasks = [{"command": "nproc", "register": "r"}, write("x", notify="tell")]
    lab.role(tasks, handlers=[{"name": "tell", "command": "echo {{ r.stdout }}"}])
    lab.apply()
    assert "`tell` has not run, since it depends on the result" in lab.run("rollback", "--yes").out
    assert not lab.box.has("/etc/conf") and lab.box.jobs == ["nproc", "echo 8"]
    lab.role(tasks[:1], handlers=[{"name": "tell", "command": "echo {{ r.stdout }}"}])
    lab.apply()
    assert lab.box.jobs[2:] == ["nproc", "echo 8"]


def test_in_a_rollback_a_handler_uses_the_result_of_the_one_that_notifies_it(lab):
    first = {"name": "first", "command": "nproc", "register": "r", "notify": "second"}
    lab.role([write("x", notify="first")], handlers=[first, {"name": "second", "command": "echo {{ r.stdout }}"}])
    lab.apply()
    assert lab.run("rollback", "--yes", "--json").host()["warnings"] == []
    assert lab.box.jobs == ["nproc", "echo 8"] * 2


@pytest.mark.parametrize("is_changed", [True, False])
def test_a_rollback_runs_only_the_handlers_that_the_apply_notified(lab, is_changed):
    lab.role([{"command": "nproc", "changed_when": is_changed, "notify": "reload"}, write("x")], handlers=RELOAD)
    lab.apply()
    lab.run("rollback", "--yes")
    assert lab.box.jobs.count("echo reloaded") == (2 if is_changed else 0)


def test_drift_is_unknown_where_only_a_command_could_tell(lab):
    lab.role([{"command": "nproc", "register": "r", "changed_when": False}, write("{{ r.stdout }}")])
    lab.apply()
    lab.box.write("/etc/conf", "edited")
    status = lab.run("status", "--json").host()
    assert status["drift"] is None and status["drift_unknown"] and " ? " in lab.run("status").out


FETCH = {"command": "fetch", "register": "r", "no_log": True}
PASSWORD = "r.stdout_lines[1].split('=')[1]"


@pytest.mark.parametrize(
    "tasks",
    [
        [FETCH, {"command": f"echo {{{{ {PASSWORD} }}}}"}],
        [{**FETCH, **PROBE}, {"name": f"Use {{{{ {PASSWORD} | upper }}}}", "command": "grumble"}],
        [FETCH, {"set_fact": {"part": f"{{{{ {PASSWORD}[2:] }}}}"}}, write("{{ part | upper }}")],
        [FETCH, write("{{ derived }}")],
        [
            FETCH,
            {"command": "echo {{ item[5:] }}", "loop": "{{ r.stdout_lines }}", "register": "again"},
            {"command": "grumble {{ again.results[1].stdout | upper }}"},
        ],
        [FETCH, {"file": {"path": f"{{{{ {PASSWORD} }}}}", "state": f"{{{{ {PASSWORD} | upper }}}}"}}],
        [
            write("{{ item.p }}", loop=[{"p": "Kx9marmot55"}], register="r", no_log=True),
            {"command": "echo {{ item.item.p }}", "loop": "{{ r.results }}"},
        ],
        [{"set_fact": {"word": "Kx9marmot55"}, "no_log": True}, {"check": {"argv": "grumble {{ word | upper }}"}}],
    ],
)
def test_what_is_made_from_a_no_log_result_is_hidden_too(lab, tasks):
    lab.box.programs["fetch"] = lambda command: "user=bob\npw=Kx9marmot55\n"
    lab.role(tasks, vars={"derived": f"{{{{ {PASSWORD} | reverse | reverse | upper }}}}"})
    runs = [("plan", "-v"), ("apply", "-v", "--diff"), ("history", "-v"), ("rollback", "--dry-run", "-v", "--diff")]
    results = [lab.run(*arguments, expect=None) for arguments in runs]
    assert "hidden by no_log" in results[1].out + results[1].err + results[0].out + results[2].out
    assert "marmot" not in ("".join(result.out + result.err for result in results) + lab.logs()).lower()


def test_a_condition_on_a_no_log_result_does_not_hide_a_task(lab):
    lab.role([{"command": "nproc", "register": "r", "no_log": True}, write("x", when="r.rc == 0")])
    assert lab.apply().summaries()[1] == "/etc/conf"


def test_a_variable_that_the_tags_leave_unset_says_so(lab):
    lab.role([{"name": "Count", "command": "nproc", "register": "r"}, write("{{ r.stdout }}", tags="conf")])
    assert "`Count` sets it, and the tags leave that task out" in lab.error("plan", "--tags", "conf", expect=2)


def test_the_warning_of_an_unfinished_apply_ends_when_it_is_finished(lab):
    lab.role([write("x"), {"command": "false"}])
    lab.apply(expect=1)
    lab.role([write("x")])
    assert "the last apply did not finish" in lab.plan()
    assert lab.apply().host()["warnings"] == []


def test_the_stack_is_there_for_a_task_that_is_rendered_late(lab):
    lab.role([{"command": "nproc", "register": "r"}, write("{{ provision.kernel.next }}", "/etc/{{ r.stdout }}")])
    lab.apply()
    assert lab.box.read("/etc/8") == lab.box.kernels["next"]


@pytest.mark.parametrize(
    "task",
    [
        {"command": "true", "async": 60, "poll": 0},
        {"command": "true", "port": 5},
        {"command": "true", "delegate_to": "nowhere"},
        {"command": "true", "become_flags": "-i"},
        {"check": {"argv": "true"}, "register": "r"},
        {"command": "true", "register": "my result"},
        {"set_fact": {"provision": 1}},
        {"set_fact": None},
        {"command": "true", "register": None},
    ],
)
def test_what_cannot_work_is_refused_before_connecting(lab, task, snapshot):
    lab.role([task])
    assert lab.error("validate", expect=2) == snapshot
