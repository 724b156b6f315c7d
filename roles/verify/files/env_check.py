"""Check that an env has its declared packages, and pip's have their files. Python 3.5+.

Usage: env_check.py PREFIX [conda:NAME | pip:NAME]...
"""

import csv
import glob
import os
import re
import sys
from typing import Optional

# A path in a package's RECORD that is code inside site-packages, such as torch/lib/libtorch.so or six.py.
CODE_FILE = re.compile(r"(?!\.\.).*\.(py|so)(\.\d+)*$")


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def conda_fault(prefix: str, name: str) -> Optional[str]:
    for path in glob.glob(glob.escape(prefix) + "/conda-meta/*.json"):
        # The file's name is NAME-VERSION-BUILD.json.
        if os.path.basename(path).rsplit("-", 2)[0] == name:
            return None
    return name + " is not installed"


def metadata_folder(prefix: str, name: str) -> Optional[str]:
    """Return the package's .dist-info or .egg-info folder, or its egg link."""
    for path in glob.glob(glob.escape(prefix) + "/lib/python*/site-packages/*.*-info"):
        if canonical(os.path.basename(path).split("-")[0]) == canonical(name):
            return path
    for path in glob.glob(glob.escape(prefix) + "/lib/python*/site-packages/*.egg-link"):
        if canonical(os.path.basename(path)) == canonical(name + ".egg-link"):
            return path
    return None


def pip_fault(prefix: str, name: str) -> Optional[str]:
    folder = metadata_folder(prefix, name)
    if folder is None:
        return name + " is not installed"
    record = os.path.join(folder, "RECORD")
    if not os.path.exists(record):
        return None

    with open(record, encoding="utf-8", errors="replace") as file:
        code_files = [row[0] for row in csv.reader(file) if row and CODE_FILE.match(row[0])]
    site_packages = os.path.dirname(folder)
    lost = [path for path in code_files if not os.path.lexists(os.path.join(site_packages, path))]
    if lost:
        return "{} has lost {} of its files, such as {}".format(name, len(lost), lost[0])
    return None


def main(prefix: str, *packages: str) -> None:
    is_whole = True
    for package in packages:
        installer, _, name = package.partition(":")
        fault = conda_fault(prefix, name) if installer == "conda" else pip_fault(prefix, name)
        if fault:
            print("failed: " + fault)
            is_whole = False
    if is_whole:
        print("ok: its declared packages are there, with their files")


if __name__ == "__main__":
    main(*sys.argv[1:])
