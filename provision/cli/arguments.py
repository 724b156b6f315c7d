"""The command line."""

import argparse

from provision import __version__

_EPILOG = """\
examples:
  provision plan lab.yaml               show what would change
  provision apply lab.yaml              change it, reboot once, verify
  provision update lab.yaml             install the system's updates, and keep the GPU working
  provision doctor me@workstation       why can't my framework see the GPU?
  provision COMMAND --help              that command's flags and examples

exit status:
  0 done   1 a host failed   2 bad input, nothing touched
  3 work remains   4 a host was unreachable   130 interrupted"""
_EXAMPLES = {
    "apply": (
        "lab.yaml -K",
        "upgrade.plan --serial 2 --wait",
        "mine.yaml -k -K --new-host-key workstation",
        "/shared/lab.yaml --local --locked",
    ),
    "plan": ("lab.yaml --limit ws-1", "lab.yaml -e cuda=13.0 --out upgrade.plan", "lab.yaml --exit-code"),
    "update": ("lab.yaml --dry-run", "lab.yaml --yes --serial 4 --wait"),
    "lock": ("lab.yaml", "lab.yaml --update --only driver"),
    "capture": ("me@workstation -o mine.yaml", "--local"),
    "rollback": ("lab.yaml --limit ws-1", "lab.yaml --partial"),
    "history": ("lab.yaml", "lab.yaml --limit ws-1 -v"),
    "prune": ("lab.yaml --dry-run", "lab.yaml --keep 1 --yes"),
    "status": ("lab.yaml", "me@workstation"),
    "doctor": ("me@workstation", "--local --env research"),
    "verify": ("lab.yaml --json",),
    "resolve": ("--gpu 1080ti --os ubuntu16.04 tensorflow==1.8.0", "--gpu rtx4090 --file environment.yml"),
    "validate": ("lab.yaml",),
    "inventory": ("lab.yaml --limit ws-1 -v",),
    "schema": ("> inventory.schema.json", "tasks > tasks.schema.json"),
    "completion": ("bash > ~/.provision-completion.bash", "fish > ~/.config/fish/completions/provision.fish"),
}


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("give a whole number, 1 or more")
    return int(text)


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError("give a whole number")
    return int(text)


def _add_input_flags(parser: argparse.ArgumentParser, takes: str | None) -> None:
    add = parser.add_argument
    if takes:
        add("inventory", metavar="INVENTORY", help=takes)
        add("-l", "--limit", metavar="PATTERN", help="only these hosts or groups")
    add("--lock", metavar="FILE", help="the lock (default: the inventory's name, with .lock)")
    add(
        "-e",
        "--extra-vars",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override a variable; or @FILE",
    )
    add("--json", action="store_true", help="print one JSON document on stdout")
    add("-v", "--verbose", action="count", default=0, help="show more detail, and all command output")


def _add_change_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-y", "--yes", action="store_true", help="do not ask, and allow disturbing a stack that works")
    in_the_way = parser.add_mutually_exclusive_group().add_argument
    in_the_way("--wait", action="store_true", help="wait for GPU jobs to end and other users to leave")
    in_the_way("--force", action="store_true", help="go on despite GPU jobs, other users and inhibitors")
    add("--serial", type=_positive, metavar="N", help="at most N hosts out of service; stop after a failure")
    add("--no-reboot", action="store_true", help="do all else, and exit with 3 if a reboot is due")
    add("-C", "--check", "--dry-run", dest="dry_run", action="store_true", help="show the plan, and stop")


def _add_host_flags(parser: argparse.ArgumentParser, has_tags: bool) -> None:
    add = parser.add_argument
    if has_tags:
        add("-t", "--tags", action="append", default=[], metavar="TAGS", help="only these tags or roles")
        add("--skip-tags", action="append", default=[], metavar="TAGS", help="not these tags or roles")
    add("-F", dest="ssh_config", metavar="SSH_CONFIG", help="use this SSH config file")
    add("-k", "--ask-pass", action="store_true", help="ask for the SSH password")
    add("-K", "--ask-become-pass", action="store_true", help="ask for the sudo password")
    add("--new-host-key", action="append", default=[], metavar="HOST", help="accept this host's changed key")
    add("-f", "--forks", type=_positive, default=20, metavar="N", help="hosts at a time (default 20)")


