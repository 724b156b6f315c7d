"""Which start-up lines `doctor` takes to run only in a terminal."""

from pathlib import Path

import pytest

from provision.doctor.reading.terminal_lines import terminal_lines


def found_in(text, tried_shell="bash"):
    return [f"{line.place} {line.shell or line.variable}" for line in terminal_lines("rc", text, tried_shell)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("if [ -t 1 ]; then exec zsh; fi", "rc:1 zsh"),
        ("if test -t 1; then\n  exec /usr/bin/zsh -l\nfi", "rc:2 zsh"),
        ("[[ -t 0 && -x /bin/fish ]] && SHELL=/bin/fish exec fish", "rc:1 fish"),
        ('[ -n "$BASH_EXECUTION_STRING" ] || exec zsh # mine', "rc:1 zsh"),
        ('tty -s && exec "$(command -v zsh)" --login', "rc:1 zsh"),
        ('if [ -n "$SSH_TTY" ]\nthen\n  zsh\nfi\r\n', "rc:3 zsh"),
        ('if [ "$TERM" != dumb ]; then\n  exec $HOME/bin/zsh\nfi', "rc:2 zsh"),
        ('if [ -z "$STAY" ]; then\n  exec zsh\nfi', "rc:2 zsh"),
        ("ls\n/bin/zsh", "rc:2 zsh"),
        ('if [ -t 1 ]; then export CUDA_VISIBLE_DEVICES=""; fi', "rc:1 CUDA_VISIBLE_DEVICES"),
        ("if [ -t 1 ]; then\n  if true; then ls; fi\n  PYTHONPATH=/x\nfi", "rc:3 PYTHONPATH"),
        ("if false; then\n  ls\nelif [ -t 1 ]; then\n  LD_PRELOAD=x\nfi", "rc:4 LD_PRELOAD"),
        ("f() {\n  ls\n}\n[ -t 0 ] || return\nexport PATH=/opt/cuda/bin:$PATH", "rc:5 PATH"),
    ],
)
def test_a_line_that_matters_is_found(text, expected):
    assert found_in(text) == [expected]


@pytest.mark.parametrize(
    "text",
    [
        "export CUDA_HOME=/usr/local/cuda",
        "# [ -t 1 ] && exec zsh",
        "export GPG_TTY=$(tty)\nexport CUDA_HOME=/x",
        "tty -s && mesg n || true\nexport CUDA_HOME=/x",
        "if [ -t 1 ]; then\n  stty -ixon\n  PATH=$PATH:~/.fzf/bin\nfi\nexport CUDA_HOME=/x",
        "if [ -t 1 ]; then bind 'set bell-style none'; fi\nexport CUDA_HOME=/x",
        '[ -t 1 ] && eval "$(starship init zsh)"',
        "[ -t 1 ] && command -v zsh && echo try zsh",
        "[ -t 1 ] && zsh ~/greeting.zsh",
        '[ -n "$SSH_TTY" ] && exec tmux new -A',
        "[ -t 1 ] && exec bash",
        "colour() {\n  [ -t 1 ] || return\n}\nexport CUDA_HOME=/x",
        "colour() { [ -t 1 ] || return; }\nexport CUDA_HOME=/x",
        "fi\nfi",
        "case $0 in\n  zsh) ;;\n  fish|tcsh|nu) ls;;\nesac",
        "SHELL=/bin/zsh\nexport MY=/bin/zsh",
        "alias up='curl -s site/install | zsh'",
        "z() {\n  zsh\n}",
    ],
)
def test_other_lines_raise_no_alarm(text):
    assert found_in(text) == []


@pytest.mark.parametrize("name", [".bashrc", ".profile"])
def test_a_distributions_own_file_has_no_test_that_covers_what_is_added_to_it(name):
    text = Path("/etc/skel", name).read_text()
    assert found_in(f"{text}\nexport CUDA_HOME=/x\n") == []
