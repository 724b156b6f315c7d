"""Puts a task's arguments into a packed module, and reads what the module prints."""

import base64
import json
import shlex
from collections.abc import Mapping
from typing import Any

from provision.model.errors import HostError

# Runs a module that is a program of its own, and takes the name of a file with its arguments.
_LAUNCHER = """
import base64, os, subprocess, sys, tempfile
program = base64.b64decode({program!r})
with tempfile.TemporaryDirectory() as folder:
    paths = [os.path.join(folder, "module"), os.path.join(folder, "arguments")]
    for path, content in zip(paths, [program, base64.b64decode({arguments!r})]):
        with open(path, "wb") as file:
            file.write(content)
    os.chmod(paths[0], 0o700)
    interpreter = []
    if program.startswith(b"#!"):
        interpreter = program[2:].splitlines()[0].decode().split()
    if interpreter == ["/usr/bin/python3"]:
        interpreter = [sys.executable]
    sys.exit(subprocess.call(interpreter + paths))
"""


def _as_json(value: object) -> str:
    return json.dumps(value, default=str)  # YAML's dates go as text


def _launcher(program: bytes, arguments: str) -> str:
    return _LAUNCHER.format(program=base64.b64encode(program), arguments=base64.b64encode(arguments.encode()))


def program_for(packed: Mapping[str, Any], arguments: Mapping[str, Any]) -> str:
    """Return a Python program that runs the packed module with these arguments."""
    data = base64.b64decode(packed["data"])
    if packed["style"] == "old":
        words = [f"{name}={shlex.quote(str(value))}" for name, value in arguments.items()]
        return _launcher(data, " ".join(words))
    if packed["style"] != "new":
        return _launcher(data, _as_json(arguments))

    # ansible-core's wrapper for Python holds the arguments as the literal of a JSON text.
    placeholder = repr(_as_json({"ANSIBLE_MODULE_ARGS": packed["placeholder"]})).encode()
    if data.count(placeholder) == 1:
        return data.replace(placeholder, repr(_as_json({"ANSIBLE_MODULE_ARGS": arguments})).encode()).decode()
    # A script in another language may ask for the bare JSON.
    placeholder = _as_json(packed["placeholder"]).encode()
    if placeholder in data and b"ANSIBLE_MODULE_ARGS" not in data:
        return _launcher(data.replace(placeholder, _as_json(arguments).encode()), "")
    raise HostError("ansible-core has packed the module in a way that provision does not know")


def result_in(stdout: str) -> dict[str, Any] | None:
    """Return the JSON object that a module has printed, or None. Other lines may come before and after it."""
    position = 0
    for line in stdout.splitlines(keepends=True):
        if line.lstrip().startswith("{"):
            try:
                return dict(json.JSONDecoder().raw_decode(stdout[position:].lstrip())[0])
            except ValueError:
                pass
        position += len(line)
    return None
