"""The workflows of docs/guides/ci.md and of the starters are valid, and their scripts work."""

import json
import re
import subprocess
import textwrap

import pytest

from arena.sdk.starters import LANGUAGES, starter_files, write_starter
from tests.support.doc_blocks import blocks, shell
from tests.support.tools import require, require_sandbox

(CUP,) = [text for language, text in blocks("guides/ci.md") if language == "toml"]
GATE, WEEKLY = [text for language, text in blocks("guides/ci.md") if language == "yaml"]
WORKFLOWS = {"gate": GATE, "weekly": WEEKLY} | {
    language: starter_files(language)[".github/workflows/check.yml"] for language in LANGUAGES
}
each_workflow = pytest.mark.parametrize("workflow", WORKFLOWS.values(), ids=WORKFLOWS)
COMMIT = "git add -A && git -c user.name=t -c user.email=t@example.org commit -qm t --no-gpg-sign"


@pytest.fixture(autouse=True)
def _bash():
    require("bash")


def script(workflow, step):
    pattern = rf"- name: {step}\n(?:.*\n)*? +run: \|\n((?: {{10}}.*\n)+)"
    return textwrap.dedent(re.search(pattern, workflow)[1])


def spy(folder, program, then=""):
    """A stand-in for `program` that notes its arguments. Returns a function that reads them."""
    folder.mkdir()
    (notes := folder / "notes").touch()
    (folder / program).write_text(f"#!/bin/sh\nprintf '%s\\0' \"$@\" >> '{notes}'\n{then}\n")
    (folder / program).chmod(0o755)
    return lambda: notes.read_text().split("\0")[:-1]


