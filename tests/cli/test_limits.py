"""Past a stated limit, files, templates, loops and variables are refused within 5 s of processor time and 2 GB.

Each case runs in a process of its own, since that is what the kernel's limits apply to.
"""

import resource
import subprocess

import pytest

from provision.model.errors import HostError
from provision.resources.files.lineinfile_task import LineInFile
from tests.inventory.samples import HEAD

# A template that starts with one value, and puts it through one step 99 times.
GROWN = "{{% set n = namespace(v={}) %}}{{% for _ in range(99) %}}{{% set n.v = {} %}}{{% endfor %}}{{{{ n.v }}}}"
NESTED = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
BIG = "('x' * 1000000)"
# These are refused so soon that all of them together must fit in the time.
TOO_LARGE = [
    "{{ 9 ** (9 ** 9) }}",
    "{{ 'x' * 10 ** 10 }}",
    "{{ [[0] * 99999] * 99999 }}",
    "{{ range(10 ** 9) | list }}",
    GROWN.format("'x'", "n.v ~ n.v"),
    GROWN.format("'x'", "n.v + n.v"),
    GROWN.format("3", "n.v * n.v"),
    GROWN.format("'\"'", "n.v | to_json"),
    "{% set x %}{% for _ in range(99999) %}{{ " + BIG + " }}{% endfor %}{% endset %}",
    "{% set l = [] %}{% for i in range(99999) %}{{ l.append(" + BIG + " ~ i) }}{% endfor %}",
    "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
    "{{ ('x' * 16000000) | sort }}",
    "{{ 'x' | center(10 ** 10) }}",
    "{{ 'x'.zfill(10 ** 10) }}",
    "{{ '%9999999999d' % 1 }}",
    "{{ '{:{}}'.format(1, 10 ** 10) }}",
    "{{ 'a\nb' | indent(10 ** 10) }}",
    "{{ [1] | batch(10 ** 10, 0) }}",
    "{{ [1] | to_nice_json(indent=10 ** 10) }}",
    "{{ 1 | round(10 ** 9, 'ceil') }}",
    "{{ range(99999) | join(BIG) }}".replace("BIG", BIG),
    "{{ BIG | replace('x', BIG) }}".replace("BIG", BIG),
    "{{ BIG | regex_replace('x', BIG) }}".replace("BIG", BIG),
    "{{ BIG | wordwrap(1) }}".replace("BIG", BIG),
    "{{ 'x' is match('((x{999}){999}){999}') }}",
    "{{ 'a0: &a0 {k: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)) + "' | from_yaml }}",
]
# These take a second or more each.
TOO_SLOW = [
    GROWN.format("[]", "[n.v, n.v]"),
    "{{ 1 }}" * 1_000_000,
    "{% macro m(n) %}{% if n %}{{ m(n - 1) }}{{ m(n - 1) }}{% endif %}{% endmacro %}{{ m(50) }}",
    "{{ ('a' * 60 ~ '!') is match('(a|aa)+$') }}",
]


def limit_time_and_memory():
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (5, 5))


def refusal(project, inventory="inventory.yaml"):
    """Run `validate`, check that one of our own limits stopped it, and return the error on one line."""
    done = subprocess.run(
        project.argv("validate", inventory=inventory),
        cwd=project.folder,
        env=project.env,
        capture_output=True,
        text=True,
        preexec_fn=limit_time_and_memory,
    )
    error = " ".join(done.stderr.split())
    assert done.returncode == 2, error[-500:]
    assert "limit of" in error
    assert "hint: " in error
    assert "memory" not in error
    return error


def aliases_of_aliases():
    """Return an inventory with eleven lists, each of which holds the one before it ten times."""
    text = HEAD + "    l0: &l0 x\n"
    for level in range(1, 12):
        aliases = ", ".join([f"*l{level - 1}"] * 10)
        text += f"    l{level}: &l{level} [{aliases}]\n"
    return text


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        pytest.param(aliases_of_aliases(), "1,000,000 values", id="aliases"),
        pytest.param("all:\n  hosts:\n    n[0:999999999999]:\n", "100,000 hosts", id="range"),
        pytest.param("all:\n  hosts:\n    n[0:999][0:999][0:999]:\n", "100,000 hosts", id="ranges"),
        pytest.param(HEAD + "    x: " + "[" * 100_000, "64 levels", id="depth"),
        pytest.param(HEAD + "#" * (17 << 20), "16 MiB", id="size"),
    ],
)
def test_a_file_past_a_limit_is_refused(project, text, limit):
    project.write("inventory.yaml", text.encode())
    error = refusal(project)
    assert "inventory.yaml" in error
    assert limit in error


