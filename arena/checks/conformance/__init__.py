"""The conformance check: named steps that a bot passes if it is present and makes no fault."""

from arena.checks.conformance.model import Latency, Report, Settings, Status, Step, StrengthFloor
from arena.checks.conformance.run import check_bot

__all__ = ["Latency", "Report", "Settings", "Status", "Step", "StrengthFloor", "check_bot"]
