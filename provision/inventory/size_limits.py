"""Limits on the size of users' input. Each is far above real use, and is met within seconds."""

from provision.model.errors import InputError, Place, bad_input

MAX_DEPTH = 64
MAX_LOOP_ITEMS = 20_000
MAX_VARIABLES_IN_ONE_PLACE = 20_000
MAX_VARIABLES = 200_000


def nested_too_deeply(place: Place) -> InputError:
    return bad_input(f"values are nested past the limit of {MAX_DEPTH} levels", place, "flatten them")


def check_loop_size(items: int, place: Place) -> None:
    if items > MAX_LOOP_ITEMS:
        hint = "give the whole list to one task, as `apt` and `template` can take it"
        raise bad_input(f"this loop has {items:,} items, past the limit of {MAX_LOOP_ITEMS:,}", place, hint)


def check_variables_in_one_place(count: int, place: Place) -> None:
    if count > MAX_VARIABLES_IN_ONE_PLACE:
        message = f"the variables of one host, group or file go past the limit of {MAX_VARIABLES_IN_ONE_PLACE:,}"
        raise bad_input(message, place, "put the data in a few lists or mappings")


def check_variables_in_all(count: int, place: Place) -> None:
    if count > MAX_VARIABLES:
        message = f"the inventory's variables go past the limit of {MAX_VARIABLES:,} in all"
        raise bad_input(message, place, "put what hosts share in their group's vars")
