"""Amounts of bytes, for people."""


def size(amount: int) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if amount >= scale:
            return f"{amount / scale:.{int(amount < 10 * scale)}f} {unit}"
    return f"{amount} B"
