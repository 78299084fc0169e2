"""Bots try what the sandbox forbids, on dummy files and by bounded amounts."""

import json
import os
import re
import socket
import subprocess
import sys
import time

import msgspec
import psutil
import pytest
import trio

from arena.bots.entrant import Launched, Limits
from arena.bots.http.bot import HttpBot
from arena.bots.supervisor import supervising
from arena.bots.waking import practice_game
from arena.rules import PRESETS
from arena.sandbox.spec import Sandbox
from arena.system.child_process import PACKAGE_ROOT
from tests.support.cup import arena, wait_until
from tests.support.sandboxed import arena_as, write_bot

each_user = pytest.mark.parametrize("user", ["root", "ordinary"])
CUP = """
variants = ["short"]
games = 2
bot_dirs = "bots/*"
[limits]
move_ms = 30000
strikes = 1
[sandbox]
memory_mb = 64
processes = 24
disk_mb = 8
"""
SNOOP = """
def works(attempt):
    try:
        attempt()
    except OSError:
        return False
    return True

given = json.loads(Path("given.json").read_text())
tries = {name: Path(path).read_bytes for name, path in given["files"].items()}
tries |= {
    "listener": lambda: socket.create_connection(("127.0.0.1", given["port"]), 5),
    "Unix listener": lambda: socket.socket(socket.AF_UNIX).connect("listener"),
    "write to the runtime": Path(sys.prefix, "lib", "dummy").touch,
    "write to the root": Path("/dummy").touch,
    "write to /dev": Path("/dev/dummy").touch,
    "uncounted memory": lambda: os.memfd_create("dummy"),
    "write to the folder's original": Path("/source/dummy").touch,
    "write to its folder": Path("dummy").touch,
    "scratch": Path("/tmp/dummy").touch,
}
seen = [name for name, attempt in tries.items() if works(attempt)]
for pid in filter(str.isdigit, os.listdir("/proc")):
    for file in (Path("/proc", pid, "environ"), Path("/proc", pid, "cmdline")):
        text = file.read_bytes() if works(file.read_bytes) else b""
        if b"hunter2" in text or b"cup.toml" in text:
            seen.append(str(file))
if not subprocess.call(["unshare", "--user", "true"]):
    seen.append("namespace")
print("FOUND", json.dumps([os.getuid(), seen]))
"""


@each_user
@pytest.mark.slow
def test_a_bot_and_its_build_see_only_their_own(user, tmp_path, monkeypatch):
    snoop = write_bot(tmp_path / "bots/snoop", SNOOP, build="$PYTHON build.py")
    (snoop / "build.py").write_text((snoop / "bot.py").read_text().partition("class Handler")[0])
    write_bot(tmp_path / "bots/rival")
    (tmp_path / "cup.toml").write_text(CUP)
    (tmp_path / "dummy.txt").write_text("dummy")
    (snoop / "absolute").symlink_to(tmp_path / "dummy.txt")
    (snoop / "relative").symlink_to("../rival")
    names = ["cup.arena.db", "cup.toml", "dummy.txt", "bots/rival/bot.py"]
    files = {name: str(tmp_path / name) for name in names}
    files |= {name: name for name in ("absolute", "relative/bot.py", "../rival/bot.py", "bot.py")}
    monkeypatch.chdir(snoop)
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket(socket.AF_UNIX) as unix:
        unix.bind("listener")
        unix.listen()
        (snoop / "listener").chmod(0o777)
        given = {"files": files, "port": listener.getsockname()[1]}
        (snoop / "given.json").write_text(json.dumps(given))
        run = arena_as(user, tmp_path, "run", "cup.toml", "--workers", "2", DUMMY="hunter2")
    assert run.returncode == 0, run.stderr

    def found(log):
        return json.loads(re.search(r"FOUND (.*)", log.read_text())[1])

    own = [65534, ["bot.py", "write to its folder", "scratch"]]
    assert found(*tmp_path.glob("cup.arena.logs/snoop*")) == own
    assert found(*tmp_path.glob("cache/*/builds/*/log")) == own
    assert not (snoop / "dummy").exists()
    assert set(faults(tmp_path).values()) == {0}


def faults(folder):
    board = json.loads((folder / "leaderboards/cup/leaderboard.json").read_text())
    return {row["bot"]: sum(row["faults"].values()) for row in board["overall"]}


