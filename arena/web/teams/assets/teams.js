// The copy buttons and other conveniences of the team pages, which work without this script too.
"use strict";
(() => {
  const byId = (id) => document.getElementById(id);

  // Adjusts the document, or one that live.js has fetched to update it with.
  function prepare(page) {
    // Behind a proxy that adds HTTPS, only the browser knows the page's real address.
    const link = page.getElementById("bot-form")?.action;
    page.getElementById("link")?.setAttribute("value", link);
    page.getElementById("connect")?.setAttribute("value", `arena connect ${link} .`);
    for (const button of page.querySelectorAll("[data-copy]")) button.hidden = false;
    // A screen reader announces the changes of this one element.
    page.getElementById("test-status")?.replaceChildren(page.getElementById("verdict")?.textContent ?? "");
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
  addEventListener("change", ({ target }) => {
    if (target.id !== "file") return;
    target.setCustomValidity(target.files[0]?.size > target.dataset.maxBytes ? target.dataset.tooLarge : "");
    target.reportValidity();
  });

  addEventListener("arena:fetched", ({ detail }) => prepare(detail));
  prepare(document);
})();
