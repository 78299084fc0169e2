"""A check for GitHub Actions: annotations, and a step summary."""

import re
from collections.abc import Iterator

from arena.checks.conformance import Report, Status
from arena.checks.reports.text import evidence_lines, inert, totals
from arena.markup import markdown_text

_LEVELS: dict[Status, str] = {"fail": "error", "warning": "warning"}
_RESULTS: dict[Status, str] = {
    "pass": "passed",
    "warning": "**warning**",
    "fail": "**FAILED**",
    "skipped": "skipped",
}


def annotations(report: Report) -> Iterator[str]:
    for step in report.steps:
        if level := _LEVELS.get(step.status):
            title = _escaped(f"{report.bot}: {step.title}", "%\n:,")
            message = _escaped(f"{step.detail}\n{step.fix}", "%\n")
            yield f"::{level} title={title}::{message}"


def _escaped(text: str, marks: str) -> str:
    return "".join(f"%{ord(each):02X}" if each in marks else each for each in inert(text))


def step_summary(report: Report) -> str:
    lines = [
        f"### {'Passed' if report.passed else 'Failed'}: {markdown_text(report.bot)}",
        "",
        f"{totals(report)}.",
        "",
        "| step | result | detail |",
        "|---|---|---|",
    ]
    for step in report.steps:
        detail = markdown_text(step.detail)
        if step.fix:
            detail += f"<br>**Fix:** {markdown_text(step.fix)}"
        lines.append(f"| {markdown_text(step.name)} | {_RESULTS[step.status]} | {detail} |")
    for step in report.steps:
        if evidence := "\n".join(evidence_lines(step, whole=False)):
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", evidence))])
            heading = f"#### {markdown_text(step.title)}"
            lines += ["", heading, "", f"{fence}text", evidence, fence]
    return "\n".join(lines) + "\n\n"
