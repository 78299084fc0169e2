"""docs/tutorial.md works when followed, and prints what it says."""

import re

from arena.bots.launch import free_port
from tests.support.doc_blocks import blocks, shell
from tests.support.tools import require


def test_following_the_tutorial(tmp_path):
    require("bash")
    port, output = str(free_port(())), ""
    for language, text in blocks("tutorial.md"):
        if language == "sh":
            status, output = shell(text.replace("8000", port), tmp_path)
            assert status == 0, output
        elif language == "python":
            bot = tmp_path / "my-bot" / "bot.py"
            (old,) = re.findall(r"def choose.*?\n(?=\n\n\S)", bot.read_text(), re.DOTALL)
            bot.write_text(bot.read_text().replace(old, text))
        else:
            assert text.strip() in output
    assert f"Passed: http://127.0.0.1:{port}" in output
