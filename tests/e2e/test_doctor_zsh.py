"""`doctor` and `verify` for an account whose shell is not bash. zsh is Debian's."""

import shlex

import pytest

from provision.doctor.judging import advice
from tests.e2e.by_hand import doctor, notes
from tests.e2e.conftest import HEALTHY_SETTINGS
from tests.e2e.remedies import WORK, Case, check_case, each, in_bashrc
from tests.e2e.test_doctor_shell import STUBS, stub_libcuda


@pytest.fixture(scope="module")
def host_with_zsh(host_of_the_module):
    host_of_the_module.apt("install zsh")
    return host_of_the_module


@pytest.fixture
def zsh(host_with_zsh, project):
    host = host_with_zsh
    host.root("chsh -s /usr/bin/zsh lab && rm -f /home/lab/.z*")
    project.inventory("box", **HEALTHY_SETTINGS)
    project.apply()
    return host


def in_zshrc(line):
    return f"echo '# mine' >> ~/.zshrc; print -r -- {shlex.quote(line)} >> ~/.zshrc"


def guard_the_exec(host, project):
    guard = doctor(project)["broken"]["remedy"].split("`")[1]
    host.sh(f"rm .zshrc; {in_zshrc(f'{guard} exec sh')}")


def bash_goes_on_to_zsh(line):
    return f"sudo chsh -s /bin/bash lab; rm .zshenv; {in_bashrc(line)}"


def change_the_shell(host, project):
    [remedy] = [link["remedy"] for link in doctor(project, expect=None)["links"] if link["remedy"]]
    host.sh(remedy.split("`")[1])
    project.apply()


CASES = [
    Case(
        "bash is replaced by zsh",
        bash_goes_on_to_zsh("exec zsh"),
        "shell (lab)",
        "replaces or ends the shell, in /home/lab/.bashrc:",
        advice.CHANGE_TO_ZSH_OR_GUARD,
        by_hand=change_the_shell,
        undo="sed -i '$d' .bashrc",
    ),
    Case(
        "bash is replaced by zsh in a terminal",
        bash_goes_on_to_zsh("if [ -t 1 ]; then exec zsh; fi"),
        "shell (lab)",
        ["not proven: in a terminal, /home/lab/.bashrc:", "may go on to zsh"],
        advice.CHANGE_TO_ZSH,
        "note",
        by_hand=change_the_shell,
        undo="sed -i '$d' .bashrc",
    ),
    Case(
        "the path array is replaced",
        in_zshrc("path=(/usr/bin /bin)"),
        "shell (lab)",
        "since /home/lab/.zshrc:2 replaces the whole PATH",
        advice.KEEP_PATH,
        "note",
        by_hand="sed -i 's/)$/ $path)/' .zshrc",
    ),
    Case(
        "a parse error above conda's lines",
        f"echo > .zshenv; {in_zshrc('fi')}; miniforge3/bin/conda init -q zsh",
        "env work",
        "a start-up file is read only as far as /home/lab/.zshrc:2",
        None,
        fails_verify=False,
    ),
    Case(
        "the stub libcuda on LD_LIBRARY_PATH",
        stub_libcuda(in_zshrc(f"export EDITOR=vi LD_LIBRARY_PATH=/usr/local/lib:{STUBS}:/opt/none PAGER=less")),
        "shell (lab)",
        f"LD_LIBRARY_PATH has {STUBS} (set in /home/lab/.zshrc:2)",
        advice.REMOVE_ENTRY,
        is_slow=False,
    ),
    Case(
        "a variable in a folder that ZDOTDIR names",
        "echo 'ZDOTDIR=~/.zdot' >> .zshenv; mkdir .zdot; echo 'export CUDA_VISIBLE_DEVICES=7' > .zdot/.zprofile",
        "shell (lab)",
        "CUDA_VISIBLE_DEVICES=7 (set in /home/lab/.zdot/.zprofile:1) hides every GPU",
        advice.REMOVE_SETTING,
        undo="rm -r .zdot",
    ),
    Case(
        "an alias for python",
        in_zshrc("alias python=/usr/bin/python3"),
        "env work",
        "`python` is an alias or a function (set in /home/lab/.zshrc:2)",
        advice.REMOVE_SETTING,
    ),
    Case(
        "a limit",
        in_zshrc("ulimit -v 900000"),
        "shell (lab)",
        "`ulimit -v` limits the virtual memory to 900000 (set in /home/lab/.zshrc:2)",
        advice.REMOVE_SETTING,
    ),
    Case(
        "another nvcc in the path array",
        "mkdir -p old/bin; printf '#!/bin/sh\\necho release 11.8,' > old/bin/nvcc; chmod +x old/bin/nvcc; "
        + in_zshrc("path=(/home/lab/old/bin $path)"),
        "shell (lab)",
        "nvcc is /home/lab/old/bin/nvcc (set in /home/lab/.zshrc:2)",
        advice.REMOVE_ENTRY,
        "note",
        undo="rm -r old",
    ),
    Case(
        "conda is set up for bash alone",
        "echo > .zshenv",
        "env work",
        "sets conda up",
        advice.INIT_CONDA,
        fails_verify=False,
    ),
    Case(
        "a start-up file replaces the shell",
        in_zshrc("exec sh"),
        "shell (lab)",
        "replaces or ends the shell, in /home/lab/.zshrc:2",
        advice.GUARD_EXEC,
        by_hand=guard_the_exec,
    ),
]


