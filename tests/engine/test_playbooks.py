"""Playbooks on one host: what a plan can say of the language, and that `apply` keeps to it."""

import pytest

from tests.simulated.apt import SimulatedApt
from tests.simulated.host import Output

PROBE = {"changed_when": False, "check_mode": False}
ASK = {"name": "Ask", "command": "ask", "register": "answer", "changed_when": False}


def write(dest, content="x", **keywords):
    return {"copy": {"dest": dest, "content": content}, **keywords}


def changes(result):
    """Return each change of a plan as its summary, and what it depends on."""
    return [(change["summary"], change["depends_on"]) for change in result.host()["changes"]]


@pytest.fixture(autouse=True)
def programs(lab):
    lab.box.programs["ask"] = lambda command: "yes\n"


def test_an_include_that_a_result_decides_is_planned_task_by_task(lab):
    lab.write("more.yml", [write("/etc/a"), {"set_fact": {"mode": "b"}}])
    lab.play(
        [ASK, {"include_tasks": "more.yml", "when": "answer.stdout == 'yes'"}, write("/etc/{{ mode | default('c') }}")]
    )
    reason = "the result of `Ask`"
    assert changes(lab.site("plan")) == [("run ask", ""), ("/etc/a", reason), ("copy", reason)]
    assert lab.box.commands_run("ask") == 0
    lab.site("apply")
    assert lab.box.has("/etc/a") and lab.box.has("/etc/b") and not lab.box.has("/etc/c")


def test_an_include_whose_file_a_result_names_may_run_and_hides_what_it_could_set(lab):
    tasks = [ASK, {"name": "Choose", "include_tasks": "{{ answer.stdout }}.yml"}, write("/etc/conf", "{{ size }}")]
    lab.role(tasks, defaults={"size": "small"}, handlers=[{"name": "reload", "command": "echo reloaded"}])
    lab.write("roles/mine/tasks/yes.yml", [{"set_fact": {"size": "large"}}, write("/etc/inner", notify="reload")])
    lab.play(roles=["mine"])
    assert [summary for summary, reason in changes(lab.site("plan")) if reason] == ["Choose", "copy"]
    lab.site("apply")
    assert (lab.box.read("/etc/conf"), lab.box.has("/etc/inner"), lab.box.jobs[-1]) == ("large", True, "echo reloaded")


def test_variables_from_a_file_that_a_result_names_are_not_guessed(lab):
    lab.role(
        [ASK, {"include_vars": "{{ answer.stdout }}.yml"}, write("/etc/conf", "{{ size }}")], defaults={"size": "small"}
    )
    lab.write("roles/mine/vars/yes.yml", {"size": "large"})
    lab.play(roles=["mine"])
    assert "small" not in lab.site("plan").out
    lab.site("apply")
    assert lab.box.read("/etc/conf") == "large"


def test_a_rescue_may_run_only_while_its_block_has_something_to_do(lab):
    block = [{"name": "Build", "command": "false", "args": {"creates": "/etc/built"}}, write("/etc/next")]
    lab.play(
        [
            {
                "block": block,
                "rescue": [write("/etc/built", "{{ ansible_failed_result.rc }}")],
                "always": [write("/etc/end")],
            }
        ]
    )
    assert ("copy", "whether `Build` fails") in changes(lab.site("plan"))
    assert "so the `rescue` tasks run" in lab.site("apply").host()["messages"][0]
    assert (lab.box.read("/etc/built"), lab.box.has("/etc/next"), lab.box.has("/etc/end")) == ("1", False, True)
    lab.site("apply")
    assert changes(lab.site("plan")) == []


def test_always_runs_after_a_failure_and_the_host_still_fails(lab):
    lab.play([{"block": [{"command": "false"}], "always": [write("/etc/end")]}, write("/etc/later")])
    assert "false exited with status 1" in lab.site("apply", expect=1).host()["error"]
    assert lab.box.has("/etc/end") and not lab.box.has("/etc/later")


def test_an_ignored_failure_is_told_and_notifies_nothing(lab):
    tasks = [
        {"command": "false", "ignore_errors": True, "register": "r", "notify": "reload"},
        write("/etc/a", when="r is failed"),
    ]
    lab.play(tasks, handlers=[{"name": "reload", "command": "echo reloaded"}])
    assert changes(lab.site("plan")) == [("run false", ""), ("/etc/a", "the result of `command`")]
    assert "which is ignored" in lab.site("apply").host()["messages"][0]
    assert lab.box.has("/etc/a") and lab.box.jobs == ["false"]


