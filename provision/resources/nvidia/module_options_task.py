"""The `module_options` task."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from provision import remote
from provision.model.change import DIFF_LIMIT, Change
from provision.model.module_options import OUR_FILE, options_in, split_options
from provision.resources.arguments import arg
from provision.resources.files.attributes import WritesFile
from provision.resources.state import State
from provision.transport.calls import Call

_HEADING = "# Written by provision; edits are overwritten.\n"
_ALL_FILES = Call(remote.files.find, patterns=["/etc/modprobe.d/*.conf"], content=DIFF_LIMIT, follow=True)


@dataclass(frozen=True, kw_only=True)
class ModuleOptions(WritesFile):
    """Writes kernel modules' options to a file of ours in /etc/modprobe.d, except those that another file there has."""

    options: Mapping[str, Any] = arg("mapping", "Each module's options as one text, such as `modeset=1 fbdev=1`")

    @property
    def target_path(self) -> str | None:
        return OUR_FILE

    @property
    def _file_read(self) -> Call[Any]:
        return self.describe(OUR_FILE, content=DIFF_LIMIT)

    def reads(self) -> list[Call[Any]]:
        return [self._file_read, _ALL_FILES]

    def change(self, state: State) -> Change | None:
        others = [file.printable_text for file in state.matches(_ALL_FILES) if file.path != OUR_FILE]
        elsewhere = options_in("\n".join(others))
        lines = []
        for module, text in self.options.items():
            present = elsewhere.get(module.replace("-", "_"), {}).values()
            # Writing one again would cost a reboot, and change nothing.
            if lacking := [option for option in split_options(text) if option not in present]:
                lines.append(f"options {module} {' '.join(lacking)}\n")
        file = state.file(self._file_read)
        if not lines and not file.exists:
            return None
        return self.text_change(file, _HEADING + "".join(lines))


TASK = ModuleOptions
