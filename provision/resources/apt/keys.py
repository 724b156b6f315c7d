"""The keys that sign apt's repositories."""

import base64
import re

# The lines that hold the key. The headers have other characters, and the checksum's line starts with `=`.
_BASE64_LINE = re.compile(r"(?m)^[A-Za-z0-9+/]+=*$")


def binary_key(armoured: str) -> bytes:
    """Return an ASCII-armoured key in its binary form, which is the only one that old versions of apt read."""
    lines = _BASE64_LINE.findall(armoured.replace("\r", ""))
    return base64.b64decode("".join(lines))
