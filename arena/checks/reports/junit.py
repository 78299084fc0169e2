"""A check as JUnit XML, with a test case for each step."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from arena.checks.conformance import Report, Step
from arena.checks.reports.text import evidence_lines
from arena.text import printable, printable_lines


def junit_xml(report: Report) -> bytes:
    # `printable` spells out every character that XML cannot hold.
    bot = printable(report.bot)
    figures = {
        "tests": str(len(report.steps)),
        "failures": str(report.count("fail")),
        "errors": "0",
        "time": f"{sum(step.seconds for step in report.steps):.3f}",
    }
    root = Element("testsuites", figures, name="arena check")
    suite = SubElement(root, "testsuite", figures, name=bot, skipped=str(report.count("skipped")))
    for step in report.steps:
        name, message = printable(step.name), printable(step.detail)
        case = SubElement(suite, "testcase", classname=bot, name=name, time=f"{step.seconds:.3f}")
        if step.status == "fail":
            failure = SubElement(case, "failure", message=message, type=step.fault or "failure")
            failure.text = _account(step)
        elif step.status == "skipped":
            SubElement(case, "skipped", message=message)
        else:
            SubElement(case, "system-out").text = _account(step)
    indent(root)
    xml: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return xml + b"\n"


def _account(step: Step) -> str:
    lines = [f"warning: {step.detail}" if step.status == "warning" else step.detail]
    lines += [f"fix: {step.fix}"] if step.fix else []
    return printable_lines("\n".join([*lines, *evidence_lines(step, whole=True)]))