def test_a_fail_that_is_certain_stops_the_host_before_any_change(lab):
    lab.play([write("/etc/a"), {"fail": {"msg": "no good"}, "when": "ansible_os_family == 'Debian'"}])
    assert "no good" in lab.site("apply", expect=1).host()["error"]
    assert not lab.box.has("/etc/a")


def test_a_debug_that_is_certain_to_fail_fails_the_plan(lab):
    lab.play([write("/etc/a"), {"debug": {"msg": "no good"}, "failed_when": True}])
    lab.site("validate")
    assert "`failed_when` is true" in lab.site("apply", expect=1).host()["error"]


def test_a_fail_that_only_apply_can_test_is_tested_on_a_converged_host_too(lab):
    lab.play([{"fail": {"msg": "no good"}, "when": "lookup('pipe', 'echo yes') == 'yes'"}])
    assert "no good" in lab.site("apply", expect=1).host()["error"]


@pytest.mark.parametrize("keywords", [{}, PROBE], ids=["command", "probe"])
def test_until_tries_again_when_applying_and_never_when_planning(lab, keywords):
    answers = iter(["no", "no", "no", "no", "yes"])
    lab.box.programs["ready"] = lambda command: next(answers)
    waiting = {"command": "ready", "register": "r", "until": "r.stdout == 'yes'", "retries": 4, "delay": 0, **keywords}
    lab.play([waiting, write("/etc/a", "{{ r.stdout }}")])
    lab.site("plan")
    assert lab.box.commands_run("ready") == len(keywords) // 2
    lab.site("apply")
    assert lab.box.read("/etc/a") == "yes"


def test_until_gives_up(lab):
    lab.play([{"command": "ask", "register": "r", "until": "r.stdout == 'no'", "retries": 2, "delay": 0}])
    assert "still false after 3 tries" in lab.site("apply", expect=1).host()["error"]


def test_the_tasks_after_an_end_that_a_result_decides_may_run(lab):
    lab.play([ASK, {"meta": "end_host", "when": "answer.stdout == 'yes'"}, write("/etc/a")])
    assert changes(lab.site("plan"))[-1] == ("/etc/a", "the result of `Ask`")
    lab.site("apply")
    assert not lab.box.has("/etc/a")


@pytest.mark.parametrize(
    "keywords",
    [{"check_mode": False}, {"changed_when": False}, {"changed_when": False, "check_mode": "{{ ansible_check_mode }}"}],
)
def test_a_plan_runs_only_a_command_that_says_it_reads(lab, keywords):
    lab.play([{"command": "touch /etc/a", **keywords}])
    lab.site("plan")
    assert not lab.box.has("/etc/a")
    lab.site("apply")
    assert lab.box.has("/etc/a")


def test_check_mode_true_tells_and_changes_nothing(lab):
    lab.play([write("/etc/a", check_mode=True, register="r"), write("/etc/b", "{{ r.changed }}")])
    lab.site("apply")
    assert not lab.box.has("/etc/a") and lab.box.read("/etc/b") == "True"


def test_a_task_that_this_host_skips_stops_nothing(lab):
    on_red_hat = {"when": "ansible_os_family == 'RedHat'"}
    lab.play(
        [
            {"yum": {"name": "tree"}, **on_red_hat},
            {"some.collection.module": {"a": 1}, **on_red_hat},
            {"package": {"name": "tree", "enablerepo": "epel"}, **on_red_hat},
            {"include_tasks": "RedHat.yml", **on_red_hat},
            {"template": {"src": "none.j2", "dest": "/etc/b"}, "when": "ansible_hostname == 'elsewhere'"},
            write("/etc/a"),
        ]
    )
    assert changes(lab.site("apply")) == [("/etc/a", "")]


def test_validate_reports_a_missing_template_behind_a_fact(lab):
    lab.play([{"template": {"src": "none.j2", "dest": "/etc/b"}, "when": "ansible_processor_vcpus > 4"}])
    assert "the file `none.j2` does not exist" in lab.site("validate", expect=2).out


def test_a_handler_that_an_earlier_run_owes_waits_for_the_tasks_that_notify_it(lab):
    handlers = [{"name": "reload", "command": "cat /etc/b"}]
    tasks = [
        {"meta": "flush_handlers"},
        write("/etc/a", notify="reload"),
        {"command": "test -e /etc/ok"},
        write("/etc/b"),
    ]
    lab.play(tasks, handlers=handlers)
    lab.site("apply", expect=1)
    lab.box.write("/etc/ok", "")
    lab.site("apply")
    assert lab.box.jobs.count("cat /etc/b") == 1


