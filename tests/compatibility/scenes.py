"""Things to do with an `arena` command. The release did them once, and the tests do them again.

The fixtures depend on every seed, setting and bot in this file.
"""

import csv
import gzip
import io
import json
import re
import subprocess
from contextlib import contextmanager

import httpx

from tests.support.cup import Cup
from tests.support.raw_bot import RawBot, http

VARIANTS = """\
[variant.tiny]
base = "short"
stock = 3
[variant."trió"]
base = "junior-2"
players = 3
stock = 2
"""
_BOTH = ("--variant", "tiny", "--variant", "junior-1")
COMPARISONS = {
    "two variants": (*_BOTH, "--max-games", 8, "--seed", "s"),
    "three seats": ("--variant", "trió", "--max-games", 6),
}


def eager(request):
    return http({"move": request.json["legal_moves"][0]})


def fickle(request):
    view = request.json
    return http({"move": view["step"] // 2 % len(view["legal_moves"]) * (view["step"] % 3 == 0)})


def clumsy(request):
    view = request.json
    return http({"move": 999} if view["step"] % 7 == 3 else {"moves": view["legal_moves"][:1]})


def idle(request):
    return http({"move": len(request.json["legal_moves"]) - 1})


def bot(on_move):
    return RawBot(on_move, hello={"version": on_move.__name__, "game_over": True})


def received(server):
    """Its requests, by game. Their order in time, their timings and their wording may vary."""
    games = {}
    for message in (request.json for request in server.requests if request.method == "POST"):
        if not message["game"].startswith("practice-"):
            if message["last_fault"]:
                message["last_fault"] |= {"detail": bool(message["last_fault"]["detail"])}
                message["last_fault"] |= {"elapsed_ms": "elapsed_ms" in message["last_fault"]}
            moment = f"seat {message['seat']}, step {message.get('step', 'last')}"
            games.setdefault(message["game"], {})[moment] = message
    return games


def csv_rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def published(folder):
    with gzip.open(folder / "games.jsonl.gz") as lines:
        games = sorted(map(json.loads, lines), key=lambda game: game["game"])
    return {
        "games": games,
        "plan": json.loads((folder / "plan.json").read_bytes()),
        "board": json.loads((folder / "leaderboard.json").read_bytes()),
        "csv": csv_rows((folder / "leaderboard.csv").read_text(encoding="utf-8")),
    }


def seeded_run(arena, folder, deals):
    settings = {"variants": ["tiny", "trió"], "games": 2, "max_tables": 3, "seed": "été"}
    with bot(eager) as a, bot(fickle) as b, bot(clumsy) as c, bot(eager) as d:
        bots = {"Zoë": a.url, "fickle": b.url, "Clumsy": c.url, "水獭": d.url}
        cup = Cup(folder).write(bots, tables=VARIANTS, deals=deals, **settings)
        result = arena("run", cup.path)
        assert result.exit_code == 0, result.output
        return published(cup.out) | {"requests": {"Zoë": received(a), "Clumsy": received(c)}}


def _trial(arena, folder, *arguments):
    samples = {name: {"sample": name} for name in ("random", "greedy", "planner")}
    cup = Cup(folder).write(samples, tables=VARIANTS, variants=["tiny", "trió", "junior-1"])
    result = arena(*arguments, "--tournament", cup.path, "--json", folder / "report.json")
    assert result.exit_code != 2, result.output
    return {"exit": result.exit_code, "report": json.loads((folder / "report.json").read_bytes())}


def comparison(arena, folder, name):
    with bot(clumsy) as new, bot(fickle) as old:
        result = _trial(arena, folder, "compare", new.url, old.url, *COMPARISONS[name])
        return result | {"requests": {"new": received(new), "old": received(old)}}


def decided_comparison(arena, folder, verdict):
    """No requests: those under way when the verdict falls are a matter of timing."""
    with bot(eager) as strong, bot(idle) as weak:
        urls = (strong.url, weak.url) if verdict == "stronger" else (weak.url, strong.url)
        terms = ("--variant", "tiny", "--elo0", -150, "--elo1", 150)
        return _trial(arena, folder, "compare", *urls, *terms)


def check_against(arena, folder):
    with bot(fickle) as subject, bot(eager) as opponent:
        terms = ("--against", opponent.url, "--min-score", 0.99, "--games", 4, "--seed", "s")
        variants = ("--variant", "tiny", "--variant", "trió")
        result = _trial(arena, folder, "check", subject.url, *terms, *variants)
        theirs = received(opponent)
        ours = {game: each for game, each in received(subject).items() if game in theirs}
    result["report"]["steps"] = {step["name"]: step for step in result["report"]["steps"]}
    return result | {"requests": {"subject": ours, "opponent": theirs}}


def commands(arena, *words):
    """What `--help` shows of a command and those below it, without the wording."""
    result = arena(*words, "--help")
    assert result.exit_code == 0, result.output
    usage, *sections = result.stdout.split("\n\n")
    found = {"arguments": dict(enumerate(usage.split("[OPTIONS]")[1].split())), "flags": {}}
    found["commands"] = {}
    for section in sections:
        title, *entries = re.split(r"\n  (?=\S)", section)
        if title.startswith(" ") or not title.endswith(":"):
            continue
        for entry in entries:
            if entry.startswith("-"):
                found["flags"] |= _flags(entry)
            else:
                name = entry.split()[0]
                operands = ["FILE"] if words == ("teams",) else []
                found["commands"][name] = commands(arena, *words, *operands, name)
    return json.loads(json.dumps(found))


def _flags(entry):
    words = re.split(r"  |\n", entry)[0].replace(",", "").split()
    flag = {"takes_value": not words[-1].startswith("-")}
    if words[-1].startswith("["):
        flag["choices"] = dict.fromkeys(words[-1].strip("[]").split("|"), True)
    if default := re.search(r"\[default:\s+([^\s;\]]+)[;\]]", entry):
        flag["default"] = default[1]
    return {word: flag for word in words if word.startswith("-")}


@contextmanager
def site(command, file):
    """A browser of `arena serve`. `command` is the words that start `arena`."""
    words = [*command, "serve", str(file), "--port", "0"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, encoding="utf-8") as server:
        try:
            said = ""
            while not (url := re.search(r"http://127\.0\.0\.1:\d+/", said)):
                line = server.stderr.readline()
                assert line, said
                said += line
            with httpx.Client(base_url=url[0], trust_env=False, timeout=60) as browser:
                yield browser
        finally:
            server.terminate()


def submit(browser, path, **fields):
    """Returns where the form leads."""
    token = re.search(r'name="form_token" value="(\w+)"', browser.get(path).text)[1]
    response = browser.post(path, data={"form_token": token, **fields})
    assert response.status_code == 303, response.text
    return response.headers["Location"].partition("?")[0]
