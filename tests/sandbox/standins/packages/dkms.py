#!/usr/bin/python3 -E
"""Stand-in dkms. `setup` is what dkms's common.postinst does for a package."""

import argparse
import glob
import os
import re
import shutil
import sys

sys.path.insert(0, "/usr/lib/sandbox")
import simulated

VERSION = "@VERSION@"
TREE = "/var/lib/dkms"
BUILD_FAILED, AUTOINSTALL_FAILED, NO_HEADERS = 10, 11, 21


def fail(status, message):
    print("Error! " + message, file=sys.stderr)
    sys.exit(status)


def added():
    return [tuple(path.split("/")[-3:-1]) for path in sorted(glob.glob(TREE + "/*/*/source"))]


def built_kernels(name, version):
    return [path.split("/")[-2] for path in sorted(glob.glob("{}/{}/{}/*/x86_64".format(TREE, name, version)))]


def has_headers(kernel):
    return os.path.isdir("/lib/modules/{}/build/include".format(kernel))


def add(name, version):
    source, folder = "/usr/src/{}-{}".format(name, version), os.path.join(TREE, name, version)
    if not os.path.isdir(source):
        fail(2, "Could not find module source directory.\nDirectory: {} does not exist.".format(source))
    if (name, version) not in added():
        os.makedirs(folder, exist_ok=True)
        os.symlink(source, folder + "/source")


def compile_error(kernel, version):
    compiler = simulated.read("/lib/modules/{}/build/Makefile".format(kernel)).split()[-1]
    if not shutil.which(compiler):
        return (
            "warning: the compiler differs from the one used to build the kernel\n"
            "  The kernel was built by: {0}\n/bin/sh: 1: {0}: not found\n"
            "cc: error: unrecognized command-line option '-ftrivial-auto-var-init=zero'"
        ).format(compiler)
    if has_build_fault(kernel, simulated.version_key(version)[0]):
        return "nvidia/os-mlock.c:42:12: error: implicit declaration of function 'follow_pfn'"
    return None


def has_build_fault(kernel, branch):
    if simulated.has_fault("build-fails"):
        return True
    if simulated.has_fault("new-builds-fail") and branch >= 580:
        return True
    is_new_kernel = os.path.exists("/lib/modules/{}/build/.published-later".format(kernel))
    return simulated.has_fault("new-kernels-fail") and is_new_kernel and branch < 595


def install(name, version, kernel, force=False):
    folder = os.path.join(TREE, name, version)
    if kernel in built_kernels(name, version) and not force:
        return
    if not has_headers(kernel):
        text = "Your kernel headers for kernel {} cannot be found.\n".format(kernel)
        fail(NO_HEADERS, text + "Please install the linux-headers-{} package.".format(kernel))
    print("Building initial module for " + kernel, flush=True)
    error = compile_error(kernel, version)
    if error:
        log = "DKMS make.log for {}-{} for kernel {} (x86_64)\n{}\nmake: *** [Makefile:115: modules] Error 2\n"
        simulated.write(folder + "/build/make.log", log.format(name, version, kernel, error))
        text = "Bad return status for module build on kernel: {} (x86_64)\n".format(kernel)
        fail(BUILD_FAILED, text + "Consult {}/build/make.log for more information.".format(folder))
    shutil.rmtree(folder + "/build", ignore_errors=True)
    settings = simulated.read_fields(folder + "/source/dkms.conf")
    module = "/lib/modules/{}/updates/dkms/{}.ko".format(kernel, settings["DEST_MODULE_NAME[0]"])
    fields = "version={}\nlicense={}\nvermagic={}\n".format(version, settings["LICENSE"], kernel)
    if settings.get("FOR_VGPU") == "yes":
        fields += "vgpu=yes\n"
    simulated.write(module, fields)
    simulated.write("{}/{}/x86_64/installed-as".format(folder, kernel), module)


