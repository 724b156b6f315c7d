#!/usr/bin/python3 -E
"""Stand-in dracut. The image is a snapshot of modprobe.d, which the next boot reads."""

import argparse
import os
import sys

sys.path.insert(0, "/usr/lib/sandbox")
import simulated

parser = argparse.ArgumentParser(prog="dracut")
parser.add_argument("-f", "--force", action="store_true")
parser.add_argument("-q", "--quiet", action="store_true")
parser.add_argument("--regenerate-all", action="store_true")
parser.add_argument("--kver")
arguments = parser.parse_args()

if os.geteuid():
    sys.exit("dracut[F]: No permission to write to /boot.")
kernels = simulated.installed_kernels()
for kernel in kernels if arguments.regenerate_all else [arguments.kver or simulated.running_kernel()]:
    image = simulated.initramfs_path(kernel)
    if kernel not in kernels:
        sys.exit("dracut[F]: Cannot find module directory /lib/modules/{}/".format(kernel))
    if os.path.exists(image) and not arguments.force:
        sys.exit("dracut[F]: Will not override existing initramfs ({}) without --force".format(image))
    try:
        simulated.write_initramfs(kernel)
    except OSError as error:
        sys.exit("cp: error writing '{0}': {1}\ndracut[F]: Creation of {0} failed".format(image, error.strerror))