def test_an_owed_handler_is_not_taken_for_another_playbooks_of_the_same_name(lab):
    tasks = [write("/etc/a", notify="restart"), {"command": "test -e /etc/ok"}]
    lab.play(tasks, handlers=[{"name": "restart", "command": "echo web"}])
    lab.site("apply", expect=1)
    lab.write("db.yml", [{"hosts": "all", "handlers": [{"name": "restart", "command": "echo db"}]}])
    other = lab.run("apply", "-i", "inventory.yaml", "--json", inventory="db.yml")
    assert any("`restart (of all, in site.yml)`" in warning for warning in other.host()["warnings"])
    lab.box.write("/etc/ok", "")
    lab.site("apply")
    assert [job for job in lab.box.jobs if job.startswith("echo")] == ["echo web"]


def test_force_handlers_runs_them_after_a_failure(lab):
    tasks = [write("/etc/a", notify="reload"), {"command": "false"}]
    lab.play(tasks, handlers=[{"name": "reload", "command": "echo reloaded"}], force_handlers=True)
    lab.site("apply", expect=1)
    assert lab.box.jobs == ["false", "echo reloaded"]


def test_a_rollback_undoes_a_playbook_and_runs_its_handlers(lab):
    lab.write("more.yml", [write("/etc/a", notify="things")])
    lab.play([{"include_tasks": "more.yml"}], handlers=[{"listen": "things", "command": "echo reloaded"}])
    lab.site("apply")
    lab.site("rollback", "--yes")
    assert not lab.box.has("/etc/a") and lab.box.jobs == ["echo reloaded"] * 2


def test_a_rollback_restores_the_files_before_the_handlers_of_an_early_play(lab):
    lab.box.write("/etc/a", "old")
    lab.box.programs["reload"] = lambda command: lab.box.write("/run/loaded", lab.box.read("/etc/a"))
    first = {"tasks": [write("/etc/a", "new", notify="reload")], "handlers": [{"name": "reload", "command": "reload"}]}
    lab.write("site.yml", [{"hosts": "all", "become": True, **play} for play in (first, {"tasks": [write("/etc/b")]})])
    lab.site("apply")
    lab.site("rollback", "--yes")
    assert lab.box.read("/run/loaded") == "old"


def test_a_notification_with_no_handler_is_an_error_even_where_only_apply_meets_it(lab):
    lab.write("yes.yml", [write("/etc/a", notify="nothing")])
    lab.play([ASK, {"include_tasks": "{{ answer.stdout }}.yml"}])
    assert "there is no handler `nothing`" in lab.site("apply", expect=1).host()["error"]


def test_a_saved_plan_of_a_playbook_is_applied_and_notices_an_edit(lab):
    lab.play([ASK, write("/etc/a", "{{ answer.stdout }}")])
    lab.site("plan", "--out", "saved.plan")
    lab.run("apply", inventory="saved.plan")
    assert lab.box.read("/etc/a") == "yes"
    lab.play([ASK, write("/etc/a", "{{ answer.stdout }}")], vars={"unused": 1})
    assert "has changed" in lab.run("apply", inventory="saved.plan", expect=2).err


def test_debug_shows_a_whole_result_once_there_is_one(lab):
    lab.play([ASK, {"debug": {"msg": "{{ answer }}"}}, {"debug": {"var": "answer.stdout"}}])
    assert lab.site("plan").host()["messages"] == []
    whole, part = lab.site("apply").host()["messages"]
    assert '"rc": 0' in whole and part == "answer.stdout: yes"


def test_an_include_loops_over_results(lab):
    lab.write("more.yml", [write("/etc/{{ item.item }}", "{{ item.stdout }}")])
    lab.play([{**ASK, "loop": ["a", "b"]}, {"include_tasks": "more.yml", "loop": "{{ answer.results }}"}])
    lab.site("apply")
    assert (lab.box.read("/etc/a"), lab.box.read("/etc/b")) == ("yes", "yes")


@pytest.mark.parametrize(("keywords", "name"), [({}, "renamed"), ({"gather_facts": False}, "box")])
def test_a_later_play_sees_the_facts_as_the_earlier_one_has_left_them(lab, keywords, name):
    lab.box.programs["rename"] = lambda command: setattr(lab.box, "name", "renamed")
    first = {"tasks": [{"command": "rename"}, {"hostname": {"name": "x"}, "when": False}]}
    second = {"tasks": [write("/etc/a", "{{ ansible_hostname }}")], **keywords}
    lab.write("site.yml", [{"hosts": "all", "become": True, **play} for play in (first, second)])
    lab.site("apply")
    assert lab.box.read("/etc/a") == name


