"""The `jupyter_kernel` task."""

import json
import posixpath
from dataclasses import dataclass, replace
from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.facts.files import FileInfo
from provision.model.change import DIFF_LIMIT, Change
from provision.resources.arguments import arg
from provision.resources.files.attributes import WritesFile
from provision.resources.state import State
from provision.transport.calls import Call

_MARK = "provision_env"
# Jupyter starts a kernel with its own variables. Activating the env gives it the env's, and those of its hooks.
_START = '. "$0/etc/profile.d/conda.sh" && conda activate "$1" && exec python -m ipykernel_launcher -f "$2"'
_START_IN_VENV = '. "$0/bin/activate" && exec python -m ipykernel_launcher -f "$1"'


@dataclass(frozen=True, kw_only=True)
class JupyterKernel(WritesFile):
    """Registers a conda env or a virtualenv as a Jupyter kernel that starts with the env activated."""

    path: str = arg("path", "The kernel's kernel.json")
    prefix: str = arg("path", "The env's folder")
    conda: str | None = arg("path", "The conda program. Without it, the env is a virtualenv", None)
    state: str = arg(
        "name",
        "`absent` removes only a kernel that this task wrote for this env",
        "present",
        choices=("present", "absent"),
    )

    @property
    def target_path(self) -> str | None:
        return self.path

    @property
    def _file_read(self) -> Call[Any]:
        return self.describe(self.path, content=DIFF_LIMIT)

    def reads(self) -> list[Call[Any]]:
        return [self._file_read]

    def _text(self) -> str:
        start = [_START, self.conda.removesuffix("/bin/conda")] if self.conda else [_START_IN_VENV]
        kernel = {
            "argv": ["bash", "-c", *start, self.prefix, "{connection_file}"],
            "display_name": f"Python ({posixpath.basename(posixpath.dirname(self.path))})",
            "language": "python",
            "metadata": {"debugger": True, _MARK: self.prefix},
        }
        return json.dumps(kernel, indent=1) + "\n"

    def change(self, state: State) -> Change | None:
        info = state.file(self._file_read)
        if self.state == "present":
            return self.text_change(info, self._text(), make_folder=True)
        if info.content != self._text().encode():
            return None
        change = self.text_change(info, "")
        assert change
        return replace(change, kind="-", summary=info.path, actions=("remove",), after=None)

    def predict(self, state: State, change: Change) -> None:
        if self.state == "present":
            super().predict(state, change)
        else:
            state.will_exist(FileInfo(str(change.path)))

    def apply(self, session: Session, state: State, change: Change) -> None:
        if self.state == "present":
            super().apply(session, state, change)
        else:
            session.call(remote.files.remove, path=str(change.path))


TASK = JupyterKernel
