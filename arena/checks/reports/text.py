"""Reports for a terminal, or a CI job's log."""

import json
import re

import click

from arena.checks.comparison import Comparison, Side
from arena.checks.conformance import Report, Status, Step
from arena.text import counted, printable, printable_lines, shorten

_MARKS: dict[Status, tuple[str, str | None]] = {
    "pass": ("ok  ", "green"),
    "warning": ("WARN", "yellow"),
    "fail": ("FAIL", "red"),
    "skipped": ("skip", None),
}
_HISTORY_SHOWN = 4


def inert(text: str) -> str:
    """CI runners obey a line that starts with ::, and ##[...] anywhere in one."""
    text = re.sub(r"##(?=\w*\[)", "# #", printable_lines(text))
    return re.sub(r"(?m)^(\s*):(?=:)", r"\1: ", text)


def step_lines(step: Step, *, with_evidence: bool) -> str:
    mark, colour = _MARKS[step.status]
    first, *more = step.detail.split("\n")
    lines = [f"{printable(step.name):<19} {first}", *more]
    if step.fix:
        lines.append(f"fix: {step.fix}")
    if with_evidence:
        lines += evidence_lines(step, whole=False)
    return f"{click.style(mark, fg=colour)}  " + inert("\n        ".join(lines))


def evidence_lines(step: Step, *, whole: bool) -> list[str]:
    lines = []
    if step.request is not None:
        lines.append(f"request: {step.request if whole else _abridged(step.request)}")
    if step.reply is not None:
        lines.append(f"reply: {step.reply if whole else shorten(step.reply, 300)}")
    if step.log is not None:
        lines += ["log:", *(f"| {line}" for line in step.log.split("\n"))]
    return [printable(line) for line in lines]


def _abridged(request: str) -> str:
    """Still a request that can be sent, but with only the end of a long history."""
    fields = json.loads(request)
    fields["history"] = fields["history"][-_HISTORY_SHOWN:]
    return json.dumps(fields, separators=(",", ":"))


def totals(report: Report) -> str:
    parts = [f"{counted(report.count('pass'), 'step')} passed"]
    if failed := report.count("fail"):
        parts.append(f"{failed} failed")
    if warnings := report.count("warning"):
        parts.append(counted(warnings, "warning"))
    if skipped := report.count("skipped"):
        parts.append(f"{skipped} skipped")
    return ", ".join(parts)


def verdict_line(report: Report) -> str:
    word = "Passed" if report.passed else "Failed"
    return inert(f"{word}: {printable(report.bot)} ({totals(report)})")


def comparison_text(result: Comparison) -> str:
    lines = [_side_text("NEW", result.new), _side_text("OLD", result.old)]
    if result.score is not None:
        lines += [
            f"{counted(result.games, 'game')} of {printable(', '.join(result.variants))}: "
            f"NEW won {result.new.wins:,}, drew {result.draws:,} and lost {result.old.wins:,}, "
            f"a score of {result.score:.1%}",
            f"Elo difference: {_elo(result.elo, result.score)} (95% interval "
            f"{_elo(result.elo_low, 0)} to {_elo(result.elo_high, 1)})",
        ]
    return inert("\n".join([*lines, _verdict(result)]))


def _side_text(label: str, side: Side) -> str:
    version = f', version "{side.version}"' if side.version else ""
    text = printable(f"{label}: {side.bot}{version}")
    if kinds := [f"{count:,} {kind}" for kind, count in side.faults.items() if count]:
        text += f"\n     faults: {', '.join(kinds)}. The first: {side.first_fault}"
    if side.absent:
        text += f"\n     absent: {side.absent}"
    return text


def _elo(elo: float | None, score: float) -> str:
    if elo is None:
        return "+infinity" if score > 0.5 else "-infinity"
    return f"{round(elo):+d}"


def _verdict(result: Comparison) -> str:
    if result.verdict == "stronger":
        if result.elo0 == 0:
            return "NEW is stronger than OLD."
        return f"NEW passes: its Elo difference to OLD is above {result.elo0:+g}."
    if result.verdict == "not_stronger":
        if result.elo_high is not None and result.elo_high < 0:
            return "NEW is not stronger than OLD: it is weaker."
        if result.elo1 <= 0:
            return f"NEW is not stronger than OLD: its Elo difference is below {result.elo1:+g}."
        return f"NEW is not stronger than OLD, or by less than {result.elo1:g} Elo."
    if result.new.absent or result.old.absent:
        return f"Inconclusive: {'NEW' if result.new.absent else 'OLD'} is absent. Bring it up."
    return "Inconclusive: the games ran out first. Raise --max-games, or widen --elo0 to --elo1."
