"""Rewrites the prefix that the payload was built for, as conda does when it links a package."""

import glob
import hashlib
import json
import os
import re
import shutil
import sys


def relocated(content, old, new):
    if b"\0" not in content:
        return content.replace(old, new)

    # In a binary a string must keep its length. conda's padding after it leaves room to grow.
    def replace(match):
        text = match.group().rstrip(b"\0").replace(old, new)
        if len(text) >= len(match.group()):
            sys.exit("ERROR: the prefix is too long")
        return text.ljust(len(match.group()), b"\0")

    return re.sub(re.escape(old) + b"[^\0]*\0+", replace, content)


def record_new_digests(paths):
    """conda records what each file is once its prefix has been written into it."""
    for record_path in glob.glob("conda-meta/*.json"):
        with open(record_path) as file:
            record = json.load(file)
        for entry in record.get("paths_data", {}).get("paths", []):
            if entry["_path"] in paths:
                with open(entry["_path"], "rb") as file:
                    entry["sha256_in_prefix"] = hashlib.sha256(file.read()).hexdigest()
        with open(record_path, "w") as file:
            json.dump(record, file)


def main(prefix):
    os.chdir(prefix)
    with open("relocate.json") as file:
        plan = json.load(file)
    for path in plan["files"]:
        # Through a new file, since this Python is one of those being rewritten.
        with open(path, "rb") as source, open(path + ".new", "wb") as target:
            target.write(relocated(source.read(), plan["placeholder"].encode(), os.fsencode(prefix)))
        shutil.copymode(path, path + ".new")
        os.replace(path + ".new", path)
    record_new_digests({os.path.normpath(path) for path in plan["files"]})
    os.remove("relocate.json")
    os.remove("relocate.py")


main(sys.argv[1])
