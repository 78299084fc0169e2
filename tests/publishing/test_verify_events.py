"""`arena verify` puts a round's events through the state machine, and so finds forged ones."""

import shutil

import pytest

from arena.lifecycle import machine
from arena.publishing.verify import events as verify_events
from arena.storage.teams import editing_teams
from tests.support.cup import TINY, Cup, arena
from tests.support.forger import Forger
from tests.support.raw_bot import RawBot
from tests.support.season import TEAMS


@pytest.fixture(scope="module")
def honest(tmp_path_factory):
    """A round from which a team withdrew, and that was closed, reopened and partly replayed."""
    cup = Cup(tmp_path_factory.mktemp("honest"))
    with RawBot() as bot:
        cup.write(dict.fromkeys("ab", bot.url), games=2, tables=TINY + TEAMS)
        with editing_teams(cup.folder / "club.teams.db") as teams:
            teams.add("t", bot.url)
        cup.run()
        with editing_teams(cup.folder / "club.teams.db") as teams:
            teams.set_state(teams.named("t"), "withdrawn")
        cup.run("--close")
        voided = next(game for game in cup.stored() if "t" not in game.seats)
        result = arena("redo", cup.path, "--game", voided.game, "--reason", "Wi-Fi")
        assert result.exit_code == 0, result.output
        cup.run()
    return cup.out


@pytest.fixture
def forger(honest, tmp_path):
    return Forger(shutil.copytree(honest, tmp_path / "out"))


def event_of(forger, kind):
    return next(event for event in forger.board["events"] if event["event"] == kind)


def drop_event(forger, kind):
    """Drop the first event of this kind, with its action."""
    event = event_of(forger, kind)
    forger.board["events"].remove(event)
    actions = forger.board["actions"]
    actions[:] = [action for action in actions if action["text"] != event.get("text")]


def mark_in_rows(forger, bot, is_withdrawn):
    for rows in (forger.board["overall"], *forger.board["variants"].values()):
        next(row for row in rows if row["bot"] == bot)["withdrawn"] = is_withdrawn


def drop_the_action_and_its_sentence(forger):
    del event_of(forger, "withdrew")["text"], forger.board["actions"][0]


def end_the_events_at_the_closing(forger):
    for kind in ("reopened", "voided"):
        drop_event(forger, kind)
    forger.board["events"].pop()


def delete_the_events_and_the_phase(forger):
    del forger.board["events"], forger.board["phase"]


# Each is a forgery, whether the forger then works the standings out again, and what verify says.
FORGERIES = {
    "a dropped withdrawal": (lambda f: drop_event(f, "withdrew"), True, "inactive in plan.json"),
    "a mark stripped from the rows": (lambda f: mark_in_rows(f, "t", False), False, "t withdrawn"),
    "a mark invented in the rows": (lambda f: mark_in_rows(f, "a", True), False, "a withdrawn"),
    "a mark stripped from the plan": (lambda f: f.plan.pop("inactive"), True, "inactive in plan"),
    "a mark invented in the plan": (
        lambda f: f.plan["inactive"].update(a="withdrawn"),
        True,
        "inactive in plan.json",
    ),
    "a deleted action": (lambda f: f.board["actions"].pop(0), True, "its actions are not those"),
    "an action and its sentence": (drop_the_action_and_its_sentence, True, "missing from its act"),
    "a void with no reopening": (lambda f: drop_event(f, "reopened"), True, "Reopen it first"),
    "a void with no event": (end_the_events_at_the_closing, True, "while the round was closed"),
    "deleted events": (lambda f: f.board.pop("events"), True, "its events are missing"),
    "deleted events and phase": (delete_the_events_and_the_phase, True, "its events are missing"),
    "emptied events": (lambda f: f.board["events"].clear(), True, 'its events give "pending"'),
}


def test_the_honest_folder_verifies_even_when_it_is_worked_out_again(forger):
    kinds = [action["kind"] for action in forger.board["actions"]]
    assert kinds == ["withdraw", "close", "reopen", "void"]
    result = forger.recompute().verify()
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize(("forge", "recomputes", "message"), FORGERIES.values(), ids=FORGERIES)
def test_a_forged_history_is_rejected(forger, forge, recomputes, message):
    forge(forger)
    result = (forger.recompute() if recomputes else forger).verify()
    assert result.exit_code == 1 and message in " ".join(result.output.split()), result.output


def pad(forger, *events):
    """Insert events before the round's start, where they need no sentence."""
    at = forger.board["events"][0]["at"]
    forger.board["events"][:0] = [{"at": at} | event for event in events]


@pytest.mark.parametrize(("extra", "exit_code"), [(0, 0), (1, 1)])
def test_the_number_of_events_is_limited(forger, extra, exit_code):
    room = verify_events.MOST_EVENTS - len(forger.board["events"])
    pad(forger, *[{"event": "entered", "bots": ["a"]}] * (room + extra))
    result = forger.verify()
    assert result.exit_code == exit_code, result.output
    assert ("more events than the limit" in result.output) == bool(extra)


@pytest.mark.parametrize("bots", [1000, 100_000])
def test_many_events_about_many_bots_are_refused_before_they_cost_much(forger, monkeypatch, bots):
    copied = []

    def counting_apply(state, event):
        copied.append(len(state.bots))
        return machine.apply(state, event)

    monkeypatch.setattr(verify_events, "apply", counting_apply)
    crowd = {"event": "entered", "bots": [f"bot {number}" for number in range(bots)]}
    room = verify_events.MOST_EVENTS - len(forger.board["events"]) - 1
    pad(forger, crowd, *[{"event": "entered", "bots": ["a"]}] * room)
    result = forger.verify()
    assert result.exit_code == 1 and "are over the limit" in " ".join(result.output.split())
    assert sum(copied) <= verify_events.MOST_WORK
