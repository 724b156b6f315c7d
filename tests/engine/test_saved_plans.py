"""`plan --out FILE`, and `apply FILE`."""

import hashlib
import json

import pytest
import yaml

TASKS = [
    {"name": "Configure", "copy": {"dest": "/etc/conf", "content": "{{ setting }}"}},
    {"name": "Build", "command": "echo built"},
]


@pytest.fixture
def saved(lab):
    lab.box.write("/etc/conf", "old")
    lab.variables(setting="quite-private")
    lab.role(TASKS)
    lab.plan("--out", "saved")
    return lab.folder / "saved"


def refusal(lab):
    error = lab.run("apply", inventory="saved", expect=2).err
    assert lab.box.jobs == []
    return error


def test_a_saved_plan_is_carried_out_and_holds_no_contents(lab, saved):
    assert "quite-private" not in saved.read_text() and "echo" not in saved.read_text()
    lab.apply(inventory="saved")
    assert lab.box.read("/etc/conf") == "quite-private"


def test_it_is_refused_if_a_file_has_been_edited(lab, saved, snapshot):
    lab.box.write("/etc/conf", "edited")
    assert refusal(lab) == snapshot


def test_it_is_refused_if_a_variable_has_changed(lab, saved):
    lab.variables(setting="other")
    assert "`Configure` would now do something else" in refusal(lab)


def test_it_is_refused_if_a_command_has_changed(lab, saved):
    lab.role([TASKS[0], {"name": "Build", "command": "echo other"}])
    assert "`Build` would now do something else" in refusal(lab)


def test_it_is_refused_if_a_task_has_been_added(lab, saved):
    lab.role([*TASKS, {"name": "More", "command": "true"}])
    assert "`More` was not in the plan" in refusal(lab)


def test_a_damaged_plan_says_so(lab, saved):
    saved.write_text(saved.read_text()[:80])
    assert "the saved plan is damaged" in refusal(lab)


def test_a_plan_with_text_before_it_says_where_the_plan_starts(lab, saved):
    saved.write_text(f"Here is the plan.\n\n{saved.read_text()}")
    error = refusal(lab)
    assert "the saved plan has other text before it" in error and "before line 3" in error


def test_an_emptied_plan_says_that_it_is_empty(lab, saved):
    saved.write_text("")
    assert "the file is empty" in refusal(lab)


@pytest.mark.parametrize("keywords", [{"environment": {"CC": "clang"}}, {"args": {"chdir": "/opt"}}, {"become": False}])
def test_it_is_refused_if_a_command_would_run_in_another_way(lab, saved, keywords):
    lab.role([TASKS[0], {**TASKS[1], **keywords}])
    assert "`Build` would now do something else" in refusal(lab)


def test_it_survives_comments_and_new_names(lab, saved):
    tasks = yaml.safe_dump([{**task, "name": "Another name"} for task in TASKS])
    lab.write("roles/mine/tasks/main.yaml", f"# Every line moves down.\n{tasks}")
    lab.apply(inventory="saved")
    assert lab.box.jobs == ["echo built"]


def test_a_task_that_uses_a_result_is_held_to_its_text(lab):
    def tasks(word):
        return [{"command": "echo 1", "register": "r"}, {"name": "Use", "command": f"{word} {{{{ r.stdout }}}}"}]

    lab.role(tasks("echo"))
    lab.plan("--out", "saved")
    lab.role(tasks("touch"))
    assert "`Use` would now do something else" in refusal(lab)
    lab.role(tasks("echo"))
    lab.apply(inventory="saved")
    assert lab.box.jobs == ["echo 1", "echo 1"]


@pytest.mark.parametrize("edit", ["nothing", "extra variable", "inventory", "defaults", "template"])
def test_a_task_that_uses_a_result_is_held_to_its_variables_and_files(lab, edit):
    template = {"name": "Use", "template": {"src": "conf.j2", "dest": "/etc/{{ name }}-{{ r.stdout }}"}}
    tasks = [{"command": "echo 1", "register": "r"}, template]
    lab.role(tasks, defaults={"word": "a"})
    lab.write("roles/mine/templates/conf.j2", "{{ word }}")
    lab.plan("--out", "saved", "-e", "name=conf", "-e", "reboot=never")
    if edit == "inventory":
        lab.variables(word="b")
    elif edit == "defaults":
        lab.role(tasks, defaults={"word": "b"})
    elif edit == "template":
        lab.write("roles/mine/templates/conf.j2", "b")
    name = "other" if edit == "extra variable" else "conf"
    result = lab.run("apply", "-e", f"name={name}", inventory="saved", expect=0 if edit == "nothing" else 2)
    assert edit == "nothing" or "which may change what `Use` does" in result.err
    assert lab.box.has("/etc/conf-1") == (edit == "nothing")


def save_in_format_1(lab, summary):
    """Write the plan for one command as the first release did."""

    def digest(*parts):
        return hashlib.sha256(repr(("salt", *parts)).encode()).hexdigest()[:32]

    change = {"role": "mine", "task": "Build", "path": None, "packages": {}}
    change |= {"before": digest(None), "work": digest("~", summary, (), None, ())}
    plan = {"inventory": "inventory.yaml", "tags": [], "skip_tags": [], "overrides": {}, "withheld": [], "salt": "salt"}
    hosts = {"box": {"pins": None, "changes": {"mine/tasks:7.0.0": change}}}
    lab.write("saved", json.dumps({"provision_plan": 1, **plan, "hosts": hosts}))


def test_format_1_is_matched_by_role_and_task(lab):
    lab.role([TASKS[1]])
    save_in_format_1(lab, "run echo built")
    assert lab.apply(inventory="saved").host()["warnings"] == []
    assert lab.box.jobs == ["echo built"]


def test_a_step_that_format_1_cannot_prove_unchanged_is_shown_and_needs_consent(lab):
    lab.role([TASKS[1]])
    save_in_format_1(lab, "in other words")
    held = lab.run("apply", "--json", inventory="saved", expect=None).host()
    assert "cannot prove `Build` unchanged: run echo built" in held["warnings"][0]
    assert held["status"] == "pending" and lab.box.jobs == []
    lab.apply("--yes", inventory="saved")
    assert lab.box.jobs == ["echo built"]
