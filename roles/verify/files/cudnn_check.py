"""Load cuDNN as a program would, and check it and its header against a version. Python 3.5+.

Usage: cudnn_check.py VERSION LIBRARY_FOLDER|'' HEADER_FOLDER...
"""

import ctypes
import glob
import os
import re
import sys
from typing import Optional, Sequence


def decode(number: int) -> str:
    major, rest = divmod(number, 10000 if number >= 90000 else 1000)
    return "{}.{}.{}".format(major, *divmod(rest, 100))


def header_version(folders: Sequence[str]) -> Optional[str]:
    for folder in folders:
        for path in sorted(glob.glob(os.path.join(glob.escape(folder), "cudnn*.h"))):
            with open(path, errors="replace") as header:
                parts = re.findall(r"#define CUDNN_(?:MAJOR|MINOR|PATCHLEVEL)\s+(\d+)", header.read())
            if len(parts) == 3:
                return ".".join(parts)
    return None


def main(version: str, library_folder: str, *header_folders: str) -> None:
    wanted = version.split(".")[:3]
    try:
        library = ctypes.CDLL(os.path.join(library_folder, "libcudnn.so." + wanted[0]))
        header = header_version(header_folders)
    except OSError as error:
        print("failed: {}".format(error))
        return
    library.cudnnGetVersion.restype = ctypes.c_size_t
    found = decode(library.cudnnGetVersion())
    if found.split(".")[: len(wanted)] != wanted:
        print("failed: the loader finds cuDNN {}, not {}".format(found, version))
    elif header != found:
        print("failed: the cuDNN library is {} but its header is {}".format(found, header or "missing"))
    else:
        print("ok: cuDNN {} loads and matches its header".format(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
