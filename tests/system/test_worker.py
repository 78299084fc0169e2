"""A worker calls functions in a child process, and starts a new process after any failure."""

import os
import time
from contextlib import aclosing
from pathlib import Path

import pytest
import trio

from arena.system.errors import ArenaError
from arena.system.worker import Worker, WorkerKilled


def pid_and(path: Path) -> tuple[int, Path]:
    return os.getpid(), path


def fail(how: str) -> None:
    if how == "exit":
        os._exit(1)
    if how == "hang":
        time.sleep(60)
    raise ArenaError("bad input") if how == "error" else KeyError(how)


@pytest.mark.slow
def test_calls_share_a_process_until_one_fails_or_is_cancelled():
    async def main():
        async with aclosing(Worker("test")) as worker:
            first = await worker.call(pid_and, Path("relative"))
            assert first[0] != os.getpid() and first[1] == Path.cwd() / "relative"
            assert await worker.call(pid_and, Path("relative")) == first
            for how, kind, message in (
                ("error", ArenaError, "^bad input$"),
                ("bug", RuntimeError, "KeyError: 'bug'"),
                ("exit", WorkerKilled, "the test worker was killed"),
            ):
                with pytest.raises(kind, match=message):
                    await worker.call(fail, how)
                assert not worker.is_running
            with trio.move_on_after(0.1):
                await worker.call(fail, "hang")
            assert (await worker.call(pid_and, Path()))[0] != first[0]

    trio.run(main)
