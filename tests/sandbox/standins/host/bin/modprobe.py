#!/usr/bin/python3 -E
"""Stand-in modprobe. It changes nothing: modules load only at boot."""

import argparse
import os
import sys

sys.path.insert(0, "/usr/lib/sandbox")
import simulated

parser = argparse.ArgumentParser(prog="modprobe")
parser.add_argument("-r", "--remove", action="store_true")
parser.add_argument("-n", "--dry-run", action="store_true")
parser.add_argument("-c", "--showconfig", action="store_true")
parser.add_argument("-v", "--verbose", action="store_true")
parser.add_argument("-q", "--quiet", action="store_true")
parser.add_argument("name", nargs="?", default="")
arguments = parser.parse_args()


def fail(message):
    sys.exit(1 if arguments.quiet else "modprobe: " + message)


def insert(name):
    kernel = simulated.running_kernel()
    is_nvidia = name.startswith("nvidia")
    module = simulated.find_nvidia_module(kernel) if is_nvidia else simulated.find_module(name, kernel)
    if not module:
        fail("FATAL: Module {} not found in directory /lib/modules/{}".format(name, kernel))
    if arguments.dry_run:
        if arguments.verbose:
            print("insmod " + module["filename"])
        return
    refusal = is_nvidia and simulated.why_refused(module, simulated.booted()["nouveau"])
    cause = "Operation not permitted" if os.geteuid() else refusal[0] if refusal else "No such device"
    fail("ERROR: could not insert '{}': {}".format(name, cause))


loaded = arguments.name.replace("-", "_") in os.listdir("/sys/module")
if arguments.showconfig:
    print(simulated.modprobe_configuration())
elif not arguments.name:
    fail("ERROR: missing parameters. See -h.")
elif arguments.remove:
    if loaded:
        fail("FATAL: Module {} is in use.".format(arguments.name))
elif not loaded:
    insert(arguments.name)