def autoinstall(kernel):
    """Build every module for this kernel, going on after one that fails."""
    failed = []
    for name, version in added():
        try:
            install(name, version, kernel)
        except SystemExit as stop:
            if stop.code == NO_HEADERS:
                raise
            failed.append("{}({})".format(name, stop.code))
    if failed:
        print("dkms autoinstall on {}/x86_64 failed for {}".format(kernel, " ".join(failed)), file=sys.stderr)
        fail(AUTOINSTALL_FAILED, "One or more modules failed to install during autoinstall.")


def setup(name, version):
    """Start afresh, and build for the running kernel and the newest. Any other kernel is left without a module."""
    if (name, version) in added():
        print("Removing old {}-{} DKMS files...".format(name, version))
        remove(name, version, None)
    print("Loading new {}-{} DKMS files...".format(name, version))
    add(name, version)
    kernels = {simulated.running_kernel()}
    configured = [path.partition("-")[2] for path in glob.glob("/boot/config-*")]
    if configured:
        kernels.add(max(configured, key=simulated.version_key))
    for kernel in sorted(kernels, key=simulated.version_key):
        if has_headers(kernel):
            install(name, version, kernel)
        else:
            print("Module build for kernel {} was skipped since the".format(kernel))
            print("kernel headers for this kernel do not seem to be installed.")


def unbuild(name, version, only_kernel):
    folder = os.path.join(TREE, name, version)
    if (name, version) not in added():
        fail(3, "The module/version combo: {}-{} is not located in the DKMS tree.".format(name, version))
    for kernel in built_kernels(name, version):
        if only_kernel in (None, kernel):
            module = simulated.read("{}/{}/x86_64/installed-as".format(folder, kernel))
            if os.path.exists(module):
                os.remove(module)
            shutil.rmtree(os.path.join(folder, kernel))


def remove(name, version, only_kernel):
    unbuild(name, version, only_kernel)
    if not built_kernels(name, version):
        shutil.rmtree(os.path.join(TREE, name, version))


def status(only_name, only_kernel):
    separator = "/" if simulated.version_key(VERSION) >= [2, 8, 7] else ", "
    for name, version in added():
        if only_name not in (None, name):
            continue
        kernels = [kernel for kernel in built_kernels(name, version) if only_kernel in (None, kernel)]
        for ending in [", {}, x86_64: installed".format(kernel) for kernel in kernels] or [": added"]:
            print(name + separator + version + ending)


def parse_arguments():
    parser = argparse.ArgumentParser(prog="dkms")
    parser.add_argument("--version", action="version", version="dkms-" + VERSION)
    parser.add_argument("-m", dest="name")
    parser.add_argument("-v", dest="version_wanted")
    parser.add_argument("-k", "--kernelver", dest="kernel")
    parser.add_argument("--all", action="store_true")
    parser.add_argument("--force", action="store_true")
    parser.add_argument("action", choices=["status", "add", "install", "autoinstall", "unbuild", "remove", "setup"])
    # NAME/VERSION may stand anywhere, with or without -m.
    arguments, rest = parser.parse_known_args()
    if len(rest) > 1 or not all(re.match(r"\w", word) for word in rest):
        parser.error("unrecognized arguments: " + " ".join(rest))
    name, _, version = (arguments.name or "".join(rest)).partition("/")
    return (
        arguments.action,
        name or None,
        version or arguments.version_wanted,
        arguments.kernel,
        arguments.all,
    )


def main():
    action, name, version, chosen_kernel, every_kernel = parse_arguments()
    kernel = chosen_kernel or simulated.running_kernel()
    if action == "status":
        status(name, chosen_kernel)
    elif os.geteuid():
        fail(1, "You must be root to use this command.")
    elif action == "autoinstall":
        autoinstall(kernel)
    elif not (name and version):
        fail(1, "Arguments <module> and <module-version> are not specified.")
    elif action == "setup":
        setup(name, version)
    elif action == "unbuild":
        unbuild(name, version, None if every_kernel else kernel)
    elif action == "remove":
        remove(name, version, None if every_kernel else kernel)
    else:
        add(name, version)
        if action == "install":
            install(name, version, kernel, force="--force" in sys.argv)


main()
