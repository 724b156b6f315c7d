"""`export` lines are read as bash reads them, and what `shell_exports` writes is read back the same."""

import random
import subprocess

import pytest

from provision.capture.shell_text import Export, exports_in
from provision.inventory.settings.exports import may_be_secret
from provision.model.exports import shell_lines
from provision.model.settings import ShellExport


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("export A=1", "1"),
        ("export A=1  # why", "1"),
        ("export A=1;", "1"),
        ("export A=a#b", "a#b"),
        ("export A=", ""),
        ("export A='two words'", "two words"),
        ("""export A="it's"'"'""", "it's\""),
        ("export A=~/bin:$A", "~/bin:$A"),
        ('export A="${HOME}/x"', "$HOME/x"),
        ('export A="$HOME"x', "${HOME}x"),
        ("export A=/usr/local/cuda/bin${A:+:${A}}", "/usr/local/cuda/bin:$A"),
        ("export A=$(nproc)", None),
        ('export A="$(nproc)"', None),
        ("export A=`nproc`", None),
        ("export A=${B:-1}", None),
        ("export A='$HOME'", None),
        ("export A=1 && run", None),
        ('export A="unclosed', None),
        ("export A=two\\ words", None),
    ],
)
def test_one_line(line, value):
    assert exports_in(line) == [Export("A", value)]


def test_several_exports_on_one_line():
    assert exports_in("export A=/data; export B=$A/runs && export C=$(id); export D=1") == [
        Export("A", "/data"),
        Export("B", "$A/runs"),
        Export("C", None),
        Export("D", None),
    ]


def test_only_the_exports_that_always_run_are_unconditional():
    text = """
case $- in
    *i*) ;;
      *) return;;
esac
if [ -r x ]; then . x; fi
export A=1 B=2
if [ "$(hostname)" = ws ]; then
export C=3
fi
proxy() {
    export D=4
}
# export E=5
for f in a b; do echo $f; done
export F=6
"""
    assert [(export.name, export.is_conditional) for export in exports_in(text)] == [
        ("A", False),
        ("B", False),
        ("C", True),
        ("D", True),
        ("F", False),
    ]


def value_in_bash(lines):
    script = "\n".join([*lines, 'printf %s "$A"'])
    return subprocess.run(["bash", "-c", script], env={"HOME": "/home/ann"}, capture_output=True, text=True).stdout


@pytest.mark.parametrize("seed", range(30))
def test_a_value_stays_text_and_is_captured_again(seed):
    pieces = ["a", " ", "'", '"', "`id`", "$(id)", ";", "\\", "#", "*", "é", "${HOME}", "&", "{{ x }}"]
    value = "".join(random.Random(seed).choices(pieces, k=6))
    lines = shell_lines(ShellExport("A", value))
    assert value_in_bash(lines) == value.replace("${HOME}", "/home/ann")
    [read] = exports_in("\n".join(lines))
    assert value_in_bash(shell_lines(ShellExport("A", read.value))) == value_in_bash(lines)


def test_exports_that_are_taken_back_quoted_or_inside_a_line():
    text = "export A=1\nunset A\ncat > x <<'END'\nexport B=1\nEND\nC=1; export C\n[ -d /x ] && export D=1\nexport E=1"
    assert exports_in(text) == [
        Export("A", "1"),
        Export("A", None, is_unset=True),
        Export("C", None, is_conditional=True),
        Export("D", None, is_conditional=True),
        Export("E", "1"),
    ]


@pytest.mark.parametrize(
    ("name", "value", "is_left_out"),
    [
        ("OPENAI", "sk-proj-abcdefghijklmnopqrstuvwxyz", True),
        ("SSHPASS", "hunter", True),
        ("DB_PASSPHRASE", "hunter", True),
        ("SLACK", "https://hooks.slack.com/services/T0/B0/abc", True),
        ("WANDB", "0123456789abcdef0123456789abcdef01234567", True),
        ("http_proxy", "bob:hunter@proxy.lab:3128", True),
        ("CURL_ARGS", "-s -u bob:hunter", True),
        ("http_proxy", "http://proxy.lab:3128", False),
        ("BACKUP", "bob@files.lab:/backup", False),
        ("TOKENIZERS_PARALLELISM", "false", False),
        ("CUDA_VISIBLE_DEVICES", "GPU-8932f937-d72c-4106-c12f-20bd9faed9f6", False),
        ("PYTORCH_CUDA_ALLOC_CONF", "max_split_size_mb:128,expandable_segments:True", False),
        ("HF_HOME", "/data/huggingface", False),
    ],
)
def test_what_may_be_a_secret_stays_on_the_host(name, value, is_left_out):
    assert may_be_secret(name, value) == is_left_out