def _add_resolve_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("specs", nargs="*", metavar="SPEC", help="such as torch, tensorflow==1.8.0, 'jax>=0.6' or a wheel's URL")
    add("--gpu", action="append", default=[], metavar="CARD", help="a name, sm_86, a PCI id or none; may repeat")
    add("--os", metavar="SYSTEM", help="such as ubuntu22.04 or windows")
    add("--driver", metavar="VERSION", help="the driver that you have or want")
    add("--cuda", metavar="VERSION", help="the toolkit; or several, with commas")
    add("--cudnn", metavar="VERSION", help="the toolkit's cuDNN")
    add("--python", metavar="VERSION", help="the env's Python")
    add("--file", metavar="FILE", help="an environment.yml or requirements.txt")
    add("--source", metavar="SOURCE", help="pip, or the conda channel for the frameworks")
    add("--mirror", metavar="PRESET", help="write the commands for this mirror")
    add("--tables", metavar="FILE", help="your own rows (default: ./provision-tables.yaml)")
    add("--json", action="store_true", help="print one JSON document on stdout")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="provision",
        description="Take Ubuntu GPU hosts from bare to a verified deep-learning stack over SSH.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"provision {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def plain(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog="\n".join(["examples:", *(f"  provision {name} {rest}" for rest in _EXAMPLES[name])]),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    def command(
        name: str, summary: str, connects: bool, takes: str | None = "an Ansible inventory, YAML or INI"
    ) -> argparse.ArgumentParser:
        sub = plain(name, summary)
        _add_input_flags(sub, takes)
        if connects:
            _add_host_flags(
                sub, has_tags=name not in ("update", "rollback", "lock", "capture", "doctor", "history", "prune")
            )
        return sub

    parser.set_defaults(
        dry_run=False,
        exit_code=False,
        out=None,
        markdown=False,
        tags=[],
        skip_tags=[],
        locked=False,
        local=False,
        own_name=None,
        diff=False,
    )
    apply = command("apply", "plan, ask once on a terminal, change, verify", True, "an inventory, or a saved plan")
    _add_change_flags(apply)
    plan = command("plan", "show what apply would change, and change nothing", True)
    plan.add_argument("--exit-code", action="store_true", help="exit with 3 if there are changes")
    plan.add_argument("-o", "--out", metavar="FILE", help="save the plan, for `provision apply FILE`")
    plan.add_argument("--markdown", action="store_true", help="print it for a pull request")
    plan.set_defaults(dry_run=True)
    for each in (apply, plan):
        each.add_argument("--locked", action="store_true", help="refuse a lock that does not match the inventory")
    update = command("update", "install pending updates, kernel included, and verify", True)
    _add_change_flags(update)
    lock = command("lock", "record the exact versions beside the inventory", True)
    lock.add_argument("--update", action="store_true", help="choose the newest that the inventory allows")
    only = "with --update: driver, cuda, cudnn or an env's name"
    lock.add_argument("--only", action="append", default=[], metavar="PART", help=only)
    capture = command("capture", "write an inventory and its lock from live hosts", True, None)
    which = capture.add_mutually_exclusive_group().add_argument
    which("hosts", nargs="*", default=[], metavar="HOST", help="user@host, or a name that ssh knows")
    which("--local", action="store_true", help="read this machine")
    capture.add_argument("-o", "--output", metavar="FILE", help="the inventory (default: print it, with no lock)")
    rollback = command("rollback", "undo the last apply, and verify", True)
    _add_change_flags(rollback)
    rollback.add_argument("--edits", choices=("keep", "discard"), help="what to do with changes made since that apply")
    rollback.add_argument("--partial", action="store_true", help="leave the packages that no repository has any more")
    for each in (apply, plan, update, rollback):
        each.add_argument("-D", "--diff", action="store_true", help="show the contents of private files too")
    history = command("history", "list what rollback can undo, and the space that is kept", True)
    prune = command("prune", "free the space of rollback records and download caches", True)
    prune.add_argument("--keep", type=_count, default=0, metavar="N", help="keep the last N records (default 0)")
    prune.add_argument("--saved", action="store_true", help="also delete people's files that were moved aside")
    prune.add_argument("-y", "--yes", action="store_true", help="do not ask")
    prune.add_argument("-C", "--check", "--dry-run", dest="dry_run", action="store_true", help="list it, and stop")
    status = command("status", "one line for each host", True, None)
    status.set_defaults(dry_run=True)
    doctor = command("doctor", "say why a framework cannot see the GPU", True, None)
    for each in (status, doctor):
        each.add_argument("inventory", nargs="?", metavar="INVENTORY", help="an inventory, or user@host")
        each.add_argument("-l", "--limit", metavar="PATTERN", help="only these hosts or groups")
    doctor.add_argument("--env", action="append", default=[], metavar="NAME", help="only this conda env")
    verify = command("verify", "prove that each host's stack works", True)
    for each in (apply, plan, update, verify, status, rollback, doctor, history, prune):
        each.add_argument("--local", action="store_true", help="only this machine, with no SSH")
        each.add_argument("--as", dest="own_name", metavar="HOST", help="with --local: the host that this machine is")
    _add_resolve_flags(plain("resolve", "say which versions fit together, offline"))
    command("validate", "report every input error, without connecting", False)
    listing = command("inventory", "list hosts, groups and variables, without connecting", False)
    listing.add_argument("--show-secrets", action="store_true", help="print passwords, tokens and keys too")
    schema = plain("schema", "print a JSON Schema, for editors")
    kinds = ("inventory", "variables", "tasks")
    schema.add_argument("of", nargs="?", choices=kinds, default=kinds[0], help="the kind of file (default: inventory)")
    plain("completion", "print a shell's completion script").add_argument("shell", choices=("bash", "zsh", "fish"))
    return parser
