// Keeps the page up to date. It changes only what differs, so scroll, focus and typing survive.
"use strict";
(() => {
  const POLL_MS = 2000;
  const TIMEOUT_MS = 20000;
  let etag = null;
  let timer = null;
  let latest = 0;

  const warning = Object.assign(document.createElement("p"), { className: "notice warning offline", hidden: true });
  warning.setAttribute("role", "status");
  document.body.append(warning);

  const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

  function patch(old, fresh) {
    if (old.isEqualNode(fresh)) return;
    if (old.nodeType !== Node.ELEMENT_NODE) {
      old.nodeValue = fresh.nodeValue;
      return;
    }
    for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);

    const spare = new Map();
    for (const child of [...old.childNodes].reverse()) {
      if (!spare.has(keyOf(child))) spare.set(keyOf(child), []);
      spare.get(keyOf(child)).push(child);
    }
    const wanted = [...fresh.childNodes].map((child) => {
      const kept = spare.get(keyOf(child))?.pop();
      if (kept) patch(kept, child);
      return kept ?? child;
    });
    for (const child of [...spare.values()].flat()) child.remove();
    let next = old.firstChild;
    for (const child of wanted) {
      if (child === next) next = next.nextSibling;
      else old.insertBefore(child, next);
    }
  }

  function update(html) {
    const fresh = new DOMParser().parseFromString(html, "text/html");
    const focused = document.activeElement;
    const rows = [...document.querySelectorAll("tr[data-key]")];
    const tops = rows.map((row) => row.offsetTop);
    // A page whose own script draws in it marks the part that may change.
    for (const part of [document.querySelector("[data-live]") ? "[data-live]" : "main", ".brand", ".top nav"]) {
      if (document.querySelector(part)) patch(document.querySelector(part), fresh.querySelector(part));
    }
    document.title = fresh.title;
    dispatchEvent(new Event("arena:updated"));
    // Moving a row takes the focus off its link.
    if (focused !== document.activeElement) focused.focus({ preventScroll: true });
    if (matchMedia("(prefers-reduced-motion: reduce)").matches) return;
    const drops = rows.map((row, index) => (row.isConnected ? tops[index] - row.offsetTop : 0));
    rows.forEach((row, index) => {
      if (Math.abs(drops[index]) > 4) row.animate({ translate: [`0 ${drops[index]}px`, "0 0"] }, { duration: 600, easing: "ease-in-out" });
    });
  }

  // Returns what to warn of, if anything.
  async function fetchUpdate(request) {
    try {
      // The browser asks with its ETag, so an unchanged page costs the server no body.
      const reply = await fetch(location.href, { cache: "no-cache", signal: AbortSignal.timeout(TIMEOUT_MS) });
      const html = await reply.text();
      if (!reply.ok) return reply.status === 404 ? "This page is no longer part of the tournament." : "The server has a problem, so this page may be out of date. Trying again…";
      const tag = reply.headers.get("ETag");
      if (request === latest && (tag === null || tag !== etag)) {
        etag = tag;
        update(html);
      }
      return "";
    } catch {
      return "Not connected, so this page may be out of date. Trying again…";
    }
  }

  async function poll() {
    clearTimeout(timer);
    if (document.hidden) return;
    const request = ++latest;
    const problem = await fetchUpdate(request);
    if (request !== latest) return;
    if (warning.textContent !== problem) warning.textContent = problem;
    warning.hidden = !problem;
    timer = setTimeout(poll, POLL_MS);
  }

  document.addEventListener("visibilitychange", poll);
  addEventListener("arena:refresh", poll);
  timer = setTimeout(poll, POLL_MS);
})();
