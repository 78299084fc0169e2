import pytest

from arena.config.tournament_file import read_tournament
from arena.system.errors import ArenaError

TWO_BOTS = """
[[bots]]
name = "House"
sample = "planner"

[[bots]]
name = "Guest"
sample = "greedy"
"""


class Folder:
    """Writes a tournament's files, and reads them back."""

    def __init__(self, path):
        self.path = path.resolve()

    def write(self, name, content):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def read(self, text, *, house_bots=True, **options):
        return read_tournament(self.write("cup.toml", text + TWO_BOTS * house_bots), **options)

    def refusal(self, text, **options):
        with pytest.raises(ArenaError) as caught:
            self.read(text, **options)
        message = str(caught.value)
        assert message.startswith(f"{self.path / 'cup.toml'}: ")
        assert message.isprintable()
        return message.replace(str(self.path), "FOLDER")

    def roster(self, content):
        """The name, URL and token of each bot of a roster."""
        self.write("teams.csv", content)
        return [
            (bot.name, bot.url, bot.token) for bot in self.read('roster = "teams.csv"').bots[2:]
        ]

    def roster_refusal(self, content):
        self.write("teams.csv", content)
        return self.refusal('roster = "teams.csv"')


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)
