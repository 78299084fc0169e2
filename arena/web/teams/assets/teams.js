// Copy buttons, and parts of a page that keep themselves up to date. The pages work without it.
"use strict";
(() => {
  const TIMEOUT_MS = 20000;
  const byId = (id) => document.getElementById(id);
  // Each live part as the server last sent it. What the visitor has done to it since is no news.
  const sent = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.outerHTML]));

  function prepare() {
    // Behind a proxy that adds HTTPS, only the browser knows the page's real address.
    if (byId("link")) byId("link").value = byId("bot-form").action;
    if (byId("connect")) byId("connect").value = `arena connect ${byId("bot-form").action} .`;
    for (const button of document.querySelectorAll("[data-copy]")) button.hidden = false;
  }

  addEventListener("click", (event) => {
    const button = event.target.closest("[data-copy]");
    if (!button) return;
    const label = button.firstElementChild;
    byId(button.dataset.copy).select();
    // navigator.clipboard is missing on plain HTTP, which is what a club's network has.
    if (!document.execCommand("copy")) return;
    button.focus();
    label.textContent = "Copied";
    setTimeout(() => (label.textContent = "Copy"), 2000);
  });

  // The server hangs up on a body that is far too large, and the browser would not say why.
  byId("file")?.addEventListener("change", ({ target }) => {
    target.setCustomValidity(target.files[0]?.size > target.dataset.maxBytes ? target.dataset.tooLarge : "");
    target.reportValidity();
  });

  // A second click would undo a new link, or end on the page of an old one.
  let sentAt = -Infinity;
  addEventListener("submit", (event) => {
    if (!event.target.matches("[data-once]")) return;
    if (event.timeStamp < sentAt + 5000) event.preventDefault();
    else sentAt = event.timeStamp;
  });
  addEventListener("pageshow", () => (sentAt = -Infinity));

  function isBeingEdited(part) {
    const fields = [...part.querySelectorAll("input:not([readonly], [type=hidden], [type=checkbox])")];
    if (part.selectedIndex > 0) return true;
    return fields.some((field) => field.value !== field.defaultValue || field.hasAttribute("aria-invalid"));
  }

  function show(html) {
    const page = new DOMParser().parseFromString(html, "text/html");
    for (const fresh of page.querySelectorAll("[data-live]")) {
      const old = byId(fresh.id);
      if (!old) continue; // the organiser has switched it on since
      if (fresh.outerHTML === sent.get(fresh.id) || isBeingEdited(old)) continue;
      sent.set(fresh.id, fresh.outerHTML);
      const focused = old.contains(document.activeElement) && document.activeElement.id;
      for (const { id, open } of old.querySelectorAll("details")) page.getElementById(id)?.toggleAttribute("open", open);
      for (const { id } of old.querySelectorAll(":checked[id]")) page.getElementById(id)?.toggleAttribute("checked", true);
      old.replaceWith(fresh);
      if (focused) (byId(focused) ?? fresh.querySelector("button"))?.focus({ preventScroll: true });
      if (fresh.id === "state") byId("done")?.remove(); // it may be true no longer
    }
    prepare();
    const status = byId("test-status");
    const verdict = byId("verdict")?.textContent ?? "";
    if (status && status.textContent !== verdict) status.textContent = verdict;
  }

  async function poll() {
    for (;;) {
      const waits = [...document.querySelectorAll("[data-every-ms]")].map((part) => part.dataset.everyMs);
      await new Promise((resolve) => setTimeout(resolve, Math.min(...waits)));
      if (document.hidden) continue;
      try {
        const reply = await fetch(location.pathname, { signal: AbortSignal.timeout(TIMEOUT_MS) });
        if (reply.status === 404) return location.replace(location.pathname);
        if (reply.ok) show(await reply.text());
        byId("offline")?.toggleAttribute("hidden", reply.ok);
      } catch {
        // The network is away for a moment, and the next try may find it back.
        byId("offline")?.removeAttribute("hidden");
      }
    }
  }

  prepare();
  // So that a reload neither sends a form again, nor repeats its message.
  const address = byId("link") ? byId("bot-form").action : document.querySelector("[data-address]")?.dataset.address;
  if (address) history.replaceState(null, "", address + location.hash);
  // This button reloaded the page, so give it the keyboard focus back.
  if (location.hash === "#test") addEventListener("load", () => byId("test-button")?.focus({ preventScroll: true }));
  if (sent.size) poll();
})();
