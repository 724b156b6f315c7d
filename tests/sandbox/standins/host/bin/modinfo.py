#!/usr/bin/python3 -E
"""Stand-in modinfo."""

import argparse
import os
import sys

sys.path.insert(0, "/usr/lib/sandbox")
import simulated

parser = argparse.ArgumentParser(prog="modinfo")
parser.add_argument("-k", "--set-version", dest="kernel", default=simulated.running_kernel())
parser.add_argument("-F", "--field")
parser.add_argument("-n", "--filename", dest="field", action="store_const", const="filename")
parser.add_argument("names", nargs="+")
arguments = parser.parse_args()

status = 0
for name in arguments.names:
    if "/" in name and os.path.isfile(name):
        module = dict(simulated.read_fields(name), filename=name)
    else:
        module = simulated.find_module(name, arguments.kernel)
    if not module:
        print("modinfo: ERROR: Module {} not found.".format(name), file=sys.stderr)
        status = 1
    elif not arguments.field:
        for field in sorted(module):
            print("{:<16}{}".format(field + ":", module[field]))
    elif arguments.field in module:
        print(module[arguments.field])
sys.exit(status)
