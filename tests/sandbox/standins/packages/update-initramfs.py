#!/usr/bin/python3 -E
"""Stand-in update-initramfs. The image holds a snapshot of modprobe.d, which the next boot reads."""

import argparse
import os
import sys

sys.path.insert(0, "/usr/lib/sandbox")
import simulated


def parse_arguments():
    parser = argparse.ArgumentParser(prog="update-initramfs")
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("-u", dest="update", action="store_true")
    mode.add_argument("-c", dest="create", action="store_true")
    mode.add_argument("-d", dest="delete", action="store_true")
    parser.add_argument("-k", dest="kernel")
    parser.add_argument("-v", action="store_true")
    arguments = parser.parse_args()
    if not arguments.update and not arguments.kernel:
        parser.error("this mode requires a version argument")
    return arguments


def chosen_kernels(arguments):
    """As in the real tool, only -c or a kernel's name reaches a kernel that has no image yet."""
    if arguments.kernel not in (None, "all"):
        return [arguments.kernel]
    kernels = simulated.installed_kernels()[::-1]
    if not arguments.create:
        kernels = [kernel for kernel in kernels if os.path.exists(simulated.initramfs_path(kernel))]
    if arguments.kernel == "all":
        return kernels
    return kernels[:1]


def generate(kernel):
    image = simulated.initramfs_path(kernel)
    print("update-initramfs: Generating " + image, flush=True)
    if not os.path.isdir("/lib/modules/" + kernel):
        sys.exit("W: missing /lib/modules/" + kernel)
    try:
        simulated.write_initramfs(kernel)
    except OSError as error:
        print("zstd: error 70 : Write error : cannot write block : " + error.strerror, file=sys.stderr)
        print("E: mkinitramfs failure zstd -q -1 -T0 70", file=sys.stderr)
        sys.exit("update-initramfs: failed for {} with 1.".format(image))


def delete(kernel):
    image = simulated.initramfs_path(kernel)
    print("update-initramfs: Deleting " + image)
    if os.path.exists(image):
        os.remove(image)


def main():
    arguments = parse_arguments()
    if os.geteuid():
        sys.exit("update-initramfs: /boot: Permission denied")
    for kernel in chosen_kernels(arguments):
        if arguments.delete:
            delete(kernel)
        else:
            generate(kernel)


main()
