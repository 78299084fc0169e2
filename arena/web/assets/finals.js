// Plays back a knockout's game on the card table. Each update of the page brings the moves so far.
"use strict";
(() => {
  const IDLE_MS = 1000;
  const MOST_BEHIND_MS = 2500;
  const byId = (id) => document.getElementById(id);
  let shown = null; // the game as the server last sent it
  let playback = null;

  function caption(position) {
    const { table, frames } = playback;
    const name = (seat) => element("b", "", table.nameTag(seat));
    if (position < frames.length || !shown.result) {
      return position ? [name(table.seatOf(frames[position - 1][0])), playback.inWords()] : ["The cards are dealt."];
    }
    const { winners, ending } = shown.result;
    if (winners.length === 1) return [name(winners[0]), ` wins the game: ${ending}.`];
    return [winners.length ? `The game is drawn: ${ending}.` : "Neither bot is here."];
  }

  function onShow(position) {
    const { table, frames } = playback;
    const winners = position === frames.length && shown.result?.winners;
    shown.names.forEach((_, seat) => {
      const moves = !winners && position > 0 && table.seatOf(frames[position - 1][0]) === seat;
      const wins = winners && winners.length === 1 && winners[0] === seat;
      table.drawSeat(seat, wins ? "winner" : moves ? "active" : "", wins ? "★ winner" : "", 0);
    });
    byId("caption").replaceChildren(...caption(position));
  }

  function follow() {
    const latest = JSON.parse(document.querySelector("[data-game]")?.dataset.game ?? "null");
    if (latest?.game !== shown?.game) {
      playback?.pause();
      playback = latest && new Playback(new CardTable(byId("table"), { ...latest, placeCount: latest.places.length }), latest.places, [], onShow);
      byId("playback").hidden = !latest;
    }
    shown = latest;
    if (!shown) return;
    playback.frames = shown.frames;
    // After a reload, or a gap in the network, skip ahead to where the playback now is.
    const behind = shown.frames.length - playback.position;
    if (!shown.move_ms || behind * shown.move_ms > MOST_BEHIND_MS) playback.show(shown.frames.length);
    else if (!behind) playback.show(playback.position);
  }

  function step() {
    if (playback && playback.position < playback.frames.length) playback.show(playback.position + 1, shown.move_ms * 0.6);
    setTimeout(step, shown?.move_ms || IDLE_MS);
  }

  addEventListener("arena:updated", follow);
  follow();
  step();
})();
