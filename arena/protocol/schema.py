"""The protocol's JSON Schema. `python -m arena.protocol.schema` prints schema.json."""

import json
from typing import Any

import msgspec

from arena.protocol.messages import GameOver, Hello, MoveReply, MoveRequest, PlanReply


def json_schema() -> dict[str, Any]:
    messages, definitions = msgspec.json.schema_components(
        [MoveRequest, GameOver, MoveReply, PlanReply, Hello], ref_template="#/$defs/{name}"
    )
    move_request, game_over, move_reply, plan_reply, _ = messages
    for name in ("Play", "PastPlay"):
        definitions[name] |= {
            "if": {"properties": {"from": {"const": "discard"}}},
            "then": {"required": ["from_pile"], "properties": {"from_pile": {"type": "integer"}}},
        }
    definitions["Request"] = {"oneOf": [move_request, game_over]}
    definitions["Reply"] = {"oneOf": [move_reply, plan_reply]}
    # Every field of a hello (a bot's reply to a GET) is optional, so at the top level the hello's
    # schema would accept any object. It therefore excludes the keys of the other messages.
    others = [{"required": [key]} for key in ("type", "move", "moves")]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "skipbo-arena protocol, version 1",
        "anyOf": [
            {"$ref": "#/$defs/Request"},
            {"$ref": "#/$defs/Reply"},
            {"$ref": "#/$defs/Hello", "not": {"anyOf": others}},
        ],
        "$defs": definitions,
    }


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=2))
