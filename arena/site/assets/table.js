// This script draws a card table and plays moves on it. It knows the layout, but none of the rules.
// A place is one pile, as a list of numbers, and a frame is the changes that one move makes to the places.
// site/replay.py defines both.
"use strict";

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

const reducedMotion = matchMedia("(prefers-reduced-motion: reduce)");

// The piles of every seat and of the centre, as DOM nodes.
class CardTable {
  static DISCARDS_SHOWN = 4; // as in replay.css

  // The seat `own` is drawn on the near side. With `alone`, all the other seats are on the far side.
  constructor(root, { names, top, piles, stacks, placeCount, own = null, alone = false }) {
    Object.assign(this, { names, top, stacks, perSeat: 2 + piles });
    this.firstBuilding = names.length * this.perSeat;
    this.countsPlace = placeCount - 1;
    this.nodes = Array.from({ length: this.countsPlace }, (_, place) => {
      const node = element("div", `pile ${this.kindOf(place)}`);
      node.setAttribute("role", "img");
      return node;
    });
    this.drawn = [];
    this.centre = this.buildCentre();
    this.seats = names.map((_, seat) => this.buildSeat(seat));
    // Play goes clockwise: along the far side, and back along the near one.
    const first = own === null ? 0 : own + 1;
    const around = [...this.seats.slice(first), ...this.seats.slice(0, first)];
    const far = alone ? names.length - 1 : Math.ceil(names.length / 2);
    root.replaceChildren(
      element("div", "side", ...around.slice(0, far)),
      this.centre,
      element("div", "side near", ...around.slice(far)),
    );
  }

  seatOf(place) {
    return Math.floor(place / this.perSeat);
  }

  kindOf(place) {
    if (place >= this.firstBuilding) return "building";
    return ["stock", "hand"][place % this.perSeat] ?? "discards";
  }

  // Piles are numbered from 0, as in the protocol.
  nameOf(place) {
    const kind = this.kindOf(place);
    if (kind === "building") return `building pile ${place - this.firstBuilding}`;
    if (kind !== "discards") return kind;
    return `${this.stacks ? "stack" : "discard pile"} ${(place % this.perSeat) - 2}`;
  }

  nameTag(seat) {
    return element("bdi", "", this.names[seat]);
  }

  static group(label, ...children) {
    return element("div", "group", element("small", "", ...label), ...children);
  }

  buildSeat(seat) {
    const [stock, hand, ...discards] = this.nodes.slice(seat * this.perSeat, (seat + 1) * this.perSeat);
    const cards = element(
      "div",
      "cards",
      CardTable.group(["Stock"], stock, element("span", "left")),
      CardTable.group([this.stacks ? "Stacks" : "Discards", this.buildUnfolder(discards)], element("div", "piles", ...discards)),
    );
    if (!this.stacks) cards.append(CardTable.group(["Hand"], hand));
    const header = element(
      "header",
      "",
      element("span", "name", this.nameTag(seat)),
      element("span", "state", element("span", "badge status"), element("span", "badge fault-count"), element("small", "", `seat ${seat}`)),
    );
    const panel = element("section", "seat", header, cards);
    panel.dataset.seat = seat;
    return panel;
  }

  // Returns a button that shows the buried discards, since a touch screen cannot hover to list them.
  buildUnfolder(piles) {
    const button = element("button", "unfold", "show all");
    button.onclick = () => {
      for (const pile of piles) button.textContent = pile.classList.toggle("unfolded") ? "show fewer" : "show all";
    };
    return button;
  }

  buildCentre() {
    this.countedPiles = [0, 1].map(() => ({ count: element("b"), pile: element("div", "pile") }));
    const [draw, aside] = this.countedPiles;
    const building = element("div", "piles", ...this.nodes.slice(this.firstBuilding));
    return element(
      "div",
      "centre",
      CardTable.group(["Draw ", draw.count], draw.pile),
      CardTable.group(["Building piles"], building),
      CardTable.group(["Set aside ", aside.count], aside.pile),
    );
  }

  static inWords(card) {
    if (card === null) return "face down";
    if (card > 0) return String(card);
    return card ? `wild as ${-card}` : "wild";
  }

  card(value) {
    if (value === null) return element("div", "card back");
    const colour = value > 0 ? ["low", "middle", "high"][Math.floor((3 * (value - 1)) / this.top)] : "wild";
    const index = value > 0 ? String(value) : "★";
    const face = value ? String(Math.abs(value)) : "★";
    const card = element("div", `card ${colour}`, element("i", "", index), element("b", "", face));
    card.classList.toggle("long", face.length > 2);
    card.dataset.index = index;
    return card;
  }

  drawPlace(place, cards) {
    const node = this.nodes[place];
    const kind = this.kindOf(place);
    const shown = kind === "hand" || kind === "discards" ? cards : cards.slice(-1);
    node.replaceChildren(...shown.map((value) => this.card(value)));
    if (!cards.length) node.append(element("div", "slot"));
    if (kind === "discards" && cards.length > CardTable.DISCARDS_SHOWN) {
      node.prepend(element("span", "buried", `+${cards.length - CardTable.DISCARDS_SHOWN}`));
    } else if (shown.length < cards.length) {
      node.lastChild.classList.add("thick");
    }
    if (kind === "stock") node.nextSibling.textContent = cards.length;
    const listed = (kind === "stock" ? shown : cards).map(CardTable.inWords).join(", ");
    node.title = `${this.nameOf(place)}: ${listed || "empty"}`;
    node.setAttribute("aria-label", node.title);
  }

