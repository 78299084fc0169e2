"""The repository's own GitHub workflow."""

import subprocess
import tomllib
from pathlib import Path

from tests.support.tools import require

ROOT = Path(__file__).parents[2]
WORKFLOW = ROOT / ".github" / "workflows" / "tests.yml"


def test_actionlint_accepts_it():
    result = subprocess.run([require("actionlint"), WORKFLOW], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_it_runs_the_readmes_command_from_the_oldest_python_that_we_support():
    text = WORKFLOW.read_text("utf-8")
    command = text.rpartition("run: python ")[2].strip()
    for program in ("pip", "pytest"):
        command = command.replace(f'"$BIN/{program}"', f".venv/bin/{program}")
    assert f"python3 {command}\n" in (ROOT / "README.md").read_text("utf-8")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert f'python: ["{project["requires-python"].removeprefix(">=")}", ' in text
