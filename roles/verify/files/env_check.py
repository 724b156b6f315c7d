"""Check that an env has its declared packages, and pip's have their files. Python 3.5+.

Usage: env_check.py PREFIX [conda:NAME | pip:NAME]...
"""

import csv
import glob
import os
import re
import sys
from typing import Optional


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def conda_fault(prefix: str, name: str) -> Optional[str]:
    records = [os.path.basename(path) for path in glob.glob(glob.escape(prefix) + "/conda-meta/*.json")]
    return None if any(record.rsplit("-", 2)[0] == name for record in records) else name + " is not installed"


def pip_fault(prefix: str, name: str) -> Optional[str]:
    folders = glob.glob(glob.escape(prefix) + "/lib/python*/site-packages/*.*-info")
    found = [path for path in folders if canonical(os.path.basename(path).split("-")[0]) == canonical(name)]
    if not found:
        return name + " is not installed"
    site, record = os.path.dirname(found[0]), os.path.join(found[0], "RECORD")
    if not os.path.exists(record):
        return None
    with open(record, encoding="utf-8", errors="replace") as file:
        code = [row[0] for row in csv.reader(file) if row and re.match(r"(?!\.\.).*\.(py|so)(\.\d+)*$", row[0])]
    lost = [path for path in code if not os.path.lexists(os.path.join(site, path))]
    return "{} has lost {} of its files, such as {}".format(name, len(lost), lost[0]) if lost else None


def main(prefix: str, *packages: str) -> None:
    tests = {"conda": conda_fault, "pip": pip_fault}
    faults = [tests[package.split(":")[0]](prefix, package.split(":")[1]) for package in packages]
    for fault in filter(None, faults):
        print("failed: " + fault)
    if not any(faults):
        print("ok: its declared packages are there, with their files")


if __name__ == "__main__":
    main(*sys.argv[1:])
