"""How many variables and loop items there may be. Each limit is far above real use, and is met within seconds."""

from provision.model.errors import Place, bad_input

MAX_LOOP_ITEMS = 20_000
MAX_VARIABLES_IN_ONE_PLACE = 20_000
MAX_VARIABLES = 200_000


def check_loop_size(items: int, place: Place) -> None:
    if items > MAX_LOOP_ITEMS:
        hint = "give the whole list to one task, as `apt` and `template` can take it"
        raise bad_input(f"this loop has {items:,} items, past the limit of {MAX_LOOP_ITEMS:,}", place, hint)
