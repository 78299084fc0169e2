// Advances the projector's slides. live.js fetches whichever one the address names.
"use strict";
(() => {
  const SLIDE_MS = 12000;
  const byId = (id) => document.getElementById(id);
  let paused = false;
  let timer = null;

  function restartTimer() {
    clearTimeout(timer);
    if (!paused) timer = setTimeout(() => advance("next"), SLIDE_MS);
  }

  function advance(direction) {
    if (byId(direction)) {
      history.replaceState(null, "", byId(direction).href);
      dispatchEvent(new Event("arena:refresh"));
    }
    restartTimer();
  }

  const actions = {
    previous: () => advance("previous"),
    next: () => advance("next"),
    hold() {
      paused = !paused;
      byId("hold").textContent = paused ? "Resume" : "Pause";
      restartTimer();
    },
    full: () => (document.fullscreenElement ? document.exitFullscreen() : document.documentElement.requestFullscreen()),
  };
  const KEYS = { ArrowLeft: "previous", PageUp: "previous", ArrowRight: "next", PageDown: "next", " ": "hold", f: "full" };

  function act(event, name) {
    if (!Object.hasOwn(actions, name)) return;
    event.preventDefault();
    actions[name]();
  }

  // A slide cannot scroll, so a name that wraps past its row gets smaller type.
  function fitNames() {
    for (const name of document.querySelectorAll(":is(.slide, .bracket) .name")) {
      const badge = name.parentElement.querySelector("th > .badge"); // it stands below the name
      const room = parseFloat(getComputedStyle(name).getPropertyValue("--row")) - 2 - (badge?.offsetHeight ?? 0);
      for (let percent = 100; percent >= 20; percent -= 5) {
        name.style.fontSize = `${percent}%`;
        if (name.offsetHeight <= room) break;
      }
    }
  }

  addEventListener("click", (event) => {
    act(event, event.target.id);
    // Space presses a button only for those who reached it by keyboard.
    if (event.detail) document.activeElement.blur();
  });
  // The bracket has no size while the card table is in its place, so wait for that to go.
  for (const type of ["resize", "arena:updated"]) addEventListener(type, () => requestAnimationFrame(fitNames));
  addEventListener("keydown", (event) => {
    const pressesButton = event.key === " " && event.target.matches("button");
    if (!(event.altKey || event.ctrlKey || event.metaKey || pressesButton)) act(event, KEYS[event.key]);
  });
  // The laptop should not dim in mid-tournament. Browsers grant this on localhost and HTTPS.
  const stayAwake = () => navigator.wakeLock?.request().catch(() => {});
  document.addEventListener("visibilitychange", stayAwake);
  stayAwake();
  byId("full").hidden = !document.fullscreenEnabled;
  fitNames();
  restartTimer();
})();
