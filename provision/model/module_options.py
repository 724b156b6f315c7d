"""Reads the `options` lines of modprobe's files."""

import re

OUR_FILE = "/etc/modprobe.d/zz-provision-gpu.conf"  # modprobe reads it last, and the last value of an option counts
# Matches `NVreg_EnableMSI=1` and `NVreg_RegistryDwords="a=1; b=2"`.
_OPTION = re.compile(r"""(?:[^\s"]|"[^"]*")+""")


def split_options(text: str) -> list[str]:
    return _OPTION.findall(text)


def options_in(text: str) -> dict[str, dict[str, str]]:
    """Return each option as it is written, by its module and its name. modprobe takes `-` and `_` for the same."""
    modules: dict[str, dict[str, str]] = {}
    for line in text.replace("\\\n", " ").splitlines():
        words = split_options(line)
        if len(words) > 2 and words[0] == "options":
            options = modules.setdefault(words[1].replace("-", "_"), {})
            options.update({word.partition("=")[0]: word for word in words[2:]})
    return modules
