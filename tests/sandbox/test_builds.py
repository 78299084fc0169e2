"""Builds, their cache and their network."""

import functools
import json
import re
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trio

from arena.bots.builds import Builds, cache_folder
from arena.bots.entrant import Launched
from arena.bots.waking import Absent
from arena.sandbox.spec import Sandbox
from tests.support.cup import arena
from tests.support.sandboxed import write_bot
from tests.support.tools import require
from tests.support.zips import write_files

either_way = pytest.mark.parametrize("sandbox", [Sandbox(), None], ids=["sandboxed", "plain"])
DRAW = "od -An -N8 -tx8 /dev/urandom | tee made"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return write_bot(tmp_path / "bot")


@pytest.fixture
def build(folder, tmp_path_factory):
    async def prepare(script, sandbox, **options):
        steps = script and ("sh", "-c", script)
        bot = Launched(name="a", command=("a",), cwd=str(folder), build=steps, sandbox=sandbox)
        return await Builds(**options).prepare(bot, tmp_path_factory.mktemp("work"))

    return prepare


@either_way
async def test_a_build_runs_once_for_each_content(build, folder, sandbox):
    logs = []

    async def note():
        logs.append((await build(DRAW, sandbox)).log)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(note)
        nursery.start_soon(note)
    (folder / "bot.py").touch()
    built = await build(DRAW, sandbox)
    assert logs == [built.log] * 2
    assert (built.folder / "made").read_text().strip() in built.log
    assert (folder / "made").exists() == (sandbox is None)
    (folder / "bot.py").write_text("changed")
    assert (await build(DRAW, sandbox)).log != built.log


@either_way
async def test_a_failed_build_gives_its_log_and_is_not_kept(build, sandbox):
    with pytest.raises(Absent, match="its build failed") as caught:
        await build("echo first error; seq 1000; exit 3", sandbox)
    assert caught.value.log.startswith("first error")
    assert "ended with code 3" in caught.value.log
    assert not [path for path in cache_folder().iterdir() if path.is_dir()]


@either_way
async def test_a_build_that_cannot_start_says_why(folder, tmp_path, sandbox):
    write_files(folder, {"make.sh": "#!/bin/sh\r\ntrue\r\n"})
    bot = Launched(name="a", command=("a",), cwd=str(folder), build=("./make.sh",), sandbox=sandbox)
    with pytest.raises(Absent, match=r"its build failed, as .*not executable.*Windows line ends"):
        await Builds().prepare(bot, tmp_path)


@pytest.mark.parametrize(
    ("script", "limit"),
    [
        ("sleep 60", {"build_s": 0.5}),
        ("head -c 3M /dev/zero > big", {"disk_mb": 2}),
        ("truncate -s 3M sparse", {"disk_mb": 2}),
    ],
)
async def test_a_build_is_held_to_the_limits(build, script, limit):
    with pytest.raises(Absent, match=r"\({} = {}\)".format(*limit, *limit.values())):
        await build(script, Sandbox(**limit))


async def test_a_folder_must_fit_the_disk(build, folder):
    (folder / "big").write_bytes(bytes(3 << 20))
    with pytest.raises(Absent, match="disk_mb = 2"):
        await build(None, Sandbox(disk_mb=2))


async def test_a_result_cannot_reach_another_entry(build, tmp_path):
    victim = await build("echo honest > made", Sandbox())
    (tmp_path / "dummy").write_text("dummy")
    script = (
        f"echo forged > {victim.folder}/made; ln -s {victim.folder} a; ln -s {tmp_path}/dummy b;"
        "mkfifo pipe; touch setuid; chmod 6777 setuid"
    )
    result = (await build(script, Sandbox())).folder
    assert (victim.folder / "made").read_text() == "honest\n"
    assert [(result / name).is_symlink() for name in "ab"] == [True, True]
    assert ((result / "pipe").exists(), (result / "setuid").stat().st_mode) == (False, 0o100755)


def test_a_bot_runs_what_was_built(folder):
    (folder / "bot.py").rename(folder / "source")
    (folder / "bot.toml").write_text('command = "$PYTHON bot.py"\nbuild = "cp source bot.py"')
    result = arena("check", folder, "--sandbox", "--variant", "short", "--games", "1")
    assert (result.exit_code, (folder / "bot.py").exists()) == (0, False), result.stdout
    (folder / "source").unlink()
    result = arena("check", folder, "--sandbox")
    assert (result.exit_code, "cannot stat 'source'" in result.stdout) == (1, True), result.stdout


