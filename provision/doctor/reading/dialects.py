"""What differs between bash and zsh, the two shells in which `doctor` logs in."""

from dataclasses import dataclass, replace

PROFILES = ("~/.bash_profile", "~/.bash_login", "~/.profile")  # bash reads only the first that exists
ZSH_FILES = (".zshenv", ".zprofile", ".zshrc", ".zlogin")


@dataclass(frozen=True)
class Dialect:
    name: str
    program: str
    skip_files: tuple[str, ...]  # the options with which it reads no start-up file
    print_path: str  # prints the path of a program, whatever alias or function has its name
    print_kind: str  # prints a text that ends in `alias` or `function` for one of those, and fails for no command
    traced_login: str  # does by hand what a login does, with each command printed after `+@FILE:LINE@ `


# Root's bash takes no PS4 from outside, so it is set here.
_TRACED_BASH_LOGIN = f"""PS4='+@${{BASH_SOURCE-}}:${{LINENO}}@ '; set -x
[ ! -r /etc/profile ] || . /etc/profile
for profile in {" ".join(PROFILES)}; do if [ -r $profile ]; then . $profile; break; fi; done
"""
# ~/.zshenv may move the other files, so ZDOTDIR is looked up for each.
_TRACED_ZSH_LOGIN = """PS4='+@%x:%I@ '; set -x
for provision_file in zshenv zprofile zshrc zlogin; do
  [ ! -r /etc/zsh/$provision_file ] || . /etc/zsh/$provision_file
  [ ! -r ${ZDOTDIR:-$HOME}/.$provision_file ] || . ${ZDOTDIR:-$HOME}/.$provision_file
done
"""

BASH = Dialect("bash", "bash", ("--noprofile", "--norc"), "builtin type -P", "builtin type -t", _TRACED_BASH_LOGIN)
ZSH = Dialect("zsh", "zsh", ("--no-rcs",), "builtin whence -p", "builtin whence -w", _TRACED_ZSH_LOGIN)


def dialect_for(login_shell: str) -> Dialect:
    """An account with any other shell is tried in bash."""
    if login_shell.endswith("/zsh"):
        return replace(ZSH, program=login_shell)
    return BASH
