"""A test client for the live site."""

from arena.web.app import create_app


def visitor(cup, interval_s=0):
    return create_app(cup.path, interval_s=interval_s).test_client()


def board(client):
    return client.get("/leaderboard.json").json