  draw(places) {
    this.nodes.forEach((_, place) => {
      const cards = places[place].join();
      if (this.drawn[place] !== cards) this.drawPlace(place, places[place]);
      this.drawn[place] = cards;
    });
    this.countedPiles.forEach(({ count, pile }, which) => {
      const size = places[this.countsPlace][which];
      count.textContent = size;
      pile.replaceChildren(element("div", size ? "card back thick" : "slot"));
    });
  }

  // `state` is "active", "winner", "out" or "".
  drawSeat(seat, state, status, faults) {
    const panel = this.seats[seat];
    panel.className = `seat ${state}`;
    panel.querySelector(".status").textContent = status;
    panel.querySelector(".fault-count").textContent = faults ? `⚠ ${faults}` : "";
    panel.querySelector(".fault-count").title = "Faults so far";
  }

  clearHighlight() {
    this.marked?.forEach((node) => node.classList.remove("source", "moved", "better"));
  }

  // Marks where a card came from and where it lies, and flies it there in `flightMs`.
  highlight(source, target, flightMs) {
    const from = this.nodes[source];
    const card = this.nodes[target].lastChild;
    from.classList.add("source");
    card.classList.add("moved");
    this.marked = [from, card];
    if (!flightMs || !card.matches(".card")) return;
    const [start, end] = [from.lastChild, card].map((node) => node.getBoundingClientRect());
    card.animate(
      { translate: [`${start.x - end.x}px ${start.y - end.y}px`, "0 0"], zIndex: [5, 5] },
      { duration: flightMs, easing: "ease-out" },
    );
  }
}

// A player of a game's frames on a card table, which can jump to a position or play move by move.
// A position is the number of frames played. The caller may append frames at any time.
class Playback {
  static PASSED = -1;
  static FORFEITED = -2;

  // `onShow` is called with the position whenever one has been drawn.
  constructor(table, places, frames, onShow) {
    Object.assign(this, { table, places, frames, onShow, undo: [], timer: null });
  }

  get position() {
    return this.undo.length;
  }

  get playing() {
    return this.timer !== null;
  }

  // Returns a frame as a list of changes, each [place, cards kept, ...cards added].
  changesOf([source, target, card, ...changes]) {
    if (target < 0) return changes;
    const { places } = this;
    const at = Math.max(0, places[source].lastIndexOf(Math.max(card, 0))); // it may have lain face down
    return [[source, at, ...places[source].slice(at + 1)], [target, places[target].length, card], ...changes];
  }

  seek(position) {
    const { places, undo } = this;
    while (undo.length < position) {
      const changes = this.changesOf(this.frames[undo.length]);
      undo.push(changes.map(([place, kept, ...added]) => [place, kept, places[place].splice(kept, Infinity, ...added)]));
    }
    while (undo.length > position) {
      for (const [place, kept, removed] of undo.pop().reverse()) places[place].splice(kept, Infinity, ...removed);
    }
  }

  // Draws the position `wanted`. The moved card is animated only if that is the next position.
  show(wanted, flightMs = 0) {
    const position = Math.max(0, Math.min(this.frames.length, wanted));
    const flies = position === this.position + 1 && !reducedMotion.matches;
    this.seek(position);
    this.table.clearHighlight();
    this.table.draw(this.places);
    const [source, target] = this.frames[position - 1] ?? [];
    if (target >= 0) this.table.highlight(source, target, flies ? Math.min(300, flightMs) : 0);
    this.onShow(position);
  }

  // Shows the next move now, and the others `moveMs()` apart. If that is 0, it jumps to the end.
  play(moveMs, onEnd) {
    this.pause();
    const ms = moveMs();
    this.show(ms ? this.position + 1 : this.frames.length, ms * 0.6);
    if (this.position < this.frames.length) this.timer = setTimeout(() => this.play(moveMs, onEnd), ms);
    else onEnd();
  }

  pause() {
    clearTimeout(this.timer);
    this.timer = null;
  }

  // Describes the move that led to the position shown, such as " discards a 4 onto discard pile 1."
  inWords(byYou = false) {
    const frame = this.frames[this.position - 1];
    const finished = this.table.kindOf(frame[1]) === "building" && !this.places[frame[1]].length;
    return ` ${this.describe(frame, byYou)}${finished ? ", which is now complete" : ""}.`;
  }

  // Describes a frame's move. With `plain`, the verb is "play" rather than "plays".
  describe([source, target, card], plain) {
    const { table } = this;
    const s = plain ? "" : "s";
    if (target === Playback.PASSED) return plain ? "pass" : "passes";
    if (target === Playback.FORFEITED) return `forfeit${s}`;
    const what = `${/^(8|11$|18$)/.test(card) ? "an" : "a"} ${CardTable.inWords(card)}`;
    if (table.kindOf(target) !== "building") return `discard${s} ${what} onto ${table.nameOf(target)}`;
    return `play${s} ${what} from ${table.nameOf(source)} onto ${table.nameOf(target)}`;
  }

  // Returns the node of a card that a move could take from `place`.
  cardAt(place, card) {
    const node = this.table.nodes[place];
    return this.table.kindOf(place) === "hand" ? node.children[this.places[place].lastIndexOf(card)] : node.lastChild;
  }

  // Marks a move that has not been made, until the table is next drawn.
  suggest([source, target, card]) {
    this.table.clearHighlight();
    if (target < 0) return;
    this.table.marked = [this.cardAt(source, card), this.table.nodes[target]];
    this.table.marked.forEach((node) => node.classList.add("better"));
  }
}
