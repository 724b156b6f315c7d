"""The command line behind scripts/sandbox."""

import argparse
import os
import sys

from . import Sandbox, SandboxError
from .sources import CHECKOUT


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/sandbox", description="Disposable Ubuntu GPU hosts.")
    parser.add_argument("--directory", default=CHECKOUT / ".sandbox", help="which sandbox (.sandbox)")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("up", help="start hosts (default: the lab)").add_argument("hosts", nargs="*")
    commands.add_parser("down", help="stop every host and discard its disk")
    commands.add_parser("wipe", help="give a host a fresh disk and host key").add_argument("host")
    ssh = commands.add_parser("ssh", help="log in to a host, or run a command there")
    ssh.add_argument("host")
    ssh.add_argument("words", nargs=argparse.REMAINDER)
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    sandbox = Sandbox(arguments.directory)
    if arguments.command == "up":
        sandbox.up(*arguments.hosts)
        print(f"Up: {', '.join(sandbox.hosts)}. SSH config: {os.path.relpath(sandbox.ssh_config)}")
    elif arguments.command == "down":
        sandbox.down()
    elif arguments.command == "wipe":
        sandbox.wipe(arguments.host)
    else:
        sandbox.require(arguments.host)
        os.execvp("ssh", ["ssh", "-F", str(sandbox.ssh_config), "--", arguments.host, *arguments.words])


if __name__ == "__main__":
    try:
        main()
    except SandboxError as error:
        sys.exit(f"sandbox: {error}")
