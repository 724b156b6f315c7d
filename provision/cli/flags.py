"""The flags that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError, _ActionsContainer

Flags = _ActionsContainer  # a parser, or a group of its flags


def whole_number(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError("give a whole number")
    return int(text)


def positive_number(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError("give a whole number, 1 or more")
    return int(text)


def add_switch(parser: Flags, *names: str, help: str) -> None:
    """Add a flag that takes no value."""
    parser.add_argument(*names, action="store_true", help=help)


def add_repeatable(parser: Flags, *names: str, metavar: str, help: str, dest: str | None = None) -> None:
    """Add a flag that may be given several times. Its values are collected in a list."""
    parser.add_argument(*names, action="append", default=[], metavar=metavar, help=help, dest=dest)


def add_inventory(parser: ArgumentParser, help: str = "an Ansible inventory, or after -i a playbook") -> None:
    parser.add_argument("inventory", nargs="?", metavar="INVENTORY", help=help)
    _add_limit(parser)
    add_input_and_output(parser)
    _add_ansible_flags(parser)


def add_inventory_or_host(parser: ArgumentParser) -> None:
    add_inventory(parser, help="an inventory, one host as user@host, or after -i a playbook")


def _add_ansible_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("as in Ansible")
    add_repeatable(
        group, "-i", "--inventory", dest="inventories", metavar="INVENTORY", help="a file, a folder, or host1,host2,"
    )
    group.add_argument("--playbook-dir", metavar="FOLDER", help="with no playbook: read group_vars and host_vars here")
    group.add_argument("-u", "--user", metavar="USER", help="log in as this account, unless ansible_user is set")
    group.add_argument("--private-key", "--key-file", metavar="FILE", help="log in with this key")
    group.add_argument("-c", "--connection", choices=("ssh", "local"), help="unless ansible_connection is set")
    add_switch(group, "-b", "--become", help="run as root, unless a play or task says otherwise")
    group.add_argument("--become-user", metavar="USER", help="become this account in the place of root")
    add_switch(group, "--force-handlers", help="run the notified handlers even after a task has failed")
    add_vault(group)


def add_vault(parser: Flags) -> None:
    add_switch(parser, "-J", "--ask-vault-pass", "--ask-vault-password", help="ask for the vault password")
    add_repeatable(
        parser, "--vault-password-file", "--vault-pass-file", metavar="FILE", help="a file or script that gives it"
    )
    add_repeatable(parser, "--vault-id", metavar="LABEL@SOURCE", help="one of several, from a file or from `prompt`")


def _add_limit(parser: ArgumentParser) -> None:
    parser.add_argument("-l", "--limit", metavar="PATTERN", help="work only on these hosts or groups")


def add_input_and_output(parser: ArgumentParser) -> None:
    parser.add_argument("--lock", metavar="FILE", help="the lock file (default: the inventory's name with .lock)")
    add_repeatable(
        parser, "-e", "--extra-vars", metavar="KEY=VALUE", help="override a variable; @FILE reads several from a file"
    )
    add_json(parser)
    parser.add_argument(
        "-v", "--verbose", action="count", default=0, help="show every detail and check, and all command output"
    )


def add_json(parser: ArgumentParser) -> None:
    add_switch(parser, "--json", help="print one JSON document on standard output")


def add_tags(parser: ArgumentParser) -> None:
    add_repeatable(parser, "-t", "--tags", metavar="TAGS", help="run only the tasks with these tags or roles")
    add_repeatable(parser, "--skip-tags", metavar="TAGS", help="leave out the tasks with these tags or roles")


def add_connection(parser: ArgumentParser) -> None:
    parser.add_argument("-F", dest="ssh_config", metavar="SSH_CONFIG", help="use this SSH config file")
    add_switch(parser, "-k", "--ask-pass", help="ask for the SSH password")
    add_switch(parser, "-K", "--ask-become-pass", help="ask for the sudo password")
    add_repeatable(parser, "--new-host-key", metavar="HOST", help="accept that this host's SSH key has changed")
    parser.add_argument(
        "-f", "--forks", type=positive_number, metavar="N", help="work on N hosts at a time (default: 20)"
    )


def add_local(parser: ArgumentParser) -> None:
    add_switch(parser, "--local", help="work only on this machine, without SSH")
    parser.add_argument(
        "--as", dest="own_name", metavar="HOST", help="with --local: which of the inventory's hosts this machine is"
    )


def add_consent(parser: ArgumentParser) -> None:
    """Add the flags that say how far a command may go in changing hosts."""
    add_switch(parser, "-y", "--yes", help="do not ask, and allow disruptive changes")
    when_busy = parser.add_mutually_exclusive_group()
    when_busy.add_argument("--wait", action="store_true", help="wait for GPU jobs to end and other users to log out")
    when_busy.add_argument(
        "--force", action="store_true", help="go on despite GPU jobs, other users and programs that block a reboot"
    )
    parser.add_argument(
        "--serial",
        type=positive_number,
        metavar="N",
        help="take at most N hosts out of service at a time, and stop after a failure",
    )
    add_switch(parser, "--no-reboot", help="never reboot; exit with 3 if a reboot is due")
    add_dry_run(parser, help="show the plan and change nothing")


def add_dry_run(parser: ArgumentParser, help: str) -> None:
    parser.add_argument("-C", "--check", "--dry-run", dest="dry_run", action="store_true", help=help)


def add_locked(parser: ArgumentParser) -> None:
    add_switch(parser, "--locked", help="stop if the lock does not match the inventory")


def add_diff(parser: ArgumentParser) -> None:
    add_switch(parser, "-D", "--diff", help="show the contents of private files in diffs too")
