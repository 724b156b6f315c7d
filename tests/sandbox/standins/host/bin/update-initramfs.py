#!/usr/bin/python3 -E
"""Stand-in update-initramfs. The image is a snapshot of modprobe.d, which the next boot reads."""

import argparse
import os
import sys

sys.path.insert(0, "/usr/lib/sandbox")
import simulated

parser = argparse.ArgumentParser(prog="update-initramfs")
mode = parser.add_mutually_exclusive_group(required=True)
mode.add_argument("-u", action="store_true")
mode.add_argument("-c", action="store_true")
parser.add_argument("-k", dest="kernel")
parser.add_argument("-v", action="store_true")
wanted = parser.parse_args().kernel

if os.geteuid():
    sys.exit("update-initramfs: /boot: Permission denied")
kernels = simulated.installed_kernels()
for kernel in reversed(kernels) if wanted == "all" else [wanted or kernels[-1]]:
    if kernel not in kernels:
        sys.exit("W: missing /lib/modules/" + kernel)
    print("update-initramfs: Generating " + simulated.initramfs_path(kernel))
    simulated.write_initramfs(kernel)
