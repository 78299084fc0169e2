"""Lets some requests have a large body. waitress stores a whole body before any view sees it."""

import copy
from collections.abc import Callable
from typing import Any

from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser


def with_large_bodies(
    channel: type[HTTPChannel], is_allowed: Callable[[str], bool], most_bytes: int
) -> type[HTTPChannel]:
    """`is_allowed` is asked about a path once the headers are in, if its body may be too large."""

    class Parser(HTTPRequestParser):
        path: str

        def parse_header(self, header_plus: bytes) -> None:
            super().parse_header(header_plus)
            usual: Any = self.adj
            is_large = self.chunked or self.content_length >= usual.max_request_body_size
            if is_large and is_allowed(self.path):
                self.adj = copy.copy(usual)
                self.adj.max_request_body_size = most_bytes

    return type(channel.__name__, (channel,), {"parser_class": Parser})
