"""The program that finds and packs Ansible's modules. It alone imports ansible-core, in a process of its own.

It runs under the Python that has ansible-core, which may not be provision's, so it imports nothing of provision's.
Requests and answers are lines of JSON. The first answer comes unasked, and has ansible-core's version.
"""

from __future__ import annotations

import base64
import importlib
import json
import os
import re
import shutil
import sys
import tempfile
from typing import Any

# A module is packed once, with these arguments. The controller puts each task's own in their place.
PLACEHOLDER = {"provision_placeholder": 0}
CHECK_MODE_SUPPORT = re.compile(rb"(?m)^ +check_mode:\n(?: +.*\n){0,6}? +support: (\w+)")


def _ansible(name: str) -> Any:
    return importlib.import_module("ansible." + name)


def _set_search_paths(request: dict[str, Any]) -> Any:
    loader = _ansible("plugins.loader")
    loader.init_plugin_loader(request["collection_folders"])
    for library in request["libraries"]:
        parent = os.path.dirname(library)
        loader.module_loader.add_directory(library)
        loader.module_utils_loader.add_directory(os.path.join(parent, "module_utils"))
        loader.action_loader.add_directory(os.path.join(parent, "action_plugins"))
    return loader


def _module_names(loader: Any, collection: str) -> list[str] | None:
    """Return the names of a collection's modules, or None if the collection is not installed."""
    if collection in ("", "ansible.builtin", "ansible.legacy"):
        folders = loader.module_loader._get_paths()
    else:
        try:
            package = importlib.import_module("ansible_collections." + collection)
        except ImportError:
            return None
        folders = [os.path.join(folder, "plugins", "modules") for folder in package.__path__]
    names = []
    for folder in folders:
        if os.path.isdir(folder):
            names += [name.partition(".")[0] for name in os.listdir(folder) if not name.startswith("_")]
    return names


def _find(loader: Any, request: dict[str, Any]) -> dict[str, Any]:
    name = request["module"]
    collections = request["collections"] and [*request["collections"], "ansible.legacy"]
    module = loader.module_loader.find_plugin_with_context(name, collection_list=collections)
    action = loader.action_loader.find_plugin_with_context(name, collection_list=collections)
    has_action = bool(action.resolved or module.action_plugin)
    if not module.resolved:
        # `yum` is only an action's other name. And without `collections`, the last redirect names what is missing.
        module = loader.module_loader.find_plugin_with_context(action.resolved_fqcn if action.resolved else name)
    if not module.resolved:
        wanted = module.redirect_list[-1] if module.redirect_list else name
        collection = ".".join(wanted.split(".")[:2]) if wanted.count(".") >= 2 else ""
        names = _module_names(loader, collection)
        return {"path": None, "has_action": has_action, "collection": collection, "neighbours": names}

    with open(module.plugin_resolved_path, "rb") as file:
        source = file.read()
    support = CHECK_MODE_SUPPORT.search(source)
    return {
        "path": str(module.plugin_resolved_path),
        "name": str(module.resolved_fqcn or name),
        "has_action": has_action,
        # AnsibleModule is what stops a module that has no check mode. One that does not use it would just run.
        "knows_check_mode": b"AnsibleModule(" in source or b"supports_check_mode" in source,
        "check_mode_support": support.group(1).decode() if support else "",
    }


def _pack(request: dict[str, Any]) -> dict[str, Any]:
    packed = _ansible("executor.module_common").modify_module(
        module_name=request["module"],
        module_path=request["path"],
        module_args=PLACEHOLDER,
        templar=_ansible("template").Templar(loader=_ansible("parsing.dataloader").DataLoader()),
        task_vars={"ansible_python_interpreter": "/usr/bin/python3"},
        module_compression="ZIP_DEFLATED",
    )
    if isinstance(packed, tuple):  # before ansible-core 2.19
        data, style = packed[:2]
    else:
        data, style = packed.b_module_data, packed.module_style
    return {"data": base64.b64encode(data).decode(), "style": style, "placeholder": PLACEHOLDER}


def _answer(request: dict[str, Any], scratch: str) -> dict[str, Any]:
    # ansible-core keeps packed modules there by name, and two roles may each have a module of one name.
    _ansible("constants").DEFAULT_LOCAL_TMP = tempfile.mkdtemp(dir=scratch)
    try:
        loader = _set_search_paths(request)
        if request["path"]:
            return _pack(request)
        return _find(loader, request)
    except Exception as error:
        return {"error": str(error) or type(error).__name__}


def _serve(answers: Any, scratch: str) -> None:
    def send(answer: dict[str, Any]) -> None:
        answers.write(json.dumps(answer) + "\n")
        answers.flush()

    try:
        version = _ansible("release").__version__
    except ImportError:
        send({"version": None})
        return
    send({"version": version})

    for line in sys.stdin:
        _ansible("executor.module_common")  # slow, so it is imported once for all the copies
        # Search paths can be set only once in a process, so each request gets a copy of this one.
        child = os.fork()
        if child == 0:
            try:
                send(_answer(json.loads(line), scratch))
                os._exit(0)
            finally:
                os._exit(1)
        if os.waitpid(child, 0)[1] != 0:
            send({"error": "ansible-core ended without an answer"})


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # so that no warning lands among the answers
    scratch = tempfile.mkdtemp(prefix="provision-ansible-")
    os.environ.update(ANSIBLE_LOCAL_TEMP=scratch, ANSIBLE_LOG_PATH=os.devnull)
    try:
        _serve(answers, scratch)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    main()
