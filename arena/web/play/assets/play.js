// Lets a person play at the card table. The server lists the legal moves, and says why it refuses one.
"use strict";
(() => {
  const POLL_MS = 250;
  const RETRY_MS = 2000;
  const TIMEOUT_MS = 20000;
  const DRAG_PX = 8;
  const byId = (id) => document.getElementById(id);
  const { dataset } = byId("game");
  const names = JSON.parse(dataset.names);
  const own = Number(dataset.own);
  let state = JSON.parse(dataset.state);
  const first = state.start; // the game's position when the page was made
  const opening = state.seat === null ? "The game is over." : first ? "The game goes on." : "The cards are dealt.";
  const table = new CardTable(byId("table"), {
    names,
    own,
    alone: true,
    top: Number(dataset.top),
    piles: Number(dataset.piles),
    stacks: dataset.style === "stacks",
    placeCount: state.places.length,
  });
  const playback = new Playback(table, structuredClone(state.places), [], onShow);
  const pace = byId("pace");
  let busy = true; // whether a move is on its way, or the bots' moves are being shown
  let held = null; // the card that is picked up: { place, card, node }
  let drag = null;
  let byKeyboard = false;

  const position = () => first + playback.frames.length;
  const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  const isOwn = (place) => table.seatOf(place) === own;
  const builds = ([, target]) => table.kindOf(target) === "building";
  const movesOf = ({ place, card }) => state.moves.filter(([source, target, moved]) => source === place && moved === card && target >= 0);

  function say(text, tone = "") {
    byId("prompt").textContent = text;
    byId("prompt").className = tone;
  }

  // Tries until the server answers. A move names its position, so it is never made twice.
  async function ask(path, options = {}) {
    for (;;) {
      try {
        const reply = await fetch(`${location.pathname}/${path}`, { ...options, signal: AbortSignal.timeout(TIMEOUT_MS) });
        if (reply.ok) return await reply.json();
        if ([403, 404].includes(reply.status)) return new Promise(() => location.reload()); // that page says why
        say("The server has a problem. Trying again…", "bad");
      } catch {
        say("Not connected. Trying again… If the server has stopped, this game is gone.", "bad");
      }
      await sleep(RETRY_MS);
    }
  }

  // Showing the game

  function onShow(shown) {
    const frame = playback.frames[shown - 1];
    const mover = frame && table.seatOf(frame[0]);
    const caption = frame ? [element("b", "", table.nameTag(mover)), playback.inWords(mover === own)] : [opening];
    byId("caption").replaceChildren(...caption);
    const next = playback.frames[shown];
    const toPlay = next ? table.seatOf(next[0]) : state.seat;
    names.forEach((_, seat) => {
      const won = !next && state.winners.includes(seat);
      const status = won ? ["winner", state.winners.length > 1 ? "★ draw" : "★ winner"] : state.out[seat] ? ["out", "out"] : seat === toPlay ? ["active", "to play"] : ["", ""];
      table.drawSeat(seat, ...status, state.faults.filter(([at]) => at === seat).length);
    });
  }

  // Shows the moves in an update from the server, and asks for more until it is the person's turn.
  async function follow(update, flightMs = 200) {
    setBusy(true);
    for (let waited = false; ; waited = true) {
      state = update;
      playback.frames.push(...update.frames);
      if (update.frames.length && !waited) playback.show(playback.position + 1, Number(pace.value) && flightMs);
      if (playback.position < playback.frames.length) {
        say("");
        await sleep(Number(pace.value));
        await new Promise((resolve) => playback.play(() => Number(pace.value), resolve));
      } else if (waited && !update.frames.length) await sleep(POLL_MS);
      if (state.seat === null || state.seat === own || state.broken) break;
      say(`${names[state.seat]} is thinking…`);
      update = await ask(`state?position=${position()}`);
    }
    onShow(playback.position);
    setBusy(state.seat !== own || state.broken);
    if (state.broken) say("The server could not go on with this game. Its terminal says why.", "bad");
    else if (state.seat === null) showResult();
    else if (state.refusal) say(state.refusal, "bad");
  }

  function showResult() {
    const winners = state.winners.map((seat) => names[seat]).join(" and ");
    const verb = state.winners.length > 1 ? "share the game" : state.winners[0] === own ? "win" : "wins";
    say(`${winners} ${verb}: ${state.ending}.`, state.winners.includes(own) ? "good" : "");
    byId("to-replay").hidden = false;
    byId("hint").hidden = document.querySelector(".keys").hidden = true;
    if (byKeyboard) byId("to-replay").focus();
  }

  function setBusy(now) {
    busy = now;
    byId("game").dataset.position = position();
    byId("game").setAttribute("aria-busy", busy && state.seat !== null);
    byId("hint").disabled = busy;
    byId("pass").hidden = busy || !state.moves.some(([, target]) => target === Playback.PASSED);
    hold(null);
  }

  // Picking a card up, and putting it down

  function ownCards() {
    return table.nodes.flatMap((pile, place) => {
      const cards = isOwn(place) ? playback.places[place] : [];
      if (table.kindOf(place) === "hand") return cards.map((card, index) => ({ place, card, node: pile.children[index] }));
      return cards.length ? [{ place, card: cards.at(-1), node: pile.lastChild }] : [];
    });
  }

  function offer(node, label, ...classes) {
    node.classList.add("offered", ...classes);
    node.tabIndex = 0;
    node.setAttribute("role", "button");
    node.setAttribute("aria-label", label);
  }

  // Lights up the places that `picked` can go to or, without one, the cards that can move.
  function hold(picked) {
    held = picked;
    byId("discard").hidden = true;
    for (const node of byId("table").querySelectorAll(".offered")) {
      node.classList.remove("offered", "playable", "legal", "held");
      for (const name of ["tabindex", "role", "aria-label"]) node.removeAttribute(name);
    }
    table.nodes.forEach((pile, place) => {
      pile.setAttribute("role", isOwn(place) ? "group" : "img");
      pile.setAttribute("aria-label", pile.title);
    });
    if (busy) return;
    if (held) {
      const moves = movesOf(held);
      held.node.classList.add("offered", "held");
      for (const [, target] of moves) offer(table.nodes[target], `Put it on ${table.nodes[target].title}`, "legal");
      say(moves.length ? `Put it on a lit pile.${moves.every(builds) ? "" : discardWarning()}` : "No pile takes that card now.");
    } else {
      for (const each of ownCards()) {
        const moves = movesOf(each);
        if (moves.length) offer(each.node, `${CardTable.inWords(each.card)} from ${table.nameOf(each.place)}`, ...(moves.some(builds) ? ["playable"] : []));
      }
      const discards = state.moves.some((move) => move[1] >= 0 && !builds(move));
      const options = [state.moves.some(builds) && "play a lit card", discards && "discard from your hand", !byId("pass").hidden && "end your turn"];
      say(`Your move: ${options.filter(Boolean).join(", or ")}.`);
    }
    if (byKeyboard) (byId("table").querySelector(".legal, .playable") ?? stops()[0])?.focus();
  }

  function discardWarning() {
    if (dataset.style !== "discard-all") return " A discard ends your turn.";
    return state.moves.some(builds) ? " After a discard, you can play no more this turn." : "";
  }

  // A tap on a discard pile whose top card can be played may mean either card. Picking that one up
  // can be undone, and a discard cannot, so the discard gets a button.
  function pickUpInstead(picked) {
    const move = [held.place, picked.place, held.card];
    const name = CardTable.inWords(held.card);
    hold(picked);
    say(`You now hold the ${CardTable.inWords(picked.card)} from ${table.nameOf(picked.place)}. Put it on a lit pile.`);
    Object.assign(byId("discard"), { hidden: false, textContent: `Discard the ${name} there instead`, onclick: () => send(move) });
  }

  // The elements that the arrow keys move between.
  const stops = () => [...document.querySelectorAll("#table [tabindex], #pass:not([hidden])")];

  async function send(move, flightMs) {
    const body = JSON.stringify({ position: position(), move });
    setBusy(true);
    await follow(await ask("move", { method: "POST", headers: { "Content-Type": "application/json" }, body }), flightMs);
  }

  const placeOf = (node) => table.nodes.indexOf(node?.closest(".pile"));

  // Returns the person's card at an element. Anywhere on a pile means its top card.
  function cardOf(node) {
    const place = placeOf(node);
    return ownCards().find((each) => (table.kindOf(place) === "hand" ? each.node.contains(node) : each.place === place));
  }

  // With a keyboard or a screen reader, each control's label says what it does, but a tap can be ambiguous.
  function press(node, isTap = false) {
    if (busy) return;
    const [place, picked] = [placeOf(node), cardOf(node)];
    const isLegal = held && movesOf(held).some(([, target]) => target === place);
    if (isTap && isLegal && picked && movesOf(picked).length) pickUpInstead(picked);
    else if (held && place >= 0 && (isLegal || !picked)) send([held.place, place, held.card]);
    else if (picked) hold(picked.node === held?.node ? null : picked);
    else if (place >= 0) say("First pick one of your own cards.");
    else hold(null);
  }

  byId("table").addEventListener("pointerdown", (event) => {
    if (event.button || !event.isPrimary) return;
    drag = { picked: busy ? null : cardOf(event.target), from: event.target, x: event.pageX, y: event.pageY, moved: false };
  });

  // The second half of a double click would put the card back, or pick up the one just put down.
  byId("table").addEventListener("mousedown", (event) => drag && (drag.repeats = event.detail > 1));

  addEventListener("pointermove", (event) => {
    if (!drag?.picked || !event.isPrimary) return;
    const [x, y] = [event.pageX - drag.x, event.pageY - drag.y];
    if (!drag.moved && Math.hypot(x, y) < DRAG_PX) return;
    if (!drag.moved) hold(drag.picked);
    drag.moved = true;
    drag.picked.node.classList.add("dragged");
    drag.picked.node.style.translate = `${x}px ${y}px`;
  });

  function release(event) {
    if (!drag || !event.isPrimary) return;
    const { picked, from, moved, repeats } = drag;
    const under = placeOf(document.elementFromPoint(event.clientX, event.clientY));
    drag = null;
    picked?.node.classList.remove("dragged");
    picked?.node.style.removeProperty("translate");
    if (event.type === "pointercancel") return;
    if (!moved) repeats || press(from, true);
    else if (!busy && under >= 0 && under !== picked.place) send([picked.place, under, picked.card], 0);
  }
  for (const type of ["pointerup", "pointercancel"]) addEventListener(type, release);
  addEventListener("pointerdown", () => (byKeyboard = false));

  // A screen reader clicks with no pointer.
  byId("table").addEventListener("click", (event) => event.detail || press(event.target));

  addEventListener("keydown", (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey || event.target.matches("select")) return;
    byKeyboard = true;
    const step = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
    const all = stops();
    if (step && all.length) all.at((all.indexOf(event.target) + step) % all.length).focus();
    else if (["Enter", " "].includes(event.key) && event.target.matches("#table :not(button)")) event.repeat || press(event.target);
    else if (event.key === "Escape") hold(null);
    else if (event.key.toLowerCase() === "h") byId("hint").click();
    else return;
    event.preventDefault();
  });

  byId("pass").onclick = () => send(state.moves.find(([, target]) => target === Playback.PASSED));

  byId("hint").onclick = async () => {
    const asked = position();
    say("Looking for a good move…");
    while (!busy && position() === asked) {
      const hint = await ask("hint");
      if (busy || position() !== asked) return;
      if (hint.pending) {
        await sleep(POLL_MS);
        continue;
      }
      hold(null);
      if (!hint.move) return say(hint.problem);
      playback.suggest(hint.move);
      if (byKeyboard) (hint.move[1] < 0 ? byId("pass") : playback.cardAt(hint.move[0], hint.move[2])).focus();
      return say(`Hint: ${playback.describe(hint.move, true)}.`, "good");
    }
  };

  try {
    pace.value = localStorage.getItem("arena-pace") ?? pace.value;
    pace.onchange = () => localStorage.setItem("arena-pace", pace.value);
  } catch {
    // Storage is blocked, so the pace lasts only as long as the page.
  }
  addEventListener("pageshow", (event) => event.persisted && location.reload());

  playback.show(0);
  table.seats[own].scrollIntoView({ block: "nearest" });
  follow(state);
})();
