"""The first code to run on a host: makes modules of the sources that were sent, in memory, and serves."""

import importlib.machinery
import sys
from typing import Any, Dict


class MemoryImporter:
    def __init__(self, sources: Dict[str, str]) -> None:
        self.sources = sources

    def find_spec(self, name: str, *_: Any) -> Any:
        is_package = name in ("provision", "provision.remote")
        if is_package or name.startswith("provision.remote."):
            loader = self  # type: Any
            return importlib.machinery.ModuleSpec(name, loader, is_package=is_package)
        return None

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        source = self.sources.get(module.__name__.rpartition(".")[2], "")
        exec(compile(source, module.__name__, "exec"), module.__dict__)


if __name__ == "__main__":
    # The bootstrap line left `sources`, and the `line` that they came in, in these globals.
    sys.meta_path.insert(0, MemoryImporter(globals()["sources"]))
    importlib.import_module("provision.remote.agent").main(globals()["line"])