def test_a_fact_that_changes_against_the_plan_holds_its_task_back(lab):
    lab.box.programs["rename"] = lambda command: setattr(lab.box, "name", "renamed")
    plays = [{"tasks": [{"command": "rename"}]}, {"tasks": [write("/etc/a", "{{ ansible_hostname }}")]}]
    lab.write("site.yml", [{"hosts": "all", "become": True, **play} for play in plays])
    lab.site("apply", expect=3)
    assert not lab.box.has("/etc/a")
    lab.site("apply")
    assert lab.box.read("/etc/a") == "renamed"


def test_a_handler_that_has_run_is_not_listed_again_at_the_end(lab):
    tasks = [{"command": "true", "notify": "reload"}, {"meta": "flush_handlers"}, write("/etc/a")]
    lab.play(tasks, handlers=[{"name": "reload", "command": "echo reloaded"}])
    assert lab.site("plan").host()["may_run"] == []


def test_a_command_has_its_times_and_its_limit(lab):
    lab.box.programs["timeout"] = lambda command: Output(status=124)
    lab.play([ASK, write("/etc/a", "{{ answer.delta }}"), {"command": "sleep 9", "async": 2}])
    assert "its limit of 2 s" in lab.site("apply", expect=1).host()["error"]
    assert lab.box.read("/etc/a").startswith("0:00:0") and lab.box.jobs[-1].endswith(" 2 sleep 9")


def test_a_template_that_produces_nothing_gives_an_empty_file(lab):
    lab.write("templates/a.j2", "{% if false -%}\nx\n{% endif -%}\n")
    lab.play([{"template": {"src": "a.j2", "dest": "/etc/a"}}])
    lab.site("apply")
    assert lab.box.read("/etc/a") == ""


def test_packages_that_a_result_names_are_removed_only_with_consent(lab):
    SimulatedApt(lab.box).preinstall("yes", "1")
    lab.play([ASK, {"name": "Tidy", "apt": {"name": "{{ answer.stdout_lines }}", "state": "absent"}}])
    assert "Tidy: may remove packages" in lab.site("plan").summaries()
    assert "--yes" in lab.site("apply", expect=3).host()["pending"][0] and "yes" in lab.box.packages
    lab.site("apply", "--yes")
    assert "yes" not in lab.box.packages


@pytest.mark.parametrize("secret", ["correct horse battery", 'it\'s a "wörd" here'])
def test_debug_shows_no_secret_in_a_commands_words(lab, secret):
    lab.variables(db_password=secret)
    tasks = [{"command": "echo {{ db_password | quote }}", "register": "r"}, {"debug": {"var": "r"}}]
    tasks += [{"shell": "echo {{ db_password | quote }}", "register": "r"}, {"debug": {"var": "r"}}]
    lab.play([*tasks, {"debug": {"msg": "{{ db_password.split() }}"}}])
    messages = lab.site("apply").host()["messages"]
    assert len(messages) == 3 and secret.split()[-1] not in str(messages)


def test_debug_hides_what_no_log_has_set(lab):
    lab.box.programs["secret"] = lambda command: Output("hunter2-and-more")
    tasks = [{"command": "secret", "register": "r", "no_log": True}, {"debug": {"var": "r.stdout[:7]"}}]
    lab.play(
        [
            *tasks,
            {"debug": {"msg": "{{ r.stdout | upper }}"}},
            {"debug": {"var": "part"}, "vars": {"part": "{{ r.stdout[:7] }}"}},
        ]
    )
    assert "hunter2" not in (lab.site("apply").out + lab.logs()).lower()


