"""Amounts of bytes, for people."""

_UNITS = {"TB": 1e12, "GB": 1e9, "MB": 1e6, "kB": 1e3}


def size(amount: int) -> str:
    """Return a number of bytes in the largest unit that fits, such as `2.5 GB` or `340 MB`."""
    for unit, scale in _UNITS.items():
        if amount >= scale:
            decimals = 1 if amount < 10 * scale else 0
            return f"{amount / scale:.{decimals}f} {unit}"
    return f"{amount} B"
