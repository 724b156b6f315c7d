"""A card from whatever people call it."""

import re
from difflib import get_close_matches

from provision.model.errors import Place, bad_input
from provision.model.facts import Gpu
from provision.stack.cards import identify
from provision.stack.tables import Tables

_BRANDS = {"nvidia", "geforce", "tesla", "quadro", "gtx", "rtx", "generation", "edition", "corporation"}
_LAPTOP = re.compile(r"\b(laptop( gpu)?|mobile|(with )?max-q design)\b")
_OTHER_MAKERS = re.compile(r"\b(amd|radeon|instinct|intel|arc|apple)\b|^(rx|mi) ?\d|^(0x)?(1002|8086):")


def _words(name: str) -> list[str]:
    """`rtx4090` and `RTX 4090` read alike, and so do `1080ti` and `1080 Ti`; `a100` stays whole."""
    name = re.sub(r"(?<=\d)(ti|super|ada)", r" \1 ", re.sub(r"(gtx|rtx|titan|tesla)", r" \1 ", name.lower()))
    return re.findall(r"[a-z0-9]+", name)


def _models(words: list[str]) -> list[str]:
    return [word for word in words if word not in _BRANDS]


def _by_name(tables: Tables, text: str) -> list[dict[str, str]]:
    """The products with that name; else those whose names go on from it; else from which it goes on."""
    typed = _words(text)
    named = [(product, _words(product["name"])) for product in tables.get("gpus", "products")]
    wanted, brands = _models(typed), set(typed) & _BRANDS
    with_brand = [entry for entry in named if brands - {"nvidia"} <= set(entry[1])]
    tests = (
        lambda have: "".join(have) == "".join(wanted),
        lambda have: wanted and have[: len(wanted)] == wanted,
        lambda have: wanted and set(wanted) <= set(have) and any(map(str.isdigit, "".join(wanted))),
        lambda have: have and wanted[:1] == have[:1] and any(map(str.isdigit, have[0])),
    )
    for test in tests:
        for entries in (with_brand, named):
            if found := [product for product, words in entries if test(_models(words))]:
                return sorted(found, key=lambda product: len(product["name"]))
    return []


def find_gpu(tables: Tables, text: str, place: Place) -> Gpu:
    lower = _LAPTOP.sub("", text.lower()).strip()
    if _OTHER_MAKERS.search(lower):
        hint = "use `--gpu none` for the CPU builds"
        raise bad_input(f"{text} is not an NVIDIA card, and CUDA runs on no other", place, hint)
    if found := re.fullmatch(r"(?:sm|compute|cc)[_ -]?(\d{1,2})\.?(\d)[af]?|(\d{1,2})\.(\d)", lower):
        first, second = filter(None, found.groups())
        return Gpu("", "", f"sm_{first}{second}", f"{first}.{second}")
    if found := re.fullmatch(r"\[?(?:(?:0x)?10de:(?:0x)?|0x)([0-9a-f]{4})\]?", lower):
        return Gpu("", found[1])
    if products := _by_name(tables, lower):
        gpus = [Gpu("", product["id"]) for product in products]
        kinds = {card.capability: card for card in (identify(tables, gpu) for gpu in reversed(gpus))}
        exact = _words(products[0]["name"]) == _words(lower)
        if len(kinds) > 1 and not exact:
            choices = ", ".join(sorted(map(str, kinds.values())))
            raise bad_input(f"`{text}` could be several cards: {choices}", place, "give the whole name")
        return gpus[0]
    # Bare digits are more likely a model that the tables lack, such as 3040, than a PCI id.
    if re.fullmatch(r"\d[0-9a-f]{3}", lower) and (not lower.isdigit() or tables.row("gpus", "products", id=lower)):
        return Gpu("", lower)
    names = {" ".join(_models(_words(product["name"]))): product["name"] for product in tables.get("gpus", "products")}
    close = get_close_matches(" ".join(_models(_words(lower))), names, n=1, cutoff=0.75)
    hint = "give its compute capability, as in `sm_86`, or its PCI id, as in `10de:2684`"
    guess = f"did you mean `{names[close[0]]}`? Otherwise " if close else ""
    raise bad_input(f"no card in the tables is called `{text}`", place, guess + hint)