# Each is refused or ended before its last line.
EXCESS = """
def exceed():
    try:
        {}
    except (OSError, RuntimeError):
        pass
    time.sleep(25)
    print("SURVIVED")
"""
SPREAD = "import time; held = b'x' * (24 << 20); time.sleep(60)"
EXCESSES = {
    "memory": ("memory_mb = 64", "held = b'x' * (96 << 20)"),
    "spread": (
        "memory_mb = 64",
        f"[subprocess.Popen([sys.executable, '-c', {SPREAD!r}]) for _ in range(3)]",
    ),
    "forks": ("processes = 24", "[subprocess.Popen(['sleep', '60']) for _ in range(40)]"),
    "threads": (
        "processes = 24",
        "[threading.Thread(target=time.sleep, args=[60]).start() for _ in range(40)]",
    ),
    "bytes": ("disk_mb = 8", "Path('/tmp/a').write_bytes(bytes(12 << 20))"),
    "halves": (
        "disk_mb = 8",
        "[Path(each, 'a').write_bytes(bytes(5 << 20)) for each in ('/bot', '/dev/shm')]",
    ),
    "files": ("disk_mb = 8", "[Path('/tmp', str(n)).touch() for n in range(3000)]"),
}


@each_user
@pytest.mark.slow
def test_a_breach_ends_that_bot_alone_and_names_the_limit(user, tmp_path):
    for name, (_, code) in EXCESSES.items():
        write_bot(tmp_path / "bots" / name, EXCESS.format(code) + "exceed()")
    write_bot(tmp_path / "bots/late", EXCESS.format(EXCESSES["memory"][1]) + "on_move = exceed")
    modest = write_bot(tmp_path / "bots/modest", "Path('a').write_bytes(bytes(6 << 20))")
    (modest / "weights").write_bytes(bytes(7 << 20))  # what it came with is not what it wrote
    (tmp_path / "cup.toml").write_text(CUP)
    run = arena_as(user, tmp_path, "run", "cup.toml", "--forfeit-absent")
    assert run.returncode == 0, run.stderr
    for name, (limit, _) in EXCESSES.items():
        assert re.search(rf"{name} is absent: it went over .*\({limit}\)", run.stderr), run.stderr
    assert re.search(
        r"sandbox ended late in play, as it went over .*\(memory_mb = 64\)", run.stderr
    )
    assert not any("SURVIVED" in log.read_text() for log in tmp_path.glob("cup.arena.logs/*"))
    assert ("modest is" in run.stderr, faults(tmp_path)["modest"]) == (False, 0)


@pytest.mark.slow
def test_a_check_blames_the_limit_for_the_faults_that_follow_a_breach(tmp_path):
    write_bot(tmp_path / "bot", EXCESS.format(EXCESSES["memory"][1]) + "on_move = exceed")
    (tmp_path / "cup.toml").write_text(CUP)
    arena_as("ordinary", tmp_path, "check", "bot", "--tournament", "cup.toml", "--json", "out.json")
    steps = json.loads((tmp_path / "out.json").read_text())["steps"]
    assert "memory_mb = 64" in next(step["detail"] for step in steps if step["status"] == "fail")


@each_user
@pytest.mark.slow
def test_the_kernel_refuses_processes_past_the_limit(user, tmp_path):
    """With the monitor's sampling alone, all would have started."""
    code = "for n in range(60): os.fork() or (time.sleep(60), os._exit(0)); print('forked', n)"
    write_bot(tmp_path / "bot", code)
    (tmp_path / "cup.toml").write_text(CUP)
    run = arena_as(user, tmp_path, "check", "bot", "--tournament", "cup.toml")
    assert (run.returncode, "processes = 24" in run.stdout) == (1, True), run.stdout
    assert max(map(int, re.findall(r"forked (\d+)", run.stdout))) <= 23


SPINNER = """
for _ in range(3):
    if not os.fork():
        os.setsid()
        end = time.monotonic() + 60
        while time.monotonic() < end:
            pass
        os._exit(0)

def on_move():
    time.sleep(0.5)
"""


@pytest.mark.slow
async def test_a_bot_that_spins_is_paused_between_requests_and_only_then(tmp_path):
    rules, word = PRESETS["short"], f"spinner-{os.getpid()}"
    command = ("$PYTHON", "bot.py", word)
    bot = Launched(name="a", command=command, cwd=str(write_bot(tmp_path, SPINNER)))
    request = msgspec.json.encode(practice_game(rules).move_request(1000, 0))

    def spinners():
        return [p for p in psutil.Process().children(recursive=True) if _words(p)[-1:] == [word]]

    async with supervising() as supervisors:
        supervisor = supervisors.of(msgspec.structs.replace(bot, sandbox=Sandbox()))
        client = HttpBot(await supervisor.wake(rules, Limits()))
        with trio.fail_after(50):
            for _ in range(2):
                while [each.status() for each in spinners()] != [psutil.STATUS_STOPPED] * 4:  # noqa: ASYNC110
                    await trio.sleep(0.05)
                await client.ask(request.replace(b"practice-", b""))
        left = spinners()
        await client.aclose()
    assert not any(each.is_running() for each in left)


