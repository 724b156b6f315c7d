"""What a run needs to know of an earlier one that did not finish."""

from provision.engine.host import Host
from provision.rollback.records import History, Record

_UNFINISHED_APPLY = "the last apply did not finish; `provision apply` finishes it, and `provision rollback` undoes it"
_UNFINISHED_ROLLBACK = (
    "a rollback did not finish; `provision rollback` finishes it, and `provision apply` goes back to the inventory"
)


def _unfinished_record(host: Host) -> Record | None:
    if host.journal.open_record is None:
        return None
    return History(host.journal).read(host.journal.open_record)


def packages_replaced_by_unfinished_run(host: Host) -> list[str]:
    """Return the packages that the host had before an unfinished apply changed or removed them."""
    host.journal.refresh()
    record = _unfinished_record(host)
    if record is None:
        return []
    return [name for name, versions in record.packages.items() if versions.before]


def note_unfinished_run(host: Host, warns: bool = True) -> None:
    """Tell the report whether the host has had a driver, and that an earlier run is unfinished if it is."""
    record = _unfinished_record(host)
    facts = host.facts
    # A first driver that an unfinished run installed, and that has not been loaded yet, has served nobody.
    is_our_first = bool(record and record.start and record.start["driver"] is None)
    host.report.has_had_driver = bool(facts.loaded_driver or (facts.driver and not is_our_first))

    if not warns or record is None or not record.has_effect:
        return
    host.report.warnings.append(_UNFINISHED_ROLLBACK if record.rollback_began else _UNFINISHED_APPLY)


def withdraw_warning_if_finished(host: Host) -> None:
    if host.journal.open_record is None:
        report = host.report
        report.warnings = [text for text in report.warnings if text not in (_UNFINISHED_APPLY, _UNFINISHED_ROLLBACK)]
