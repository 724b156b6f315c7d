"""Load a CUDA toolkit's main libraries. Python 3.5+.

Usage: toolkit_check.py HOME LIBRARY...
"""

import ctypes
import glob
import sys


def locate(home: str, name: str) -> str:
    """Return what to load for one of the toolkit's libraries. Of its several names, the soname is the shortest."""
    found = glob.glob("{}/lib64/lib{}.so.*".format(glob.escape(home), name))
    if found:
        return min(found, key=len)
    if name == "cublas" and home.endswith(("-10.1", "-10.2")):
        return "libcublas.so.10"  # these two keep it with the system's libraries
    raise OSError("{}/lib64 has no lib{}".format(home, name))


def main(home: str, *names: str) -> None:
    try:
        for name in names:
            ctypes.CDLL(locate(home, name))
    except OSError as error:
        print("failed: {}".format(error))
    else:
        print("ok: {} can be loaded".format(", ".join(names)))


if __name__ == "__main__":
    main(*sys.argv[1:])
