// Steps through a game's frames (see replay.py), and runs the controls.
"use strict";
(() => {
  const { FORFEITED } = Playback;
  const MOVE_MS = 800;
  const byId = (id) => document.getElementById(id);
  const { dataset } = byId("replay");
  const { top, places, absent, frames, turns, faults } = JSON.parse(dataset.frames);
  const winners = byId("result").dataset.winners.split(" ").filter(Boolean).map(Number);
  const players = [...byId("players").children];
  const table = new CardTable(byId("table"), {
    names: players.map((item) => item.textContent),
    own: "own" in dataset ? Number(dataset.own) : null,
    top,
    piles: Number(dataset.piles),
    stacks: dataset.style === "stacks",
    placeCount: places.length,
  });
  const outAt = players.map((_, seat) => {
    const index = frames.findIndex((frame) => table.seatOf(frame[0]) === seat && frame[1] === FORFEITED);
    return absent.includes(seat) ? 0 : index + 1 || Infinity;
  });
  const playback = new Playback(table, places, frames, onShow);
  const review = byId("review") && new GameReview(playback, () => playback.show(playback.position));
  let addressTimer = null;
  let following = false; // whether the page scrolls to the mover. Scrolling by hand ends that.

  function caption(position) {
    const frame = frames[position - 1];
    const parts = frame ? [element("b", "", table.nameTag(table.seatOf(frame[0]))), playback.inWords()] : ["The cards are dealt."];
    for (const fault of faults.filter((each) => each.position === position)) {
      const note = frame[1] === FORFEITED ? "" : ", so the referee moves";
      parts.unshift(element("span", "badge bad", `⚠ ${fault.kind}${note}`));
    }
    if (position === frames.length) parts.push(" ", ...byId("result").cloneNode(true).childNodes);
    return parts;
  }

  function seatState(seat, position) {
    if (position >= outAt[seat]) return ["out", absent.includes(seat) ? "absent" : "out"];
    if (position < frames.length) return table.seatOf(frames[position][0]) === seat ? ["active", "to play"] : ["", ""];
    return winners.includes(seat) ? ["winner", winners.length > 1 ? "★ draw" : "★ winner"] : ["", ""];
  }

  function onShow(position) {
    players.forEach((_, seat) => {
      const faultsSoFar = faults.filter((fault) => fault.seat === seat && fault.position <= position);
      table.drawSeat(seat, ...seatState(seat, position), faultsSoFar.length);
    });
    const [source] = frames[position - 1] ?? [];
    byId("caption").replaceChildren(...caption(position));
    review?.show(position, byId("caption"));
    byId("cursor").setAttribute("transform", `translate(${position})`);
    scrubber.value = position;
    link.href = `#move=${position}`;
    link.textContent = `Move ${position} of ${frames.length}`;
    if (following && frames.length) reveal(table.seats[table.seatOf(source ?? frames[0][0])]);
    // Browsers limit how often the address may change, so the update is debounced.
    clearTimeout(addressTimer);
    if (position || location.hash) addressTimer = setTimeout(() => history.replaceState(null, "", link.href), 350);
  }

  // Scrolls as little as will show the seat, and the building piles too if both fit.
  function reveal(seat) {
    const margin = `${byId("notices").offsetHeight + 8}px 0 ${byId("caption").parentNode.offsetHeight + 8}px`;
    for (const part of [table.centre, seat]) {
      part.style.scrollMargin = margin;
      part.scrollIntoView({ block: "nearest" });
    }
  }

  const moveMs = () => MOVE_MS / Number(speed.value);

  function setPlaying(playing) {
    if (!playing) playback.pause();
    setIcon(buttons.play, ...(playing ? ["Pause", "M4 3h4v14H4zM12 3h4v14h-4z"] : ["Play", "M5 2l12 8-12 8z"]));
    byId("caption").setAttribute("aria-live", playing ? "off" : "polite");
  }

  function goTo(position) {
    setPlaying(false);
    following = true;
    playback.show(position, moveMs() * 0.6);
  }

  const actions = {
    start: () => goTo(0),
    "turn-back": () => goTo(turns.findLast((start) => start < playback.position) ?? 0),
    back: () => goTo(playback.position - 1),
    play() {
      if (playback.playing) return setPlaying(false);
      following = true;
      if (playback.position === frames.length) playback.show(0);
      setPlaying(true);
      playback.play(moveMs, () => setPlaying(false));
    },
    forward: () => goTo(playback.position + 1),
    "turn-forward": () => goTo(turns.find((start) => start > playback.position) ?? frames.length),
    end: () => goTo(frames.length),
  };

  function svgIcon(box, path) {
    const [svg, shape] = ["svg", "path"].map((tag) => document.createElementNS(byId("chart").namespaceURI, tag));
    svg.setAttribute("viewBox", box);
    svg.setAttribute("aria-hidden", "true");
    shape.setAttribute("d", path);
    svg.append(shape);
    return svg;
  }

  function setIcon(button, label, icon) {
    if (button.title === label) return;
    button.title = label;
    button.setAttribute("aria-label", label);
    button.replaceChildren(svgIcon("0 0 20 20", icon));
  }

  const buttons = {};
  for (const [id, action] of Object.entries(actions)) {
    buttons[id] = Object.assign(element("button", id === "play" ? "" : "secondary"), { id, onclick: action });
  }
  setIcon(buttons.start, "Start", "M3 4h3v12H3zM17 4v12l-10-6z");
  setIcon(buttons["turn-back"], "Previous turn", "M10 4v12l-9-6zM19 4v12l-9-6z");
  setIcon(buttons.back, "Previous move", "M12 3l2 2-5 5 5 5-2 2-7-7z");
  setIcon(buttons.forward, "Next move", "M8 3L6 5l5 5-5 5 2 2 7-7z");
  setIcon(buttons["turn-forward"], "Next turn", "M10 4v12l9-6zM1 4v12l9-6z");
  setIcon(buttons.end, "End", "M14 4h3v12h-3zM3 4v12l10-6z");

  const scrubber = Object.assign(element("input"), { id: "scrubber", type: "range", max: frames.length });
  scrubber.setAttribute("aria-label", "Move");
  scrubber.addEventListener("input", () => goTo(Number(scrubber.value)));
  const marks = element("div", "marks");
  marks.setAttribute("aria-hidden", "true");
  for (const fault of faults.slice(0, 500)) {
    marks.appendChild(element("span", "", "▼")).style.left = `${(100 * fault.position) / frames.length}%`;
  }
  const speed = element("select", "", ...[0.5, 1, 2, 4, 16].map((times) => new Option(`${times}×`, times, false, times === 1)));
  speed.setAttribute("aria-label", "Speed");
  const link = Object.assign(element("a"), { id: "link", title: "A link to this move" });
  byId("controls").append(...Object.values(buttons), element("div", "scrubber", scrubber, marks), speed, link);
  for (const item of players) item.prepend(svgIcon("0 0 32 8", "M0 4H32"));

  for (const chart of document.querySelectorAll(".chart svg")) {
    chart.addEventListener("click", (event) => {
      const box = chart.getBoundingClientRect();
      goTo(Math.round(((event.clientX - box.left) / box.width) * frames.length));
    });
  }

  for (const type of ["wheel", "touchmove"]) addEventListener(type, () => (following = false), { passive: true });

  // A control keeps the focus, and so its own keys, only for those who reached it by keyboard.
  let byPointer = false;
  addEventListener("pointerdown", () => (byPointer = true));
  speed.addEventListener("change", () => byPointer && speed.blur());
  addEventListener("click", (event) => {
    if (event.detail && document.activeElement.matches("button")) document.activeElement.blur();
    // A link to the move that the address already names causes no hashchange.
    if (event.target.matches(".faults a, .plot a") && event.target.hash === location.hash) followAddress();
  });

  addEventListener("keydown", (event) => {
    byPointer = false;
    if (event.altKey || event.ctrlKey || event.metaKey || (event.target === speed && event.key !== " ")) return;
    if (event.key === " " && event.target.matches("button, summary")) return;
    const prefix = event.shiftKey ? "turn-" : "";
    const id = { ArrowLeft: `${prefix}back`, ArrowRight: `${prefix}forward`, Home: "start", End: "end", " ": "play" }[event.key];
    if (!id) return;
    event.preventDefault();
    actions[id]();
  });

  function followAddress() {
    goTo(Number(/^#move=(\d+)$/.exec(location.hash)?.[1] ?? playback.position));
  }
  addEventListener("hashchange", followAddress);
  if (location.hash) {
    history.scrollRestoration = "manual";
    followAddress();
  } else {
    setPlaying(false);
    playback.show(0);
  }
})();
