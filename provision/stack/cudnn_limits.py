"""Which cuDNN releases have code for which cards."""

from provision.stack.cards import Card
from provision.stack.tables import Tables, within


def card_limit(tables: Tables, cards: list[Card], version: str) -> str | None:
    """Why a card rules this version out."""
    for card in filter(lambda card: card.capability, cards):
        for rule in tables.get("cudnn", "gpus"):
            if "last" in rule and not card.is_within(rule["below_cc"]) and not within(version, None, rule["last"]):
                return f"{rule['last']} is the last cuDNN for {card}"
            if "first" in rule and card.is_within(rule["from_cc"]) and not within(version, rule["first"], None):
                return f"{card} needs cuDNN {rule['first']} or later"
    return None


def range_limit(tables: Tables, cards: list[Card], versions: tuple[str, str] | None) -> str | None:
    """Why a card rules out both ends of a range."""
    limits = [card_limit(tables, cards, version) for version in versions or ()]
    return limits[0] if limits and all(limits) else None


def newest_for_cards(tables: Tables, cards: list[Card]) -> str | None:
    rules = [rule for rule in tables.get("cudnn", "gpus") if "last" in rule]
    return next((r["last"] for r in rules if not all(card.is_within(r["below_cc"]) for card in cards)), None)
