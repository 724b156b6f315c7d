"""Which cuDNN releases have code for which cards."""

from provision.stack.nvidia.cards import Card
from provision.stack.tables import Tables, within


def card_limit(tables: Tables, cards: list[Card], version: str) -> str | None:
    """Return why one of the cards rules this cuDNN out, if one does."""
    for card in cards:
        if not card.capability:
            continue
        for rule in tables.get("cudnn", "gpus"):
            if "last" in rule and not card.is_within(rule["below_cc"]) and not within(version, None, rule["last"]):
                return f"{rule['last']} is the last cuDNN for {card}"
            if "first" in rule and card.is_within(rule["from_cc"]) and not within(version, rule["first"], None):
                return f"{card} needs cuDNN {rule['first']} or later"
    return None


def range_limit(tables: Tables, cards: list[Card], versions: tuple[str, str] | None) -> str | None:
    """Return why the cards rule out both the oldest and the newest of these cuDNNs, if they do."""
    if versions is None:
        return None
    oldest, newest = versions
    if not card_limit(tables, cards, newest):
        return None
    return card_limit(tables, cards, oldest)


def newest_for_cards(tables: Tables, cards: list[Card]) -> str | None:
    """Return the last cuDNN that supports all the cards, or None if the newest does."""
    for rule in tables.get("cudnn", "gpus"):
        if "last" in rule and not all(card.is_within(rule["below_cc"]) for card in cards):
            return str(rule["last"])
    return None
