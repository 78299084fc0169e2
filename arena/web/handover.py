"""Lets a view take its request's socket away from waitress, which speaks no WebSocket."""

import socket
from typing import Any

from flask import request
from waitress.channel import HTTPChannel
from waitress.task import WSGITask

_TAKE_SOCKET = "arena.take_socket"


class _Task(WSGITask):
    _is_taken = False

    def get_environment(self) -> Any:
        environ: Any = super().get_environment()
        environ[_TAKE_SOCKET] = self._take_socket
        return environ

    def _take_socket(self) -> socket.socket:
        self._is_taken = self.close_on_finish = True
        channel: Any = self.channel
        taken: socket.socket = channel.socket.dup()
        return taken

    def write(self, data: bytes) -> None:
        if not self._is_taken:
            super().write(data)


class HandoverChannel(HTTPChannel):
    task_class = _Task


def take_socket() -> socket.socket:
    """The caller closes it. Whatever the view returns is not sent."""
    taken: socket.socket = request.environ[_TAKE_SOCKET]()
    return taken
