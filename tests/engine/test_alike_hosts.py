"""Hosts with the same input are checked once, and a host with any input of its own is checked by itself."""

import pytest

from provision.engine import prepare


@pytest.fixture
def checked(monkeypatch):
    """The hosts whose settings were read, and whose roles were rendered."""
    names = []
    read_settings = prepare.read_settings

    def noted(inventory, host, *rest):
        names.append(host)
        return read_settings(inventory, host, *rest)

    monkeypatch.setattr(prepare, "read_settings", noted)
    return names


def write_lab(lab, own_variables=lambda number: {}, **variables):
    hosts = {f"n{number}": {"ansible_host": f"10.0.0.{number}", **own_variables(number)} for number in range(20)}
    lab.write("inventory.yaml", {"all": {"hosts": hosts, "vars": variables}})


def test_the_stack_is_checked_once_whatever_else_tells_the_hosts_apart(lab, checked):
    write_lab(lab, lambda number: {"rack": number}, cuda=12.8, envs={"work": {"python": 3.11, "torch": 2.7}})
    assert "20 hosts, no errors" in lab.run("validate").out
    assert checked == ["n0"]


def test_a_template_that_lists_all_hosts_is_rendered_once(lab, checked):
    write_lab(lab, roles=["mine"])
    content = "{% for name in groups.all %}{{ hostvars[name].ansible_host }}{% endfor %}"
    lab.role([{"copy": {"dest": "/etc/lab", "content": content}}])
    lab.run("validate")
    assert checked == ["n0"]


@pytest.mark.parametrize(
    "is_the_odd_one",
    [
        "inventory_hostname == 'n13'",
        "inventory_hostname_short == 'n13'",
        "ansible_host == '10.0.0.13'",
        "rack == 13",
        "place == 'rack 13'",
        "vars['ra' ~ 'ck'] == 13",
        "lookup('vars', 'ra' ~ 'ck') == 13",
        "hostvars[inventory_hostname].rack == 13",
        "ansible_play_hosts == ['n13']",
    ],
)
def test_a_mistake_that_only_one_host_meets_is_found(lab, is_the_odd_one):
    write_lab(lab, lambda number: {"rack": number}, roles=["mine"], place="rack {{ rack }}")
    lab.role([{"copy": {"dest": "/etc/lab", "content": "{{ missing }}"}, "when": is_the_odd_one}])
    [error] = lab.run("validate", "--json", expect=2).json["errors"]
    assert error["hosts"] == ["n13"] and "missing" in error["message"]


@pytest.mark.parametrize(
    ("name", "usual", "wrong"),
    [("cuda", 12.8, "twelve"), ("cudaa", "a label", 12.8), ("torch", "lit", 2.7), ("ansible_port", 22, "ssh")],
)
def test_a_mistake_in_one_hosts_own_setting_is_found(lab, name, usual, wrong):
    write_lab(lab, lambda number: {name: wrong if number == 13 else usual})
    [error] = lab.run("validate", "--json", expect=2).json["errors"]
    assert error["hosts"] == ["n13"]


def test_a_setting_that_is_made_from_a_hosts_variable_is_its_own(lab):
    write_lab(lab, lambda number: {"wanted": "twelve" if number == 13 else 12.8}, cuda="{{ wanted }}")
    [error] = lab.run("validate", "--json", expect=2).json["errors"]
    assert error["hosts"] == ["n13"]


@pytest.mark.parametrize(("first", "second"), [("1.1", "1.10"), ("420", "0644"), ("1", "true"), ("[1.1]", "[1.10]")])
def test_values_that_are_equal_but_are_spelt_differently_are_not_alike(lab, checked, first, second):
    variables = "{roles: [mine], wanted: '{{ own }}'}"
    lab.write("inventory.yaml", f"all: {{hosts: {{a: {{own: {first}}}, b: {{own: {second}}}}}, vars: {variables}}}")
    lab.role([{"debug": {"msg": "{{ wanted }}"}}])
    lab.run("validate")
    assert checked == ["a", "b"]


def test_each_host_gets_its_own_version(lab):
    variables = "{envs: {work: {python: '{{ python }}', torch: 2.5}}}"
    lab.write("inventory.yaml", f"all: {{hosts: {{a: {{python: 3.10}}, b: {{python: 3.1}}}}, vars: {variables}}}")
    [error] = lab.run("validate", "--json", expect=2).json["errors"]
    assert error["hosts"] == ["b"]


def test_the_same_text_in_each_hosts_own_variable_is_alike(lab, checked):
    write_lab(lab, lambda number: {"ansible_python_interpreter": "/usr/bin/python3"}, roles=["mine"])
    lab.role([{"copy": {"dest": "/etc/lab", "content": "x"}}])
    lab.run("validate")
    assert checked == ["n0"]


def test_a_value_that_is_made_anew_for_each_host_is_not_shared(lab, checked):
    write_lab(lab, roles=["mine"])
    lab.role([{"copy": {"dest": "/etc/lab", "content": "{{ 'word' | password_hash('sha512', rounds=1000) }}"}}])
    lab.run("validate")
    assert len(checked) == 20
