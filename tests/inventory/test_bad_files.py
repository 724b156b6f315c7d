"""A file that cannot be read as it was meant exits 2 with a place, a cause and a hint, before any connection."""

import pytest

from provision.inventory.yaml_file import parse_yaml
from provision.model.errors import InputError

BAD_YAML = {
    "tabs": (2, b"all:\n\thosts:\n"),
    "a host given twice": (4, b"all:\n  hosts:\n    a:\n    a:\n"),
    "a misspelt section": (2, b"all:\n  host:\n    a:\n"),
    "a list of hosts": (2, b"all:\n  hosts:\n    - a\n"),
    "a full-width colon": (1, "all:\n  hosts\uff1a\n".encode()),
    "a group inside itself": (5, b"a:\n  children:\n    b:\n      children:\n        a:\n"),
    "an empty range": (3, b"all:\n  hosts:\n    n[3:1]:\n"),
    "a command as a host": (3, b"all:\n  hosts:\n    a$(id):\n"),
    "pasted from markdown": (1, b"```yaml\nall:\n```\n"),
    "bad indentation": (4, b"all:\n  hosts:\n    a:\n   b:\n"),
    "cut off in a quote": (3, b"all:\n  hosts:\n    a: {note: 'two wo"),
    "cut off in a name": (4, b"all:\n  hosts:\n    a:\n  va"),
    "GBK": (2, "all:\n  # 实验室\n".encode("gbk")),
    "Windows-1252 after a byte order mark": (2, b"\xef\xbb\xbfall:\n\xe9:\n"),
    "UTF-16 cut off in a character": (2, "all:\n  hosts:".encode("utf-16")[:-1]),
    "NUL bytes": (2, b"all:\n  hosts:\0\0"),
}
BAD_INI = {
    "a word with no value": (2, b"[a]\nbox port\n"),
    "a comment after a value": (3, b"box\n[all:vars]\nmirror=tuna  # near\n"),
    "a misspelt section type": (1, b"[a:var]\n"),
    "a misspelt group": (3, b"[gpus]\nbox\n[gpu:vars]\nx=1\n"),
    "an open quote": (2, b"[a]\nbox x='open\n"),
}


@pytest.mark.parametrize("case", BAD_YAML)
def test_a_bad_yaml_file(lab, refusal, case, snapshot):
    line, content = BAD_YAML[case]
    lab.write("i.yaml", content)
    assert refusal(f"i.yaml:{line}", inventory="i.yaml") == snapshot


@pytest.mark.parametrize("case", BAD_INI)
def test_a_bad_ini_file(lab, refusal, case, snapshot):
    line, content = BAD_INI[case]
    lab.write("i.ini", content)
    assert refusal(f"i.ini:{line}", inventory="i.ini") == snapshot


@pytest.mark.parametrize(("content", "phrase"), [(b"", "no hosts"), (b"- hosts: all\n", "playbook")])
def test_a_file_that_is_no_inventory(lab, refusal, content, phrase):
    lab.write("i.yaml", content)
    assert phrase in refusal("i.yaml:1", inventory="i.yaml")


def test_a_missing_inventory(refusal, snapshot):
    assert refusal("gone.yaml", inventory="gone.yaml") == snapshot


def test_wherever_a_file_is_cut_off_a_syntax_error_says_so():
    text = "format: 1\nhosts:\n  实验室:\n    pip: {six: '1.16', tomli: \"2.0\"}\n    conda: [a, b]\n    python: 3.12\n"
    hints = []
    for length in range(len(text)):
        try:
            parse_yaml(text[:length], "lab.lock")
        except InputError as error:
            if error.problems[0].message.startswith("YAML syntax"):
                hints.append(error.problems[0].hint)
    assert len(hints) > 40
    assert [hint for hint in hints if "seems to be cut off" not in hint] == []


@pytest.mark.parametrize(
    ("lines", "line"),
    [
        ("ws-1: {cuda:11.8, reboot:never}", 3),
        ("ws-1: {cuda\uff1a11.8, reboot\uff1anever}", 3),
        ("ws-1: {cuda:\xa011.8}", 3),
        ("ws-1: {cuda\u223611.8}", 3),
        ("ws-1: {cuda=11.8}", 3),
        ("ws-1: {cuda 11.8}", 3),
        ("ws-1: {\uff43\uff55\uff44\uff41: 11.8}", 3),
        ("ws-1: {re\u2060bo\u2060ot: never}", 3),
        ("ws-1: {reb\u043e\u043et: never}", 3),
        ("ws-1: {mine: {port:80}}", 3),
        ("ws-1:\n    vars:\n      reboot: never", 4),
        ("ws-1:\n    children:\n      gpus:", 4),
        ("ws-1:\n    envs:\n      work: {python: 3.12}", 4),
        ("ws-1:\n    driver: {version: 580}", 4),
        ("ws-1:\n      vars:\n        reboot: never", 4),
        ("ws-1:\n      ws-2:\n        reboot: never", 4),
        ("ws-1:\n  vars:\n    hosts:\n      ws-2:", 5),
    ],
)
def test_a_line_that_would_be_ignored(lab, refusal, lines, line, snapshot):
    lab.write("inventory.yaml", f"all:\n  hosts:\n    {lines}\n".encode())
    assert refusal(f"inventory.yaml:{line}") == snapshot


def test_a_framework_outside_an_env(lab, refusal):
    lab.write("inventory.yaml", "all:\n  hosts:\n    ws-1: {torch: 2.7}\n")
    assert "outside an env" in refusal("inventory.yaml:3")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("group_vars/all.yaml", "vars:\n  reboot: never\n"),
        ("host_vars/box.yaml", "{reboot:never}\n"),
        ("host_vars/Box.yaml", "reboot: never\n"),
    ],
)
def test_a_line_that_would_be_ignored_in_a_variable_file(lab, refusal, name, text, snapshot):
    lab.inventory("box")
    lab.write(name, text)
    assert refusal(f"{name}:1") == snapshot


@pytest.mark.parametrize("line", ["box cuda.version=11.8", "box \u200b\u200breboot=never"])
def test_a_line_that_would_be_ignored_in_an_ini_file(lab, refusal, line, snapshot):
    lab.write("hosts.ini", f"{line}\n".encode())
    assert refusal("hosts.ini:1", inventory="hosts.ini") == snapshot


def test_names_that_only_resemble_mistakes_are_left_alone(lab):
    text = """
        all:
          hosts: {gpu: , "n[1:2]": , web:2222: , mirror: {port: 80}, cuda: {ansible_host: a}}
          vars: {hosts: {db: 10.0.0.1}, my-name: x, 实验室: x, ports: {"80:80": }, extra_rules: [a]}
        own:
          vars: {torch: 2.7, envs: {work: {torch: "{{ torch }}"}}}
          hosts: {ws-1: }
    """
    lab.write("host_vars/ws-2.yaml", "reboot: never")
    lab.write("inventory.yaml", text)
    assert "no errors" in lab.run("validate").out
