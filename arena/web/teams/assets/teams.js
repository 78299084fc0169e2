// Copy buttons, a test that follows its progress, and forms sent once. The pages work without it.
"use strict";
(() => {
  const TIMEOUT_MS = 20000;

  // Behind a proxy that adds HTTPS, only the browser knows the page's real address.
  const link = document.getElementById("link");
  if (link) {
    link.value = location.origin + location.pathname;
    history.replaceState(null, "", location.pathname + location.hash);
  }

  for (const button of document.querySelectorAll("[data-copy]")) {
    const label = button.firstElementChild;
    button.hidden = false;
    button.addEventListener("click", () => {
      document.getElementById(button.dataset.copy).select();
      // navigator.clipboard is missing on plain HTTP, which is what a club's network has.
      if (!document.execCommand("copy")) return;
      button.focus();
      label.textContent = "Copied";
      setTimeout(() => (label.textContent = "Copy"), 2000);
    });
  }

  // A second tap on "Enter the team" would lose the reply that holds the private link.
  let sentAt = -Infinity;
  addEventListener("pageshow", () => (sentAt = -Infinity));
  addEventListener("submit", (event) => {
    if (event.timeStamp - sentAt < TIMEOUT_MS) event.preventDefault();
    else sentAt = event.timeStamp;
  });

  function show(html) {
    const old = document.getElementById("test-body");
    const fresh = new DOMParser().parseFromString(html, "text/html").getElementById("test-body");
    const focused = old.contains(document.activeElement) && document.activeElement.id;
    for (const { id, open } of old.querySelectorAll("details")) fresh.querySelector(`#${id}`)?.toggleAttribute("open", open);
    old.replaceWith(fresh);
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
    const status = document.getElementById("test-status");
    const verdict = document.getElementById("verdict")?.textContent ?? "";
    if (status.textContent !== verdict) status.textContent = verdict;
  }

  async function pollTest() {
    let shown = null;
    for (let body; (body = document.getElementById("test-body"))?.dataset.everyMs; ) {
      await new Promise((resolve) => setTimeout(resolve, body.dataset.everyMs));
      if (document.hidden) continue;
      try {
        const reply = await fetch(body.dataset.from, { signal: AbortSignal.timeout(TIMEOUT_MS) });
        if (reply.status === 404) return location.reload();
        const html = await reply.text();
        if (reply.ok && html !== shown) show((shown = html));
      } catch {
        // The network is away for a moment, and the next try may find it back.
      }
    }
  }

  // This button reloaded the page, so give it the keyboard focus back.
  if (location.hash === "#test") addEventListener("load", () => document.getElementById("test-button")?.focus({ preventScroll: true }));
  pollTest();
})();
