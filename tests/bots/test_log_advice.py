"""What a team is told about the logs of real tools."""

import pytest

from arena.bots.diagnosis import advice_for_a_function, explain_log
from arena.sandbox.spec import Sandbox
from tests.support.zips import write_files

CANNOT_RUN = "[cannot run {} in the sandbox: [Errno 2] No such file or directory]"
# A line of a log, and words of the advice.
LOGS = {
    "ModuleNotFoundError: No module named 'torch'": "pip install --target",
    "Error: Cannot find module 'express'": "hand in node_modules",
    "npm error code ENOTCACHED": "hand in node_modules",
    "sh: 1: tsc: not found": "hand in the JavaScript",
    "Bot.java:1: error: package org.json does not exist": "jar into lib",
    "go: example.com/x@v1.0.0: missing go.sum entry; to add it:": "go mod vendor",
    "error: no matching package named `rand` found": "cargo vendor",
    "bot.cpp:1:10: fatal error: winsock2.h: No such file or directory": "header of Windows",
    "error: release version 21 not supported": "newer Java",
    "go.mod:3: invalid go version '1.23.4': must match format 1.23": "newer Go",
    "m.go:2:8: package slices is not in GOROOT (/usr/lib/go-1.19/src/slices)": "newer Go",
    "  o@0.1.0 requires rustc 1.200": "newer Rust",
    "bot.cpp:1:10: fatal error: format: No such file or directory": "newer compiler",
    "FileNotFoundError: [Errno 2] No such file or directory: 'data/Net.json'": "called net.json",
    r"No such file or directory: 'data\\net.json'": "with / between folders",
    "Error: Cannot find module './Cards'": "called cards",
    CANNOT_RUN.format("py"): "write $PYTHON",
    CANNOT_RUN.format(".venv/Scripts/python.exe"): "write $PYTHON",
    CANNOT_RUN.format("./gradlew.bat"): "only for Windows",
    CANNOT_RUN.format("dotnet"): "dotnet, which is not installed",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    files = dict.fromkeys(("package.json", "cards.js", "data/net.json"), "")
    return write_files(tmp_path_factory.mktemp("bot"), files)


@pytest.mark.parametrize("line", LOGS)
def test_the_advice_fits_the_log(line, folder):
    cause = explain_log(f"earlier output\n{line}\n[the command ended]", folder, Sandbox())
    assert LOGS[line] in cause
    assert cause.count(": ") == 1  # which parts what happened from what to do


def test_the_advice_on_a_package_fits_where_the_bot_runs(folder):
    log, online = "No module named 'torch'", Sandbox(build_network=True)
    assert "did not get: name the package in requirements.txt" in explain_log(log, folder, online)
    assert "organiser" not in explain_log(log, folder, None)


@pytest.mark.parametrize(
    "log", ["KeyError: 'hand'", "No such file or directory: 'other.json'", CANNOT_RUN.format("./a")]
)
def test_other_failures_are_not_guessed_at(log, folder):
    assert explain_log(log, folder, Sandbox()) is None


def test_only_a_python_file_is_told_how_to_serve_a_function():
    assert "arena bot src/a.py:choose" in advice_for_a_function(["python3", "src/a.py"])
    assert advice_for_a_function(["node", "bot.js"]) == ""
