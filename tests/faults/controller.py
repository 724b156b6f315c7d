"""The real command line, watched: it lists its changing operations, or meets a fault in one of them.

Usage: controller.py ORDER_JSON ARGUMENT...
"""

import errno
import json
import os
import signal
import socket
import sys
import threading
import time
from pathlib import Path

from provision.cli.main import main
from provision.transport.client import Agent
from tests.sandbox import Sandbox

LOOKS = {
    "describe",
    "describe_all",
    "find",
    "run",
    "boot",
    "account",
    "pci_devices",
    "environment",
    "environments",
    "env_contents",
}
LOOKS |= {"conda_installations", "lost_package_files", "filesystems", "sizes", "search", "env_record", "list_archive"}
LOOKS |= {"requested_packages", "processes_in", "holders", "gateway", "expect", "add_credentials", "end_downloads"}
LOOKS |= {"machine", "first_lines", "account_variables", "clock", "tool_files", "private_folder", "tunnel_send"}
LOOKS |= {"env_with_needs", "python_needs", "conda_needs", "exposed_credentials", "unlike_wheels", "surveyed_envs"}
LOOKS |= {"edited_files_of", "tree", "saved_folders", "space_held", "seconds_since_written"}
LOOKS |= {"env_status", "sound_env_contents", "peoples_files", "unlisted_files", "unneeded_conda_packages"}
LOOKS |= {"peoples_processes", "closed_to_others", "fingerprint", "kernels", "file_clashes", "shared_with_copy"}
LOOKS |= {"downloaded_conda_archives", "run_probe", "describe_all"}


def kind_of(call):
    if call.op == "run" and call.args["argv"] == ["systemctl", "reboot"]:
        return "reboot"
    if call.op == "run_job":
        argv = call.args["argv"]
        program = "pip" if "pip" in argv[:3] else os.path.basename(argv[0])
        return " ".join(
            [program, *(word for word in argv if word in ("update", "install", "create", "hold", "unhold", "auto"))][:2]
        )
    return None if call.op in LOOKS else call.op


def cut_link(agent):
    try:
        agent._channel._channel.get_transport().sock.shutdown(socket.SHUT_RDWR)
    except OSError as error:
        if error.errno not in (errno.EBADF, errno.ENOTCONN):  # a reboot may have cut it a moment earlier
            raise


def watch(order):
    sandbox, batch, seen = Sandbox(order["sandbox"]), Agent.batch, []
    faults = {
        "killed": lambda agent: os.kill(os.getpid(), signal.SIGKILL),
        "link cut": cut_link,
        "power cut": lambda agent: sandbox.power_cut(order["host"]),
        "disk full": lambda agent: sandbox.fill_disk(order["host"]),
    }

    def strike(agent):
        Path(order["record"]).write_text("struck")
        faults[order["fault"]](agent)

    def watched(agent, calls, *rest, **options):
        kind = next(filter(None, map(kind_of, reversed(calls))), None)
        if not kind or (kind != "lock" and not seen):  # planning changes nothing
            return batch(agent, calls, *rest, **options)
        entry = [kind, 0]
        seen.append(entry)
        timer = None
        counted = [each for each in seen if order.get("kind") in (None, each[0])]
        if "fault" in order and order["kind"] in (None, kind) and len(counted) == order["number"] + 1:
            timer = threading.Timer(order["delay"], strike, [agent])
            # Filling takes longer than a quick operation does, which would then never meet it.
            strike(agent) if order["fault"] == "disk full" and order["delay"] < 0.2 else timer.start()
        start = time.monotonic()
        try:
            return batch(agent, calls, *rest, **options)
        finally:
            entry[1] = time.monotonic() - start
            if timer and timer.is_alive():
                timer.join()
            if "fault" not in order:
                Path(order["record"]).write_text(json.dumps(seen))

    Agent.batch = watched


if __name__ == "__main__":
    watch(json.loads(sys.argv[1]))
    sys.exit(main(sys.argv[2:]))
