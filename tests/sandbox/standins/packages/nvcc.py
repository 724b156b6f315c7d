#!/usr/bin/python3 -E
"""Stand-in nvcc. It reports its version and vets the host compiler, but its output files are empty."""

import argparse
import os
import shutil
import subprocess
import sys

VERSION, YEAR, NEWEST_GCC = "@VERSION@", "@YEAR@", int("@NEWEST_GCC@")
RELEASE, MAJOR = VERSION.rpartition(".")[0], int(VERSION.partition(".")[0])
BIN = os.path.dirname(os.path.abspath(sys.argv[0]))


def print_version():
    print("nvcc: NVIDIA (R) Cuda compiler driver")
    print("Copyright (c) 2005-{} NVIDIA Corporation".format(YEAR))
    print("Built on Fri_Feb_21_20:23:50_PST_" + YEAR)
    print("Cuda compilation tools, release {}, V{}".format(RELEASE, VERSION))
    if MAJOR >= 11:
        print("Build cuda_{0}.r{0}/compiler.35583870_0".format(RELEASE))


def find_compiler(name, chosen):
    if chosen and os.path.isdir(chosen):
        return shutil.which(name, path=chosen)
    path = os.pathsep.join([BIN + "/../nvvm/bin", BIN, os.environ.get("PATH", "")])
    return shutil.which(chosen or name, path=path)


def check_compiler(name, chosen, allow_unsupported):
    compiler = find_compiler(name, chosen)
    if not compiler:
        text = "{}: No such file or directory\nnvcc fatal   : Failed to preprocess host compiler properties."
        sys.exit(text.format(chosen or name))
    major = int(subprocess.check_output([compiler, "-dumpversion"]).decode().split(".")[0])
    if major > NEWEST_GCC and not allow_unsupported:
        text = "{}/../include/crt/host_config.h:143:2: error: #error -- unsupported GNU version! ".format(BIN)
        sys.exit(text + "gcc versions later than {} are not supported!".format(NEWEST_GCC))
    # gcc hands C++ to cc1plus, which comes with the g++ of its own version.
    if not os.path.exists(os.path.realpath(compiler).replace("/gcc-", "/g++-")):
        sys.exit("gcc: fatal error: cannot execute 'cc1plus': execvp: No such file or directory")


def main():
    parser = argparse.ArgumentParser(prog="nvcc", allow_abbrev=False)
    parser.add_argument("-V", "--version", action="store_true")
    parser.add_argument("-ccbin", "--compiler-bindir", dest="compiler", default=os.environ.get("NVCC_CCBIN"))
    parser.add_argument("-allow-unsupported-compiler", "--allow-unsupported-compiler", action="store_true")
    parser.add_argument("-c", action="store_true")
    parser.add_argument("-o", default="a.out")
    parser.add_argument("-x")
    arguments, rest = parser.parse_known_args()
    if arguments.version:
        print_version()
        return
    if all(word.startswith("-") for word in rest):
        sys.exit("nvcc fatal   : No input files specified; use option --help for more information")
    # g++ is called only to link.
    for name in ["gcc"] if arguments.c else ["gcc", "g++"]:
        check_compiler(name, arguments.compiler, arguments.allow_unsupported_compiler and MAJOR >= 11)
    with open(arguments.o, "w"):
        pass


main()