@each_workflow
def test_actionlint_accepts_it(workflow, tmp_path):
    (file := tmp_path / "workflow.yml").write_text(workflow)
    result = subprocess.run([require("actionlint"), file], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@each_workflow
def test_contestants_code_meets_no_secret(workflow):
    playing = workflow.partition("\n  publish:")[0]
    assert not re.search(r"secrets\.|pull_request_target|: write", playing)
    assert "persist-credentials: false" in playing


@each_workflow
def test_the_arena_comes_from_git_or_not_at_all(workflow, tmp_path):
    install, calls = script(workflow, "Install the arena"), spy(tmp_path / "bin", "python")
    status, output = shell(install, tmp_path, first_on_path=[tmp_path / "bin"], ARENA_SOURCE="")
    assert (status != 0, calls()) == (True, [])
    assert "ARENA_SOURCE: write the git URL" in output
    assert "vars." not in workflow  # a fork's pull request gets none
    for source in ("file:///arena", "git+file:///arena"):
        shell(install, tmp_path, first_on_path=[tmp_path / "bin"], ARENA_SOURCE=source)
    assert calls() == ["-m", "pip", "install", "git+file:///arena"] * 2


@pytest.fixture
def club(tmp_path):
    require("git")
    for name in ("untouched", "deleted", "renamed", "trimmed"):
        write_starter(tmp_path / "club/submissions" / name, "python")
    quick = CUP.replace('"classic", ', "").replace("games = 20", "games = 2")
    (tmp_path / "club/cup.toml").write_text(quick)
    assert shell(f"git init -q && {COMMIT}", tmp_path / "club")[0] == 0
    return tmp_path / "club"


def gate(club, **options):
    assert shell(COMMIT, club)[0] == 0
    return shell(
        script(GATE, "Check the changed folders"), club, RUNNER_TEMP=club.parent, **options
    )


def test_the_gate_checks_each_changed_folder_once_whatever_its_name(club, tmp_path):
    odd = ["a b", "-rf", "$(touch pwned)", "*", "line\n::error::x", 'é "獺"', "a", "a.b"]
    for name in odd:
        write_starter(club / "submissions" / name, "javascript")
    changes = "rm -r deleted trimmed/README.md; mv renamed moved; touch README.md ../other"
    shell(changes, club / "submissions")
    calls = spy(tmp_path / "bin", "arena", 'cat > /dev/null; [ "$2" != "submissions/-rf" ]')
    status, output = gate(club, first_on_path=[tmp_path / "bin"])
    expected = [f"submissions/{name}" for name in [*odd, "moved", "trimmed"]]
    assert (status, sorted(calls()[1::4])) == (1, sorted(expected))
    assert not re.search(r"(?m)^::", output)
    assert not (club / "pwned").exists()


@pytest.mark.slow
def test_the_gate_passes_a_starter_by_the_base_branchs_file(club):
    require_sandbox()
    write_starter(club / "submissions/night owl", "python")
    (club / "cup.toml").write_text("no tournament")
    status, output = gate(club)
    assert (status, output.count("Passed: night owl")) == (0, 1), output


@pytest.mark.slow
def test_the_gate_uses_the_sandbox_even_if_the_file_trusts_the_folders(club):
    require_sandbox()
    (club / "cup.toml").write_text(CUP + "[sandbox]\nenabled = false\n")
    assert shell(COMMIT, club)[0] == 0
    (club / "submissions/trimmed/bot.py").write_text(f"open({str(club / 'cup.toml')!r})")
    status, output = gate(club)
    assert (status, "FileNotFoundError" in output) == (1, True), output


def test_the_gate_fails_a_folder_that_is_no_bot(club):
    (club / "submissions/trimmed/bot.toml").unlink()
    status, output = gate(club)
    assert (status, "bot.toml" in output) == (1, True)


@pytest.mark.parametrize(
    ("name", "taken_by"), [("House", "House"), ("Hоuse", "House"), ("UNTOUCHED", "untouched")]
)
@pytest.mark.slow
def test_the_gate_fails_a_name_that_is_taken(club, name, taken_by):
    (club / "submissions/trimmed/bot.toml").write_bytes(f'name="{name}"\ncommand="./a"'.encode())
    status, output = gate(club)
    assert (status, f'is taken, by "{taken_by}"' in output) == (1, True), output


@pytest.mark.parametrize(
    ("author", "change", "refused"),
    [
        ("OTTER-1", "touch untouched/new", None),
        ("otter-1", "rm -r untouched", None),
        ("otter", "touch untouched/new", "untouched"),
        ("rival", "echo rival >> untouched/OWNERS", "untouched"),
        ("rival", "rm -r untouched", "untouched"),
        ("rival", "mv untouched mine; echo rival > mine/OWNERS", "untouched"),
        ("rival", "echo rival > trimmed/OWNERS", "trimmed"),
        ("rival", "mkdir 'a b'; echo rival > 'a b/OWNERS'", None),
        ("rival", "mkdir mine; touch mine/bot.toml", "mine"),
        ("organiser", "rm -r untouched trimmed", None),
    ],
)
@pytest.mark.slow
def test_the_gate_lets_only_its_owners_change_a_folder(club, author, change, refused):
    (club / "submissions/untouched/OWNERS").write_bytes(b"\xef\xbb\xbf@otter-1\r\notter-2")
    assert shell(f"{COMMIT}; {change}; {COMMIT}", club / "submissions")[0] == 0
    step = script(GATE, "Check who owns the changed folders")
    status, output = shell(
        step, club, RUNNER_TEMP=club.parent, AUTHOR=author, ORGANISERS="club organiser"
    )
    named = re.findall(r"submissions/(.*)/OWNERS does not list", output)
    assert (status, named) == ((1, [refused]) if refused else (0, [])), output


@pytest.mark.parametrize(
    ("url", "source"),
    [("https://git.example/arena.git", "https://git.example/arena.git@abc"), ("file:///a", "")],
)
def test_a_starter_installs_the_arena_that_wrote_it(url, source, tmp_path, monkeypatch):
    (record := tmp_path / "skipbo_arena-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: skipbo-arena")
    origin = {"url": url, "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    (record / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.syspath_prepend(tmp_path)
    assert f'ARENA_SOURCE: "{source}" ' in starter_files("python")[".github/workflows/check.yml"]


@pytest.mark.slow
def test_the_weekly_round_publishes_though_a_bot_is_broken(club, tmp_path):
    require_sandbox()
    shell("rm -r deleted renamed; echo 'raise SystemExit' > trimmed/bot.py", club / "submissions")
    bad = "mkdir house empty typo; cp untouched/bot.toml house; echo = > typo/bot.toml"
    shell(bad, club / "submissions")
    summary, step = tmp_path / "summary.md", script(WEEKLY, "Play the round")
    status, output = shell(step, club, GITHUB_STEP_SUMMARY=summary, RUNNER_TEMP=tmp_path)
    assert status == 0, output
    assert (club / "site/index.html").exists()
    assert "untouched" in summary.read_text()
    assert sorted(re.findall(r"(\w+) is left out", summary.read_text())) == [
        "empty",
        "house",
        "typo",
    ]
