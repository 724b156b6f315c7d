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
    """Return the version that cudnnGetVersion means: 8.9.7 by 8907, and from cuDNN 9 on, 9.10.2 by 91002."""
    major, rest = divmod(number, 10000 if number >= 90000 else 1000)
    minor, patch = divmod(rest, 100)
    return "{}.{}.{}".format(major, minor, patch)


def header_version(folders: Sequence[str]) -> Optional[str]:
    """Return the version in the first header that defines one. Which header that is depends on the release."""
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
