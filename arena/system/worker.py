"""Calls functions in a child process, so that slow work never holds up the caller's event loop.

The parent uses `Worker`, and the child runs this module. Arguments and results travel as
MessagePack, and are decoded to the types in the function's annotations.
"""

import gc
import importlib
import os
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypeVar, TypeVarTuple, get_type_hints

from msgspec import Struct, msgpack

from arena.system.errors import ArenaError
from arena.system.parent_process import Parent

if TYPE_CHECKING:
    from arena.system.child_process import Child

# At the "lowest" priority, a worker gets only the CPU time that no other process wants.
Priority = Literal["normal", "low", "lowest"]

_Arguments = TypeVarTuple("_Arguments")
_Result = TypeVar("_Result")


class WorkerKilled(ArenaError):
    """A worker's process ended before it answered. The next call starts a new one."""


class _Call(Struct):
    """A request to call a function, with each argument encoded separately."""

    module: str
    function: str
    arguments: list[bytes]


class _Outcome(Struct):
    """The encoded result of a call, or the reason why it failed."""

    result: bytes = b""
    error: str | None = None  # the message of an `ArenaError`
    bug: str | None = None  # the traceback of any other exception


class Worker:
    """A child process that runs one call at a time. The first call starts the process.

    A function must be defined at the top level of its module, and be fully annotated. The parent
    imports that module too, so the function should do any slow imports itself.

    Global state in the child lasts from call to call. A call that fails or is cancelled ends the
    process, because that state is then unknown. The process also ends when its parent does.
    """

    def __init__(self, name: str, priority: Priority = "normal") -> None:
        """`name` says what the worker is for, in error messages and in lists of processes."""
        self.name, self.priority = name, priority
        self._child: Child[_Outcome] | None = None

    @property
    def is_running(self) -> bool:
        """Whether the process has been started and has not ended."""
        return self._child is not None and not self._child.has_ended

    async def call(
        self, function: Callable[[*_Arguments], _Result], *arguments: *_Arguments
    ) -> _Result:
        """Return `function(*arguments)`, as computed in the child.

        An `ArenaError` in the child is raised here, and any other exception as a `RuntimeError`
        with its traceback. `WorkerKilled` is raised if the process dies.
        """
        try:
            outcome = await (await self._send(function, arguments)).receive()
        except BaseException as error:
            await self.aclose()
            if isinstance(error, EOFError):
                raise WorkerKilled(f"the {self.name} worker was killed: run it again") from None
            raise
        if outcome.error or outcome.bug:
            await self.aclose()
            if outcome.error:
                raise ArenaError(outcome.error)
            raise RuntimeError(f"the {self.name} worker failed:\n{outcome.bug}")
        result: _Result = _decode(outcome.result, _annotations(function)["return"])
        return result

    async def start(
        self, function: Callable[[*_Arguments], object], *arguments: *_Arguments
    ) -> None:
        """Start a new process on a call that runs until `aclose`, and do not wait for it.

        If the call fails, the only sign is that `is_running` turns false.
        """
        await self.aclose()
        with suppress(EOFError):
            await self._send(function, arguments)

    async def _send(self, function: Any, arguments: tuple[Any, ...]) -> "Child[_Outcome]":
        from arena.system.child_process import Child  # it imports trio, which the child never needs

        if self._child is None:
            self._child = await Child.start(__name__, _Outcome, self.name, self.priority)
        encoded = [_encode(argument) for argument in arguments]
        await self._child.send(_Call(function.__module__, function.__name__, encoded))
        return self._child

    async def aclose(self) -> None:
        """Kill the process, if there is one. A later call starts another."""
        child, self._child = self._child, None
        if child is not None:
            await (child.abandon() if self.priority == "lowest" else child.aclose(at_once=True))


_annotations = cache(get_type_hints)


def _encode(value: object) -> bytes:
    # A path travels as bytes, as it need not be valid Unicode, and is made absolute because the
    # child has another working folder.
    return msgpack.encode(value, enc_hook=lambda path: os.fsencode(Path.absolute(path)))


def _decode(content: bytes, kind: Any) -> Any:
    return msgpack.decode(content, type=kind, dec_hook=lambda _, path: Path(os.fsdecode(path)))


def _set_priority(priority: str) -> None:
    if sys.platform == "win32":
        if priority == "lowest":
            import psutil

            psutil.Process().nice(psutil.IDLE_PRIORITY_CLASS)
        return
    with suppress(OSError):
        os.nice({"normal": 0, "low": 5, "lowest": 19}[priority])
    if sys.platform == "linux" and priority == "lowest":
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
        # Linux may share the cores among sessions first, and this process has its own session.
        with suppress(OSError):
            Path("/proc/self/autogroup").write_text("19")


def _serve(parent: Parent[_Call]) -> NoReturn:
    """Answer the parent's calls, and exit after the first that fails."""
    try:
        while True:
            call = parent.receive()
            function = getattr(importlib.import_module(call.module), call.function)
            arguments = map(_decode, call.arguments, _annotations(function).values())
            parent.send(_Outcome(_encode(function(*arguments))))
    except ArenaError as error:
        parent.send(_Outcome(error=str(error)))
    except Exception:
        parent.send(_Outcome(bug=traceback.format_exc()))
    os._exit(0)


if __name__ == "__main__":
    _set_priority(sys.argv[2])
    # Otherwise garbage collection during imports takes a twentieth of a short job.
    gc.set_threshold(20_000)
    _serve(Parent(_Call))