def test_templates_that_would_make_huge_values_are_refused(project):
    project.inventory("box", roles=["mine"])
    project.role([{"template": {"src": f"t{number}.j2", "dest": "/x"}} for number in range(len(TOO_LARGE))])
    for number, template in enumerate(TOO_LARGE):
        project.write(f"roles/mine/templates/t{number}.j2", template.encode())
    error = refusal(project)
    for number, template in enumerate(TOO_LARGE):
        assert f"/t{number}.j2:" in error, template
    assert error.count("limit of") == len(TOO_LARGE)


@pytest.mark.parametrize("template", TOO_SLOW, ids=lambda text: text[-40:])
def test_a_template_past_a_limit_is_refused(project, template):
    project.inventory("box", roles=["mine"])
    project.role("- template: {src: a.j2, dest: /x}")
    project.write("roles/mine/templates/a.j2", template.encode())
    assert "a.j2:" in refusal(project)


def test_a_slow_variable_is_refused_once_for_all_hosts_and_tasks(project):
    project.inventory("n[1:50]", roles=["mine"], slow=NESTED)
    project.role([{"command": "echo {{ slow }}"}] * 5)
    assert "inventory.yaml:" in refusal(project)


@pytest.mark.parametrize("doubled", ["{{ PREVIOUS }}{{ PREVIOUS }}", ["{{ PREVIOUS }}"] * 2], ids=["text", "lists"])
def test_variables_that_double_each_other_are_refused(project, doubled):
    variables = {"v0": "x"}
    for number in range(1, 41):
        if isinstance(doubled, str):
            variables[f"v{number}"] = doubled.replace("PREVIOUS", f"v{number - 1}")
        else:
            variables[f"v{number}"] = [text.replace("PREVIOUS", f"v{number - 1}") for text in doubled]
    project.inventory("box", cuda="{{ v40 }}", **variables)
    assert "inventory.yaml:" in refusal(project)


def test_the_search_for_secrets_in_a_large_value_counts_against_the_time(project):
    table = {f"SomeLongKeyInCamelCase{number}WithManyWordsInItsName": "x" for number in range(5000)}
    project.inventory("box", roles=["mine"], table=table, tables=["{{ table }}"] * 300)
    project.role([{"command": "echo {{ tables | length }}"}])
    assert "limit of" in refusal(project)


@pytest.mark.parametrize(
    ("name", "head", "line"),
    [
        ("inventory.yaml", "all:\n hosts:\n  box:\n vars:\n", "  v{}: 1\n"),
        ("group_vars/all.yaml", "", "v{}: 1\n"),
        ("hosts.ini", "box\n[all:vars]\n", "v{}=1\n"),
    ],
    ids=["yaml", "group_vars", "ini"],
)
def test_very_many_variables_are_refused(project, name, head, line):
    project.inventory("box")
    project.write(name, (head + "".join(map(line.format, range(750_000)))).encode())
    inventory = name if name.endswith("ini") else "inventory.yaml"
    assert name in refusal(project, inventory)


def test_a_range_of_hosts_with_many_variables_is_refused(project):
    project.write("inventory.yaml", {"all": {"hosts": {"n[1:99999]": {f"v{n}": 1 for n in range(999)}}}})
    assert "200,000" in refusal(project)


def test_a_slow_pattern_in_a_file_edit_is_stopped():
    task = LineInFile(origin=None, path="/x", regexp="^(a|aa)+$", line="b")
    with pytest.raises(HostError, match="limit of"):
        task.edit("a" * 39 + "!\n")


def test_large_real_use_is_within_the_limits(project):
    hosts = "{% for name in groups.all %}{{ hostvars[name].inventory_hostname }} {% endfor %}"
    grown = "{% set n = namespace(l=[]) %}{% for i in range(5000) %}{% set n.l = n.l + [i] %}{% endfor %}{{ n.l }}"
    project.inventory("n[1:2000]", roles=["mine"], names=hosts, grown=grown)
    project.role([{"lineinfile": {"path": "/x", "line": "{{ item }} {{ names | length }}"}, "loop": "{{ grown }}"}])
    assert "no errors" in project.run("validate", "-l", "n1").out


def test_a_huge_loop_is_refused(project):
    project.inventory("box", roles=["mine"])
    project.role([{"command": "echo {{ item }}", "loop": "{{ range(99999) | list * 4 }}"}])
    assert "20,000" in refusal(project)