class TestRebootInTheMiddle:
    @pytest.fixture(autouse=True)
    def playbook(self, lab):
        lab.box.programs["boots"] = lambda command: lab.box.write("/etc/boots", str(lab.box.boots))
        after = {"command": "boots", "args": {"creates": "/etc/boots"}}
        lab.play([write("/etc/a", register="conf"), {"reboot": None, "when": "conf is changed"}, after])

    def test_it_comes_where_it_is_written(self, lab):
        lab.site("apply")
        assert (lab.box.read("/etc/boots"), lab.box.boots) == ("2", 2)
        assert lab.site("apply").host()["status"] == "ok"

    def test_it_has_the_guard_and_the_next_apply_makes_it_first(self, lab):
        lab.box.logged_in = ["ann"]
        assert "ann" in lab.site("apply", "--yes", expect=3).host()["pending"][0]
        assert lab.box.boots == 1 and not lab.box.has("/etc/boots")
        lab.box.logged_in = []
        lab.site("apply", "--yes")
        assert (lab.box.read("/etc/boots"), lab.box.boots) == ("2", 2)

    def test_a_handler_that_may_reboot_is_shown_and_needs_no_second_apply(self, lab):
        tasks = [{**ASK, "changed_when": "answer.stdout == 'yes'", "notify": "boot"}, {"meta": "flush_handlers"}]
        lab.play([*tasks, {"command": "boots"}], handlers=[{"name": "boot", "reboot": None}])
        assert lab.site("plan").host()["reboot"]
        lab.site("apply")
        assert (lab.box.read("/etc/boots"), lab.box.boots) == ("2", 2)

    def test_a_second_one_is_made_too(self, lab):
        lab.play([{"reboot": None}, {"command": "boots"}, {"reboot": None}, write("/etc/a")])
        assert lab.site("plan").out.count("reboot: a role") == 2
        lab.site("apply")
        assert (lab.box.read("/etc/boots"), lab.box.boots) == ("2", 3)


def test_tasks_that_use_no_result_share_their_round_trips(lab):
    def round_trips_when_converged(first_task, count):
        lab.write("more.yml", [write(f"/etc/{{{{ item }}}}-{number}") for number in range(count)])
        lab.play([first_task, {"include_tasks": "more.yml", "loop": ["a", "b"], "when": "answer is not failed"}])
        lab.site("apply")
        lab.site("apply")
        return len(lab.box.round_trips)

    assert round_trips_when_converged({"stat": {"path": "/etc/os-release"}, "register": "answer"}, 30) == 2
    # A command that does not say it only reads has to be run, and then the host is read again.
    assert round_trips_when_converged(ASK, 30) == round_trips_when_converged(ASK, 2)


def test_in_a_playbook_a_labs_own_cuda_role_and_settings_are_its_own(lab):
    lab.variables(cuda=True, gpu="a100", roles="compute")
    lab.role([write("/etc/a", "{{ cuda }} {{ gpu }}")], name="cuda")
    lab.play(roles=["cuda"])
    lab.site("apply")
    assert lab.box.read("/etc/a") == "True a100"


def test_a_labs_role_that_takes_a_default_roles_place_is_pointed_out(lab):
    lab.inventory("box")
    lab.role([write("/etc/a")], name="cuda")
    assert "takes the place of the bundled `cuda` role" in lab.run("validate").err


@pytest.mark.parametrize(
    ("play", "words"),
    [
        ({"roles": ["cuda"]}, "write `provision.cuda`"),
        ({"roles": ["someone.docker"]}, "ansible-galaxy install"),
        (
            {"roles": ["provision.cuda"], "vars": {"envs": {"a": {"python": "3.12"}}}},
            "no play gives this host `provision.conda`",
        ),
        (
            {"roles": [{"role": "provision.cuda", "cuda": 12.8}, {"role": "provision.shell", "cuda": 12.6}]},
            "two values",
        ),
        ({"task": []}, "did you mean `tasks`?"),
        ({"vars_prompt": [{"name": "answer"}]}, "-e answer=VALUE"),
        ({"vars_files": ["none.yml"]}, "`none.yml` does not exist"),
        ({"vars": {"ansible_host": "other"}, "tasks": [{"command": "true"}]}, "set it in the inventory"),
        ({"serial": "some"}, "not a number of hosts"),
        ({"hosts": "nobody"}, "no play is for any"),
        ({"tasks": [{"include_tasks": "site.yml"}]}, "not a supported task or keyword"),
        ({"tasks": [{"command": "true", "notify": "nothing"}]}, "there is no handler `nothing`"),
        ({"tasks": [{"command": "true", "with_itms": [1]}]}, "itms"),
        ({"roles": ["circle"]}, "depends on itself"),
        ({"roles": ["endless"]}, "nest past the limit"),
    ],
)
def test_a_bad_playbook(lab, play, words):
    lab.role([], "circle", meta={"dependencies": ["circle"]})
    lab.role([{"include_tasks": "main.yaml"}], "endless")
    lab.write("site.yml", [{"hosts": "all", **play}])
    assert words in lab.run("validate", "-i", "inventory.yaml", inventory="site.yml", expect=2).err
