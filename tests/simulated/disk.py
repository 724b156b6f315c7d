"""A simulated host's disk: a temporary folder, on which the agent's real file operations run.

Paths are moved into that folder on the way in, and back out in the answer. Only root may give a file away, so owners
are kept in a table.
"""

import importlib
import os
import threading
from pathlib import Path
from unittest import mock

from provision.remote import kept, probes, saved
from provision.remote.wire import Failure

# Each account has a group of the same name and number.
IDS = {"root": 0, "lab": 1000, "ann": 1001, "bob": 1002}
# The agent's modules that touch nothing but the paths that they are given.
FILE_MODULES = [
    "files",
    "kept",
    "archives",
    "conda_removal",
    "envs",
    "env_files",
    "env_moves",
    "env_needs",
    "exposed",
    "saved",
    "space",
    "libraries",
    "listings",
    "uploads",
]
# The arguments of those modules' functions that are paths, or hold some.
PATH_ARGUMENTS = {
    "backup",
    "cache",
    "copy",
    "files",
    "folder",
    "groups",
    "marks",
    "parent",
    "path",
    "paths",
    "patterns",
    "prefix",
    "prefixes",
    "saved",
    "seen",
    "source",
    "successor",
    "target",
}
# The operations read $HOME, which is the whole process's.
_one_at_a_time = threading.RLock()
_real_copy_name = kept.copy_name


def home_of(account):
    return "/root" if account == "root" else f"/home/{account}"


def _map_texts(value, change):
    """Return a JSON value with `change` applied to every text in it, keys included."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [_map_texts(item, change) for item in value]
    if isinstance(value, dict):
        return {change(key): _map_texts(item, change) for key, item in value.items()}
    return value


def _account_named(name_or_number):
    """Return the name of an account or a group that is given by name or number. None stays None."""
    if not name_or_number:
        return None
    for name, number in IDS.items():
        if name_or_number in (name, str(number)):
            return name
    raise Failure(f"there is no account `{name_or_number}`")


def _take_owner(arguments):
    """Return the owner and the group that an operation is to set, and take them out of its arguments."""
    marks = arguments.get("marks")
    if marks:
        return _account_named(str(marks["uid"])), _account_named(str(marks["gid"]))
    attributes = arguments
    if arguments.get("attributes"):
        attributes = dict(arguments["attributes"])
        arguments["attributes"] = attributes
    owner = attributes.pop("owner", None)
    group = attributes.pop("group", None)
    return _account_named(owner), _account_named(group)


class Disk:
    def __init__(self, folder):
        self.root = str(Path(folder).resolve())
        self.owners = {}  # (owner, group) by path, where they are not the default

    def path(self, path):
        """Return where a path of the host really is. `~` is the home of `lab`."""
        if path.startswith("~"):
            path = home_of("lab") + path[1:]
        return Path(self.root + path)

    def as_on_host(self, text):
        """Return a text with each real path in it turned back into the host's."""
        if text == self.root:
            return "/"
        return text.replace(self.root, "")

    def owner_of(self, path):
        """Return a path's owner and group. By default, what is in a home is its account's, and the rest root's."""
        if path in self.owners:
            return self.owners[path]
        for name in IDS:
            if f"{path}/".startswith(home_of(name) + "/"):
                return name, name
        return "root", "root"

    def operation_named(self, name):
        """Return the agent's function of this name, or None if it is not one that can run on this disk."""
        for module_name in FILE_MODULES:
            module = importlib.import_module(f"provision.remote.{module_name}")
            function = getattr(module, name, None)
            if callable(function):
                return function
        if name == "first_lines":  # the other probes read this machine's /proc and /sys
            return probes.first_lines
        return None

    def run(self, function, arguments, account):
        """Run one of the agent's file operations as an account, and return its answer as the host would give it."""
        arguments = dict(arguments)
        written = arguments["files"] if function.__name__ == "write_all" else [arguments]
        new_owners = [(each.get("path"), *_take_owner(each)) for each in written]
        if function.__name__ == "temporary_folder" and not arguments.get("parent"):
            arguments["parent"] = "/tmp"
        real_arguments = {name: self._real_argument(name, value, account) for name, value in arguments.items()}
        home = self.root + home_of(account)
        with (
            _one_at_a_time,
            mock.patch.dict(os.environ, HOME=home),
            mock.patch.object(saved, "_index", lambda: f"{home}/.local/state/provision/saved"),
            mock.patch.object(kept, "copy_name", lambda path: _real_copy_name(self.as_on_host(path))),
        ):
            answer = function(**real_arguments)
        for path, new_owner, new_group in new_owners:
            if new_owner or new_group:
                owner, group = self.owner_of(path)
                self.owners[path] = (new_owner or owner, new_group or group)
        return self._with_owners(_map_texts(answer, self.as_on_host), arguments.get("path"))

    def _real_path(self, text, account):
        """Return where a path that an account names really is. A text that is no path stays as it is."""
        if text == "~" or text.startswith("~/"):
            return self.root + home_of(account) + text[1:]
        if text.startswith("~"):
            return self.root + "/home/" + text[1:]
        if text.startswith("/"):
            return self.root + text
        return text

    def _real_argument(self, name, value, account):
        if name not in PATH_ARGUMENTS:
            return value
        if name == "marks" and value:  # every real file stays this process's own
            value = {**value, "uid": os.getuid(), "gid": os.getgid()}
        return _map_texts(value, lambda text: self._real_path(text, account))

    def _with_owners(self, answer, path):
        """Put the table's owners into an answer about this path, or about the paths that the answer names."""
        if isinstance(answer, list):
            return [self._with_owners(item, path) for item in answer]
        if not isinstance(answer, dict):
            return answer
        if "uid" not in answer or "name" in answer:  # an archive's members have a name, and owners of their own
            return {key: self._with_owners(item, key) for key, item in answer.items()}
        owner, group = self.owner_of(answer.get("path", path))
        replacements = {"owner": owner, "group": group, "uid": IDS[owner], "gid": IDS[group]}
        return {key: replacements.get(key, item) for key, item in answer.items()}
