"""The code blocks of a docs page, and a shell to run them in."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

_DOCS = Path(__file__).parents[2] / "docs"


def blocks(page):
    """Each block's language and text."""
    text = (_DOCS / page).read_text(encoding="utf-8")
    return re.findall(r"^```(\w+)\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)


def shell(script, cwd, *, first_on_path=(), **variables):
    """Runs `script` as a CI step would, with this environment's `arena` and `python`."""
    path = [*map(str, first_on_path), str(Path(sys.executable).parent), os.environ["PATH"]]
    env = {name: value for name, value in os.environ.items() if not name.startswith("GITHUB_")}
    env |= {"PATH": os.pathsep.join(path)} | {name: str(value) for name, value in variables.items()}
    # A file, because a pipe would stay open for as long as a job in the background lives.
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        process = subprocess.Popen(
            ["bash", "-ec", script],
            cwd=cwd,
            env=env,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            status = process.wait()
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGTERM)
        output.seek(0)
        return status, output.read()
