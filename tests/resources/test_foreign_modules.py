"""Modules that provision lacks. The real ansible-core packs them, and they work only in the test's own folder."""

import subprocess
import sys
import textwrap
import tomllib

import pytest

from provision.resources.foreign import ansible_core
from tests.project import CHECKOUT
from tests.simulated.host import Output


@pytest.fixture(autouse=True)
def real_python(lab):
    def python(command):
        done = subprocess.run(
            [sys.executable], input=command.stdin, capture_output=True, text=True, cwd=lab.box.disk.path("/opt")
        )
        return Output(done.stdout, done.stderr, done.returncode)

    lab.box.programs["python3"] = python


@pytest.fixture
def fresh_builder():
    """Has ansible-core looked for anew, as in a new run."""

    def forget():
        ansible_core._builder_or_reason.cache_clear()
        ansible_core._answer_to.cache_clear()

    forget()
    yield
    forget()


def own_module(lab, body, check_mode=True, role="mine"):
    """Gives the role a module `own`, which runs in the host's /opt."""
    start = f"""
        import os
        from ansible.module_utils.basic import AnsibleModule
        module = AnsibleModule(dict(name=dict(), token=dict(no_log=False)), supports_check_mode={check_mode})
        """
    lab.write(f"roles/{role}/library/own.py", textwrap.dedent(start) + textwrap.dedent(body))


MAKES_A_FILE = """
    is_missing = not os.path.exists("made")
    if is_missing and not module.check_mode:
        open("made", "w").close()
    module.exit_json(changed=is_missing, answer=42, diff={"before": {"size": 1}, "after": {"size": 2}})
    """
USES_THE_RESULT = {"copy": {"content": "{{ own.answer }} {{ own.changed }}", "dest": "/etc/answer"}}


def test_a_plan_checks_and_only_apply_acts(lab, snapshot):
    own_module(lab, MAKES_A_FILE)
    lab.role([{"own": {"name": "thing", "token": "plain-looking"}}])
    assert lab.plan("-v") == snapshot
    assert not lab.box.has("/opt/made")
    lab.converge()
    assert lab.box.has("/opt/made")
    assert lab.box.jobs == ["/usr/bin/python3"]
    assert "plain-looking" not in lab.logs()


def test_the_result_is_there_with_and_without_a_change(lab):
    own_module(lab, MAKES_A_FILE)
    lab.role([{"own": {}, "register": "own"}, USES_THE_RESULT])
    lab.apply()
    assert lab.box.read("/etc/answer") == "42 True"
    lab.converge()
    assert lab.box.read("/etc/answer") == "42 False"


@pytest.mark.parametrize(
    "source",
    [
        pytest.param(None, id="says so"),
        pytest.param("#!/bin/sh\n# WANT_JSON\ntouch made; echo '{\"changed\": true}'\n", id="a script"),
        pytest.param("import ansible.module_utils.basic\nopen('made', 'w'); print('{}')\n", id="no AnsibleModule"),
    ],
)
def test_a_module_with_no_check_mode_is_not_run_to_plan(lab, source):
    own_module(lab, MAKES_A_FILE.replace(" and not module.check_mode", ""), check_mode=False)
    if source:
        lab.write("roles/mine/library/own.py", source)
    lab.role([{"own": {}}])
    assert "may run the module own" in lab.plan()
    assert not lab.box.has("/opt/made")
    lab.apply()
    assert lab.box.has("/opt/made")


@pytest.mark.parametrize(("changed", "notified"), [("True", ["true"]), ("module.check_mode", [])])
def test_a_module_may_report_a_change_for_ever(lab, changed, notified):
    own_module(lab, f"module.exit_json(changed={changed})")
    lab.role([{"own": {}, "notify": "told"}], handlers=[{"name": "told", "command": "true"}])
    lab.apply()
    assert lab.box.jobs[1:] == notified


@pytest.mark.parametrize("without_the_file", ["module.exit_json()", "module.fail_json('no input')"])
def test_a_module_is_not_judged_by_a_host_that_earlier_steps_will_change(lab, without_the_file):
    own_module(lab, f"    if not os.path.exists('input'): {without_the_file}" + MAKES_A_FILE)
    lab.role([{"copy": {"content": "", "dest": "/opt/input"}}, {"own": {}}])
    assert "may run the module own" in lab.plan()
    lab.converge()
    assert lab.box.has("/opt/made")


def test_a_failure_has_its_result(lab):
    own_module(lab, "module.fail_json('no luck', answer=7)")
    lab.role([{"own": {}}])
    assert "the module own failed: no luck" in lab.error()
    lab.role([{"own": {}, "register": "own", "ignore_errors": True}, USES_THE_RESULT])
    lab.apply()
    assert lab.box.read("/etc/answer") == "7 False"


def test_two_roles_keep_their_own_modules_of_one_name(lab):
    for role in ("mine", "yours"):
        own_module(lab, f"module.exit_json(answer='{role}')", role=role)
        saving = {"copy": {"content": "{{ own.answer }}", "dest": f"/etc/{role}"}}
        lab.role([{"own": {}, "register": "own"}, saving], name=role)
    lab.variables(roles=["mine", "yours"])
    lab.apply()
    assert [lab.box.read("/etc/mine"), lab.box.read("/etc/yours")] == ["mine", "yours"]


def test_a_rare_argument_of_our_own_task_is_left_to_ansible(lab):
    path = lab.box.disk.path("/etc/os-release")
    lab.role([{"file": {"path": str(path), "modification_time": "200102031200.00"}}])
    assert "run the module ansible.builtin.file" in lab.plan()
    lab.converge()
    assert path.stat().st_mtime < 1_000_000_000


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ({"known_host": {}}, "did you mean `known_hosts`?"),
        ({"lineinfil": {}}, "did you mean `lineinfile`?"),
        ({"no.such.module": {}}, "ansible-galaxy collection install no.such"),
        ({"uri": {"url": "https://files.test", "src": "local"}}, "add `remote_src: true`"),
        ({"add_host": {"name": "new"}}, "needs its action plugin"),
        ({"ping": "some words"}, "takes no bare text"),
    ],
)
def test_what_cannot_run_is_refused_before_connecting(lab, task, words):
    lab.role([task])
    assert words in lab.error("validate", expect=2)


def test_a_redirect_is_followed(lab):
    lab.role([{"yum": {"name": "tree"}}])
    lab.run("validate")


@pytest.mark.parametrize(
    ("release", "words"),
    [("raise ImportError", "which is not installed"), ("__version__ = '2.12.0'", "and 2.12.0 is installed")],
)
def test_without_a_usable_ansible_core_the_error_names_the_extra(lab, monkeypatch, fresh_builder, release, words):
    lab.write("packages/ansible/__init__.py", "")
    lab.write("packages/ansible/release.py", release)
    monkeypatch.setenv("PYTHONPATH", str(lab.folder / "packages"))
    lab.role([{"hostname": {"name": "new"}}])
    error = " ".join(lab.error("validate", expect=2).split())
    assert "`hostname`" in error and words in error and "pip install 'provision[ansible]'" in error
    lab.role([{"get_url": {"url": "https://files.test/a", "dest": "/opt", "validate_certs": False}}])
    assert "this `validate_certs` of `ansible.builtin.get_url` needs ansible-core" in lab.error("validate", expect=2)


def test_the_extra_has_the_versions_that_are_accepted():
    extras = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert extras["ansible"] == [f"ansible-core>=2.{ansible_core.OLDEST[1]},<2.{ansible_core.NEWEST[1] + 1}"]
