from collections import Counter

import pytest
from msgspec import structs

from arena.rules import PRESETS, WILD, RulesError, custom_rules
from arena.rules.describe import describe_rules

COLUMNS = ("top", "copies", "wilds", "stock", "hand", "discard_piles", "style", "must_play")
BOXES = {
    "classic": (162, (12, 12, 18, 30, 5, 4, "discard-one", False)),
    "short": (162, (12, 12, 18, 10, 5, 4, "discard-one", False)),
    "junior-1": (112, (10, 9, 22, 10, 0, 3, "stacks", True)),
    "junior-2": (112, (10, 9, 22, 10, 3, 3, "discard-all", True)),
    "junior-96": (96, (10, 8, 16, 10, 0, 3, "stacks", True)),
}


def test_there_are_five_presets():
    assert list(PRESETS) == list(BOXES)


@pytest.mark.parametrize("name", BOXES)
def test_a_preset_has_the_settings_and_cards_of_its_box(name):
    rules, (cards, row) = PRESETS[name], BOXES[name]
    shared = {"players": 2, "building_piles": 4, "stock_first": False, "max_turns": 1000}
    assert structs.asdict(rules) == {"name": name, **dict(zip(COLUMNS, row, strict=True)), **shared}
    assert rules.cards == len(rules.deck()) == cards
    numbers = dict.fromkeys(range(1, rules.top + 1), rules.copies)
    assert Counter(rules.deck()) == {WILD: rules.wilds, **numbers}


@pytest.mark.parametrize(("players", "stock"), [(2, 30), (4, 30), (5, 20), (6, 20)])
def test_the_classic_stock_shrinks_for_five_or_six(players, stock):
    assert custom_rules("mine", "classic", players=players).stock == stock


def test_a_stock_that_was_set_or_is_short_stays_at_six_seats():
    assert custom_rules("mine", "classic", players=6, stock=21).stock == 21
    assert custom_rules("mine", "short", players=6).stock == 10


def test_the_deck_may_be_just_large_enough_and_have_no_wilds():
    small = {"top": 10, "copies": 3, "wilds": 0}
    assert custom_rules("mine", "short", **small).cards == 2 * (10 + 5)
    with pytest.raises(RulesError, match="need 32 cards"):
        custom_rules("mine", "short", discard_piles=6, **small)


def test_a_thousand_cards_is_the_limit():
    assert custom_rules("mine", "classic", top=10, copies=100, wilds=0).cards == 1000
    with pytest.raises(RulesError, match="limit is 1,000 cards"):
        custom_rules("mine", "classic", top=10, copies=100, wilds=1)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"players": 1}, "players must be at least 2"),
        ({"players": 7}, "players must be at most 6"),
        ({"wilds": -1}, "wilds must be at least 0"),
        *(
            ({count: 0}, f"{count} must be at least 1")
            for count in ("top", "copies", "stock", "discard_piles", "building_piles", "max_turns")
        ),
        ({"hand": 0}, "hand must be 0 exactly when"),
        ({"style": "stacks"}, "hand must be 0 exactly when"),
        ({"style": "discard-al"}, 'Did you mean "discard-all"'),
        ({"stock": 77}, "need 164 cards"),
        ({"stock": True}, "whole number"),
        ({"must_play": 1}, "true or false"),
        ({"stok": 3}, 'Did you mean "stock"'),
    ],
)
def test_unplayable_settings_are_refused(settings, complaint):
    with pytest.raises(RulesError, match=complaint):
        custom_rules("mine", "classic", **settings)


def test_the_description_follows_the_settings():
    classic = " ".join(describe_rules(PRESETS["classic"]))
    junior = " ".join(describe_rules(custom_rules("mine", "junior-1", stock_first=True)))
    for phrase in ("162 cards", "discarding one card", "may hold"):
        assert phrase in classic and phrase not in junior
    for phrase in ("112 cards", "no hand", "must play", "must go first"):
        assert phrase in junior and phrase not in classic
