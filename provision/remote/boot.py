"""The first code to run on a host. It makes the sources that were sent importable, and starts the agent."""

import gc
import importlib.machinery
import sys
from typing import Any, Dict


class MemoryImporter:
    """Imports `provision.remote` and its modules from sources in memory, so that nothing is written to the disk."""

    def __init__(self, sources: Dict[str, str]) -> None:
        self.sources = sources  # by the module's last name, such as "files"

    def find_spec(self, name: str, *_: Any) -> Any:
        is_package = name in ("provision", "provision.remote")
        if not is_package and not name.startswith("provision.remote."):
            return None
        loader = self  # type: Any
        return importlib.machinery.ModuleSpec(name, loader, is_package=is_package)

    def create_module(self, spec: Any) -> None:
        """Leave it to Python to make the empty module."""

    def exec_module(self, module: Any) -> None:
        last_name = module.__name__.rpartition(".")[2]
        source = self.sources.get(last_name, "")  # the two packages have no source
        exec(compile(source, module.__name__, "exec"), module.__dict__)


if __name__ == "__main__":
    gc.set_threshold(50000)  # start-up makes many objects and little garbage
    # The bootstrap line left `sources`, and the `line` that they came in, in these globals.
    sys.meta_path.insert(0, MemoryImporter(globals()["sources"]))
    importlib.import_module("provision.remote.agent").main(globals()["line"])
