"""The sample bots, weakest first. Each module has a bot function `choose` and a Flask `app`."""

MODULES = {
    # A file named random.py would hide Python's own `random` from the scripts beside it.
    "random": "sample_bots.random_bot",
    "greedy": "sample_bots.greedy",
    "planner": "sample_bots.planner",
    "champion": "sample_bots.champion",
    "master": "sample_bots.master",
}
