"""A bad role exits 2 with a place, a cause and a hint, before any connection."""

import pytest


@pytest.mark.parametrize(
    ("task", "phrase"),
    [
        ("{debug: {msg: hi}, wen: true}", "did you mean `when`?"),
        ("{apt: {nmae: x}}", "did you mean `name`"),
        ("{apt: {name: x, state: presnt}}", "did you mean `present`"),
        ("{apt: {name: '-oEvil'}}", "does not start with `-`"),
        ("{file: {path: /x, mode: 644}}", '"0644"'),
        ("{file: {path: '/{{ \"\" }}', state: absent}}", "refusing to remove"),
        ("{file: {state: touch}}", "needs `path`"),
        ("{copy: {src: gone, dest: /x}}", "`gone` does not exist"),
        ("{copy: {src: a, content: b, dest: /x}}", "do not go together"),
        ("{copy: {content: '{{ nope }}', dest: /x}}", "`nope` is undefined"),
        ("{lineinfile: {path: /x, line: a, regexp: '('}}", "regular expression"),
        ("{command: ls, notify: nobody}", "no handler `nobody`"),
        ("{command: ls, when: false | string}", "neither true nor false"),
        ("{command: ls, loop: word}", "must be a list"),
        ("{command: ls, become_user: guest}", "add `become: true`"),
        ('{lineinfile: {path: /x, line: "a\\nb"}}', "`blockinfile`"),
        ("{command: '{{ hostvars.box.nope }}'}", "has no 'nope'"),
        ("{command: ls, shell: ls}", "two actions"),
    ],
)
def test_a_bad_task(lab, refusal, task, phrase):
    lab.inventory("box", roles=["mine"])
    lab.role(f"# a role\n- {task}\n")
    assert phrase in refusal("roles/mine/tasks/main.yaml:2")


def test_a_template_error_gives_the_templates_line(lab, refusal):
    lab.inventory("box", roles=["mine"], colour="red")
    lab.role("- template: {src: a.j2, dest: /x}")
    lab.write("roles/mine/templates/a.j2", "one\ntwo\n{{ color }}\n")
    assert "did you mean `colour`" in refusal("roles/mine/templates/a.j2:3")


def test_an_item_of_an_undefined_variable_names_that_variable(lab):
    lab.role("- command: echo {{ servers[0] }}")
    assert "the variable `servers` is undefined" in lab.error("validate", expect=2)


def test_a_task_reads_the_facts_of_another_host_of_the_run(lab):
    lab.add_host("other")
    lab.variables()
    lab.role("- command: echo {{ hostvars.other.ansible_hostname | default('none') }}")
    lab.apply("--forks", "1")
    lab.apply("--limit", "box")
    assert lab.box.jobs == ["echo other", "echo none"]


def test_a_roles_folder_of_defaults_and_its_json_files_are_read(lab, refusal):
    lab.inventory("box", roles=["mine"])
    lab.write("roles/mine/defaults/main/users.yaml", {"owner": "-bad"})
    lab.write("roles/mine/tasks/main.json", '[{"file": {"path": "/x", "owner": "{{ owner }}"}}]')
    assert "does not start with `-`" in refusal("roles/mine/tasks/main.json:1")