@pytest.fixture
def index(tmp_path):
    """A package index on loopback, with one package. Its `asked` has the paths that it got."""
    (project := tmp_path / "index/otter").mkdir(parents=True)
    with zipfile.ZipFile(project / "otter-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("otter.py", "NAME = 'lutra'")
        wheel.writestr(
            "otter-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: otter\nVersion: 1"
        )
        wheel.writestr("otter-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("otter-1.dist-info/RECORD", "")

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            self.server.asked.append(self.path)

    handler = functools.partial(Handler, directory=project.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


@pytest.mark.slow
async def test_a_pyprojects_dependencies_are_installed(build, folder, index):
    wheel = f"http://127.0.0.1:{index.server_port}/otter/otter-1-py3-none-any.whl"
    write_files(folder, {"src/mine/__init__.py": "from otter import NAME"})
    (folder / "pyproject.toml").write_text(f'[project]\ndependencies = ["otter @ {wheel}"]')
    script = "python -c 'import mine; print(mine.NAME)'"
    with pytest.raises(Absent, match="needs otter, and packages are not installed here"):
        await build(script, Sandbox())
    built = await build(script, Sandbox(build_network=True), allow_networks=["127.0.0.1"])
    assert built.log.endswith("lutra")


@pytest.mark.slow
async def test_npm_finds_a_tool_whose_link_was_lost(build, folder):
    require("npm")
    tool = {"name": "tool", "version": "1.0.0", "bin": {"tool": "cli.js"}}
    files = {
        "package.json": json.dumps({"scripts": {"build": "tool"}, "dependencies": {"tool": "1"}}),
        "node_modules/tool/package.json": json.dumps(tool),
        "node_modules/tool/cli.js": "#!/usr/bin/env node\nconsole.log('the tool ran')",
    }
    write_files(folder, files)
    assert (await build("npm run build", Sandbox())).log.endswith("the tool ran")


POM = "<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>a</artifactId>"


@pytest.mark.slow
async def test_maven_starts_and_says_what_it_lacks(build, folder):
    require("mvn")
    (folder / "pom.xml").write_text(f"{POM}<version>1</version></project>")
    with pytest.raises(Absent, match="builds have no network: build with javac") as caught:
        await build("mvn -B -o compile", Sandbox())
    assert "Building a 1" in caught.value.log
    assert re.search(r"Java \d+", caught.value.log.splitlines()[-1])


@pytest.mark.slow
async def test_maven_fetches_through_the_proxy(build, folder, index, tmp_path):
    require("mvn")
    parent = f"{POM}<version>1</version><packaging>pom</packaging></project>"
    write_files(tmp_path, {"index/a/a/1/a-1.pom": parent})
    (folder / "pom.xml").write_text(
        "<project><modelVersion>4.0.0</modelVersion><artifactId>b</artifactId><parent><groupId>a"
        "</groupId><artifactId>a</artifactId><version>1</version></parent><repositories><repository>"
        f"<id>central</id><url>http://127.0.0.1:{index.server_port}/</url></repository>"
        "</repositories></project>"
    )
    await build("mvn -B validate", Sandbox(build_network=True), allow_networks=["127.0.0.1"])
    assert "/a/a/1/a-1.pom" in index.asked


@pytest.mark.slow
async def test_requirements_are_installed_only_from_allowed_addresses(build, folder, index):
    url, online = f"http://127.0.0.1:{index.server_port}/", Sandbox(build_network=True)
    (folder / "requirements.txt").write_text(f"--index-url {url}\notter")
    assert (await build(None, Sandbox())).log is None
    with pytest.raises(Absent, match="its address is not public"):
        await build(None, online)
    assert index.asked == []
    built = await build(
        "python -c 'import otter; print(otter.NAME)'", online, allow_networks=["127.0.0.1"]
    )
    assert built.log.endswith("lutra")


@pytest.mark.parametrize(
    ("network", "allowed", "way", "arrives"),
    [
        (True, ["127.0.0.1"], "--proxytunnel", True),
        (True, [], "--proxytunnel", False),
        (True, ["127.0.0.1"], "--noproxy '*'", False),
        (False, ["127.0.0.1"], "--proxy 127.0.0.1:3128", False),
    ],
)
@pytest.mark.slow
async def test_the_proxy_is_the_only_way_out(build, index, network, allowed, way, arrives):
    require("curl")
    script = f"curl -s {way} http://127.0.0.1:{index.server_port}/otter/; echo curl: $?"
    built = await build(script, Sandbox(build_network=network), allow_networks=allowed)
    assert (bool(index.asked), built.log.endswith("curl: 0")) == (arrives, arrives)
