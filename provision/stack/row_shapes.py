"""How the columns of a table are described, so that a user's own rows can be checked."""

from typing import NamedTuple


class Shape(NamedTuple):
    """The columns of one table, each with its kind.

    A kind is `flag` or a name in `own_rows.CELL_KINDS`. `[kind]` is a list of such values, and `{kind}` a mapping.
    """

    key: tuple[str, ...]  # the columns that tell one row from another
    required: dict[str, str]
    optional: dict[str, str]
    ordered_by: str | None = None  # without one, the user's rows go first, and so win
