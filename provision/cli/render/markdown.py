"""A plan in Markdown, for a pull request."""

import re
from collections.abc import Iterable, Iterator

from provision.cli.render.changes import change_lines
from provision.cli.render.hosts import host_names, system_and_gpus
from provision.cli.render.marks import legend_lines
from provision.cli.render.plan import VERDICTS, alike_hosts, costs, env_label, totals
from provision.cli.render.text import count, harmless
from provision.model.errors import merge_problems
from provision.model.events import HostReport

_MARKUP_CHARACTER = re.compile(r"([\\`*_\[\]<>|~&#!@])")
_ZERO_WIDTH_SPACE = "&#8203;"
_SHORTEST_FENCE = 3
# The indent and the mark of a line such as `    +threads=8`.
_INDENTED_MARK = re.compile(r"^( +)([+~-])")


def _escaped(text: str) -> str:
    """Return the text on one line. Hosts' and users' words must not become markup or mentions."""
    one_line = " ".join(harmless(text).split())
    escaped = _MARKUP_CHARACTER.sub(r"\\\1", one_line)
    return escaped.replace("@", "@" + _ZERO_WIDTH_SPACE)


def _code_block(language: str, lines: Iterable[str]) -> str:
    """Return the lines in a fence that is longer than any run of backticks in them."""
    body = "\n".join(lines)
    longest_run = max(map(len, re.findall(r"`+", body)), default=0)
    fence = "`" * max(_SHORTEST_FENCE, longest_run + 1)
    return f"{fence}{language}\n{body}\n{fence}"


def _stack_table(report: HostReport) -> str:
    rows = []
    for difference in report.summary.stack:
        if report.changes and difference.kind != "=":
            rows.append([difference.part, difference.before or "none", difference.after or "none", difference.why])
    for impact in report.summary.impact:
        rows.append([env_label(impact, report), "", VERDICTS[impact.verdict], impact.why])
    if not rows:
        return ""
    lines = ["| Part | Now | After | Why |", "|---|---|---|---|"]
    for row in rows:
        lines.append("| " + " | ".join(map(_escaped, row)) + " |")
    return "\n".join(lines)


def _remark_list(group: list[HostReport]) -> str:
    report = group[0]
    remarks = [costs(group), *report.summary.interrupts, *report.warnings, *report.pending]
    return "\n".join(f"- {_escaped(remark)}" for remark in remarks if remark)


def _folded_changes(report: HostReport) -> str:
    if not report.changes:
        return ""
    lines = []
    for line in change_lines(report, verbose=True):
        # A line is coloured only if its mark is in the first column.
        lines.append(_INDENTED_MARK.sub(r"\2\1", line.plain.removeprefix("  ")))
    summary = count(len(report.changes), "change")
    return f"<details><summary>{summary}</summary>\n\n{_code_block('diff', lines)}\n\n</details>"


def _group_blocks(group: list[HostReport]) -> Iterator[str]:
    report = group[0]
    yield f"### {_escaped(host_names(group, in_full=True))}"
    description = _escaped(system_and_gpus(report))
    yield description if report.changes else f"{description}: nothing to change"
    for block in (_stack_table(report), _remark_list(group), _folded_changes(report)):
        if block:
            yield block


def plan_markdown(reports: list[HostReport]) -> str:
    blocks = [f"**{totals(reports)}**"]
    for group in alike_hosts(reports, verbose=False):
        blocks += _group_blocks(group)
    legend = [line.plain for line in legend_lines(reports)]
    if legend:
        blocks.append(_code_block("text", legend))
    errors = merge_problems(report.error for report in reports if report.error)
    if errors:
        blocks.append("### Could not be planned")
        blocks.append(_code_block("text", [harmless(str(error)) for error in errors]))
    return "\n\n".join(blocks) + "\n"
