"""Describes the Python API as JSON. It stands alone, so that a release's Python can run it."""

import enum
import importlib
import inspect
import json

import msgspec

import arena
import arena.rules
import arena.sdk

SAMPLE_BOTS = {
    "random": "sample_bots.random_bot",
    "greedy": "sample_bots.greedy",
    "planner": "sample_bots.planner",
    "champion": "sample_bots.champion",
}


def public_names():
    return {
        f"{module.__name__}.{name}": _described(getattr(module, name))
        for module in (arena, arena.rules, arena.sdk)
        for name in module.__all__
    }


def _described(thing):
    if thing is arena.rules.PRESETS:
        return {"value": {name: msgspec.structs.asdict(rules) for name, rules in thing.items()}}
    if isinstance(thing, int):
        return {"value": thing}
    if inspect.isfunction(thing):
        return {"parameters": _parameters(thing)}
    # An alias has no signature, and only three attributes of a Tournament are public.
    if not inspect.isclass(thing) or thing is arena.Tournament:
        return {}
    if issubclass(thing, enum.Enum):
        return {"members": {member.name: member.value for member in thing}}
    if issubclass(thing, Exception):
        bases = (arena.ArenaError, ValueError)
        return {"caught_as": {base.__name__: True for base in bases if issubclass(thing, base)}}
    members = {name: getattr(thing, name) for name in dir(thing) if not name.startswith("_")}
    return {
        "parameters": _parameters(thing),
        "attributes": {
            name: {"parameters": _parameters(member)} if inspect.isfunction(member) else {}
            for name, member in members.items()
        },
    }


def _parameters(function):
    found = {}
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        found[each.name] = entry = {"kind": each.kind.name}
        if each.kind <= each.POSITIONAL_OR_KEYWORD:
            entry["position"] = position
        if each.default is not each.empty:
            entry["default"] = repr(each.default)
    return found


def sample_games(name):
    """Every move of a sample bot against itself, in each style and at a table of three."""
    choose = importlib.import_module(SAMPLE_BOTS[name]).choose
    tables = [("short", 2), ("short", 3), ("junior-1", 2), ("junior-2", 2)]
    return {f"{base} for {seats}": _game(choose, base, seats) for base, seats in tables}


def _game(choose, base, seats):
    choices = []

    def recorded(view):
        choice = choose(view)
        moves = choice if isinstance(choice, list | tuple) else [choice]
        choices.append({"step": view.step, "moves": msgspec.to_builtins(list(moves))})
        return choice

    rules = arena.rules.custom_rules("small", base, players=seats, stock=6)
    outcome = arena.sdk.play_game([recorded] * seats, rules, seed=1)
    return json.loads(msgspec.json.encode({"choices": choices, "outcome": outcome}))


if __name__ == "__main__":
    games = {name: sample_games(name) for name in SAMPLE_BOTS}
    print(json.dumps({"names": public_names(), "sample_games": games}))