@each(CASES)
def test_the_cause_is_named_and_its_remedy_works(case, zsh, project):
    check_case(case, zsh, project)


def test_a_healthy_account_gets_no_alarm_from_a_bashrc_that_it_never_reads(zsh, project):
    zsh.sh("echo 'export CUDA_VISIBLE_DEVICES=7' >> .bashrc")
    zsh.sh(in_zshrc("setopt extended_glob no_unset; autoload -U compinit; compinit; echo Welcome; set -x"))
    try:
        for given in ("box", "inventory.yaml"):
            found = doctor(project, host=given, expect=0)
            assert found["verdict"] == "healthy", found["links"]
        assert found["loaded"]["env work"]["torch"].startswith(WORK)
        project.run("verify")
    finally:
        zsh.sh("cp saved/.bashrc .")


@pytest.mark.real
def test_a_parse_error_is_named(zsh, project):
    zsh.sh(in_zshrc("fi"))
    assert "zsh stops reading a start-up file part of the way: /home/lab/.zshrc:2" in notes(doctor(project, expect=0))


def test_with_zsh_guarded_in_bashrc_the_checks_run_and_doctor_says_what_they_leave_out(zsh, project):
    zsh.sh(bash_goes_on_to_zsh("exec zsh"))
    try:
        guard = doctor(project)["broken"]["remedy"].split("`")[-2]
        zsh.sh(f"sed -i '$d' .bashrc; {in_bashrc(f'{guard} exec zsh')}")
        project.run("verify")
        assert "may go on to zsh; all was tried in bash" in notes(doctor(project, expect=3))
    finally:
        zsh.sh("sed -i '$d' .bashrc")


@pytest.mark.real
def test_a_shell_that_is_not_installed_is_not_gone_on_to(zsh, project):
    zsh.sh(in_zshrc("[ -t 1 ] && [ -x /bin/tcsh ] && exec tcsh"))
    assert doctor(project, expect=0)["verdict"] == "healthy"


def test_an_account_with_another_shell_is_not_called_healthy_on_the_word_of_bash(host_with_zsh, project):
    host_with_zsh.root("ln -sf /bin/bash /usr/local/bin/fish && chsh -s /usr/local/bin/fish lab")
    assert "its shell is fish, whose start-up files were not tried" in notes(doctor(project, expect=3))


@pytest.mark.real
def test_a_shell_that_is_not_installed_is_named(host_with_zsh, project):
    host_with_zsh.root("chsh -s /bin/bash lab; usermod -s /opt/gone/zsh guest")
    project.inventory("box", gpu_users=["guest"], roles=["verify"])
    try:
        assert "its shell does not start" in doctor(project, host="inventory.yaml")["broken"]["evidence"]
    finally:
        host_with_zsh.root("usermod -s /bin/bash guest")