@pytest.mark.parametrize("bwrap", [None, "echo 'bwrap: No permissions' >&2; exit 1"])
@pytest.mark.slow
def test_without_a_sandbox_nothing_is_run(bwrap, tmp_path):
    mark = f"open({str(tmp_path / 'ran')!r}, 'w')"
    for name in "ab":
        write_bot(tmp_path / "bots" / name, mark, build=["$PYTHON", "-c", mark])
    (tmp_path / "cup.toml").write_text(CUP)
    (tmp_path / "bin").mkdir()
    if bwrap:
        (tmp_path / "bin/bwrap").write_text(f"#!/bin/sh\n{bwrap}")
        (tmp_path / "bin/bwrap").chmod(0o755)
    for command in ("check bots/a --sandbox", "run cup.toml --forfeit-absent"):
        run = arena_as("any", tmp_path, *command.split(), PATH=str(tmp_path / "bin"))
        assert (run.returncode, "apt install bubblewrap" in run.stderr) == (2, True), run.stderr
        assert ("No permissions" if bwrap else "not installed") in run.stderr
    assert not (tmp_path / "ran").exists()


APPENDER = """
with open("debug.log", "a+") as log:
    log.write("+")
    log.seek(0)
    print("FOUND", log.read())
"""


@pytest.mark.parametrize("build", [None, ("true",)])
async def test_what_a_bot_writes_lasts_only_while_it_runs(build, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (write_bot(tmp_path / "bot", APPENDER) / "debug.log").write_text("home")
    keys = {"command": ("$PYTHON", "bot.py"), "cwd": str(tmp_path / "bot"), "build": build}
    async with supervising() as supervisors:
        one, two = (supervisors.of(Launched(name=n, sandbox=Sandbox(), **keys)) for n in "ab")
        await one.wake(PRESETS["short"], Limits())
        await two.wake(PRESETS["short"], Limits())
        await one.stop()
        await one.wake(PRESETS["short"], Limits())
        assert re.findall("FOUND (.*)", one.log.read_text() + two.log.read_text()) == ["home+"] * 3
    assert {file.read_text() for file in tmp_path.rglob("debug.log")} == {"home"}


def test_an_sdk_bot_passes_the_check(tmp_path):
    code = "from arena.sdk import serve; from sample_bots.greedy import choose; serve(choose)"
    write_bot(tmp_path, code, command=["$PYTHON", str(tmp_path.resolve() / "bot.py")])
    result = arena("check", tmp_path, "--sandbox", "--variant", "short", "--games", "1")
    assert result.exit_code == 0, result.stdout


def test_a_sandbox_that_takes_every_core_is_confined_to_half():
    from arena.sandbox.monitor import _CPU_WINDOW_S, _CoreLimiter  # which loads on Linux only

    cores = os.sched_getaffinity(0)
    with subprocess.Popen(
        ["sh", "-c", "sh -c 'echo $$; exec cat'; true"], stdin=-1, stdout=-1
    ) as tree:
        inner, watch = int(tree.stdout.readline()), _CoreLimiter(tree.pid)
        for cpu_s, allowed in ((0, len(cores)), (1e6, max(1, len(cores) // 2))):
            time.sleep(_CPU_WINDOW_S)
            watch.note(cpu_s)
            assert len(os.sched_getaffinity(inner)) == allowed


@pytest.mark.slow
def test_the_sandbox_ends_with_a_referee_that_is_killed(tmp_path):
    word = f"orphan-{os.getpid()}"
    write_bot(tmp_path / "bot", "time.sleep(60)", command=f"$PYTHON bot.py {word}")
    command = [sys.executable, "-m", "arena", "check", tmp_path / "bot", "--sandbox"]
    with subprocess.Popen(command, cwd=PACKAGE_ROOT) as run:
        try:
            tree = psutil.Process(run.pid)
            wait_until(lambda: any(word in _words(p) for p in tree.children(recursive=True)))
            family = tree.children(recursive=True)
        finally:
            run.kill()
    wait_until(lambda: not any(map(_words, family)))


def _words(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []
