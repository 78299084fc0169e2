// Keeps a live page current, says when it is out of date, and sends its forms without leaving it.
//
// It fetches the page again and changes only what differs, so typed text, a chosen file, the focus,
// open <details> and scrolling all survive. Templates steer it with these attributes:
//
//   data-every-ms  How often to fetch the page. The shortest counts.
//   data-key       Identifies an element among its siblings, as an id does.
//   data-live      On a child of <main>: only that child is updated, since a script draws the rest.
//   data-address   The page's own address. Its POST forms are then sent in the background.
//   data-reply     Only the reply to a form can fill this element, so other updates leave it alone.
//   data-outcome   Holds a form's outcome, and is scrolled into view after the form is sent.
//
// While the page is out of date, <html> has `data-stale`. Other scripts can listen on the window for
// `arena:fetched`, to adjust the new document in its `detail`, and for `arena:updated`. They can
// dispatch `arena:refresh` to have the page fetched now.
"use strict";
(() => {
  const POLL_MS = 2000;
  const LATE_MS = 6000; // an update that is this late makes the page out of date
  const TICK_MS = 1000;
  const TIMEOUT_MS = 20000;
  const UPLOAD_TIMEOUT_MS = 600000;
  const NO_ANSWER = "Not connected to the site.";
  const ASSETS = 'link[rel="stylesheet"], script[src]';

  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const ownAddress = () => document.querySelector("[data-address]")?.dataset.address;
  const partOf = (page) => page.querySelector("main > [data-live]") ?? page.querySelector("main");

  // The notices

  const notices = Object.assign(document.createElement("div"), { className: "floating" });
  document.body.append(notices);

  // Adds a hidden notice, and returns a function that shows a text in it, or hides it for "".
  function addNotice(id, tone, role) {
    const notice = Object.assign(document.createElement("p"), { id, className: `notice ${tone}`, hidden: true });
    notice.setAttribute("role", role);
    notices.append(notice);
    return (text) => {
      if (notice.textContent !== text) notice.textContent = text;
      notice.hidden = !text;
    };
  }

  const showFormNotice = addNotice("unsent", "error", "alert");
  const showPageNotice = addNotice("out-of-date", "warning", "status");

  // Applying a fetched page

  const urlOf = (asset) => asset.href ?? asset.src;
  const findAsset = (asset) => all(ASSETS, document.head).find((each) => urlOf(each) === urlOf(asset));
  const loads = new Map(); // a promise for each asset that was added, by its element

  // Adds a style sheet or a script to the document, before the element `next` if there is one.
  function addAsset(asset, next = null) {
    const source = asset.href ? { rel: "stylesheet", href: asset.href } : { src: asset.src, async: false };
    const added = Object.assign(document.createElement(asset.localName), source);
    const load = new Promise((resolve, reject) => {
      added.onload = resolve;
      added.onerror = () => reject(added.remove()); // so that the next update tries again
    });
    loads.set(added, load.finally(() => loads.delete(added)));
    return document.head.insertBefore(added, next);
  }

  // Loads those of the fetched page's style sheets, or scripts, that the document lacks, in order.
  function loadMissing(page, tag, signal) {
    const wanted = all(ASSETS, page.head).filter((asset) => asset.localName === tag);
    const added = wanted.map((asset, at) => findAsset(asset) ?? addAsset(asset, wanted.slice(at).map(findAsset).find(Boolean)));
    return new Promise((resolve, reject) => {
      signal.addEventListener("abort", reject);
      Promise.all(added.map((asset) => loads.get(asset))).then(resolve, reject);
    });
  }

  function dropUnusedStyles(page) {
    const wanted = new Set(all(ASSETS, page.head).map(urlOf));
    for (const sheet of all('link[rel="stylesheet"]')) if (!wanted.has(sheet.href)) sheet.remove();
  }

  // Idiomorph, the library that applies the differences, matches elements only by id.
  function turnKeysIntoIds(page) {
    for (const node of all("[data-key]:not([id])", page)) {
      node.id = `${node.parentElement.closest("[id]")?.id}/${node.dataset.key}`;
    }
  }

  // Returns whether the visitor has changed a field since the server last set it.
  function isEdited(field) {
    if (field.matches("select")) {
      const preset = [...field.options].findIndex((option) => option.defaultSelected);
      return field.selectedIndex !== Math.max(0, preset);
    }
    if (field.matches("[type=checkbox], [type=radio]")) return field.checked !== field.defaultChecked;
    return field.value !== field.defaultValue;
  }

  const editedFields = () => all("input, select, textarea").filter(isEdited);

  const scrolled = new Set();
  addEventListener("scroll", ({ target }) => target !== document && scrolled.add(target), true);

  // Returns a function that restores the focus and the inner scrolling, which a moved element loses.
  function rememberPlace() {
    const focused = document.activeElement;
    for (const box of scrolled) if (!box.isConnected) scrolled.delete(box);
    const offsets = [...scrolled].map((box) => [box, box.scrollLeft, box.scrollTop]);
    return () => {
      for (const [box, left, top] of offsets) {
        if (box.scrollLeft !== left || box.scrollTop !== top) box.scrollTo(left, top);
      }
      if (focused !== document.activeElement) focused.focus({ preventScroll: true });
    };
  }

  // Returns a function that slides the rows of tables from where they are now to their new places.
  function rememberRows() {
    const rows = matchMedia("(prefers-reduced-motion: reduce)").matches ? [] : all("tr[data-key]");
    const tops = rows.map((row) => row.offsetTop);
    return () => {
      const drops = rows.map((row, index) => (row.isConnected ? tops[index] - row.offsetTop : 0));
      rows.forEach((row, index) => {
        if (Math.abs(drops[index]) > 4) row.animate({ translate: [`0 ${drops[index]}px`, "0 0"] }, { duration: 600, easing: "ease-in-out" });
      });
    };
  }

  function morph(page, isReply) {
    const edited = new Set(editedFields());
    const choices = [...edited].filter((field) => field.matches("select")).map((field) => [field, field.value]);
    const callbacks = {
      beforeNodeMorphed(old, fresh) {
        if (old.isEqualNode(fresh) || (!isReply && old.matches?.("[data-reply]"))) return false;
        if (isReply && fresh.open) old.open = true;
        // Once the site has stored what was typed, the field follows the site again.
        if (!isReply && old.matches?.("input:not([type=checkbox], [type=radio])") && old.value === fresh.value) edited.delete(old);
        return true;
      },
      beforeAttributeUpdated(name, node) {
        if (name === "value" || name === "checked") return !edited.has(node);
        if (name === "selected") return !edited.has(node.closest("select"));
        return name === "aria-invalid" ? isReply : name !== "open";
      },
    };
    const pairs = [".brand", ".top nav"].map((part) => [document.querySelector(part), page.querySelector(part)]);
    for (const [old, fresh] of [[partOf(document), partOf(page)], ...pairs]) {
      if (old && fresh) Idiomorph.morph(old, [...fresh.childNodes], { morphStyle: "innerHTML", restoreFocus: false, callbacks });
    }
    for (const [select, value] of choices) {
      if ([...select.options].some((option) => option.value === value)) select.value = value;
    }
    document.title = page.title;
  }

  let shownHtml = null;

  // Makes the document look like a fetched page. `isReply` says that a form was answered with it.
  async function show(html, signal, isReply = false) {
    if (html === shownHtml && !isReply) return;
    const page = new DOMParser().parseFromString(html, "text/html");
    const [release, newRelease] = [document, page].map((each) => each.querySelector('meta[name="release"]').content);
    // The scripts that are running may not fit the pages of an upgraded server.
    if (release !== newRelease && !isReply && !editedFields().length) return location.reload();
    shownHtml = null;
    await loadMissing(page, "link", signal);
    signal.throwIfAborted();
    for (const node of all("noscript", page)) node.remove();
    for (const each of [document, page]) turnKeysIntoIds(each);
    dispatchEvent(new CustomEvent("arena:fetched", { detail: page }));
    const [restorePlace, slideRows] = [rememberPlace(), rememberRows()];
    morph(page, isReply);
    dropUnusedStyles(page);
    dispatchEvent(new Event("arena:updated"));
    restorePlace();
    slideRows();
    await loadMissing(page, "script", signal);
    shownHtml = html;
  }

  // Returns whether the reply is one of the site's pages, and the reason if it is its error page.
  function examine(html) {
    const page = new DOMParser().parseFromString(html, "text/html");
    return { isOurs: Boolean(page.querySelector('meta[name="release"]')), reason: page.getElementById("error-reason")?.textContent };
  }

  // Polling

  let source = ownAddress() && location.href; // its query may ask for the outcome of a form
  let polling = new AbortController();
  let timer = null;
  let updatedAt = Date.now();
  let failure = "";

  function intervalMs() {
    const asked = all("[data-every-ms]").map((part) => part.dataset.everyMs);
    return asked.length ? Math.min(...asked) : POLL_MS;
  }

  function sayWhetherCurrent() {
    const cause = failure || (Date.now() - updatedAt > intervalMs() + LATE_MS ? NO_ANSWER : "");
    const since = new Date(updatedAt);
    const when = since.toDateString() === new Date().toDateString() ? since.toLocaleTimeString() : since.toLocaleString();
    showPageNotice(cause && `${cause} This page is from ${when}, and may be out of date. Trying again…`);
    document.documentElement.toggleAttribute("data-stale", Boolean(cause));
  }

  // Fetches the page and shows it. Returns why that failed, or "".
  async function update(signal) {
    try {
      // The browser asks with its ETag, so an unchanged page costs the server no body.
      const reply = await fetch(source ?? location.href, { cache: "no-cache", signal });
      const html = await reply.text();
      if (!reply.ok) {
        // A page that is gone gives way to the site's explanation, and comes back if it is restored.
        const { reason } = examine(html);
        // But a form that is being sent may have moved the page, and its reply will say where to.
        const isGone = reason && reply.status === 404 && partOf(document).matches("main") && !sending.size;
        if (!isGone) return reason ?? `The site answers with error ${reply.status}.`;
      }
      await show(html, signal);
      return "";
    } catch {
      return NO_ANSWER;
    }
  }

  function stopPolling() {
    clearTimeout(timer);
    polling.abort();
  }

  function pollLater() {
    clearTimeout(timer);
    timer = setTimeout(poll, intervalMs());
  }

  async function poll() {
    stopPolling();
    if (document.hidden) return;
    const own = (polling = new AbortController());
    const outcome = await update(AbortSignal.any([own.signal, AbortSignal.timeout(TIMEOUT_MS)]));
    if (own.signal.aborted) return;
    failure = outcome;
    if (!failure) updatedAt = Date.now();
    sayWhetherCurrent();
    pollLater();
  }

  let tickedAt = Date.now();
  setInterval(() => {
    const hasSlept = Date.now() - tickedAt > LATE_MS;
    tickedAt = Date.now();
    if (document.hidden) return;
    if (hasSlept) poll(); // a request from before the sleep may never end
    sayWhetherCurrent();
  }, TICK_MS);

  // Forms

  const sending = new Set();
  const typedInSinceSent = new WeakSet(); // the forms that were edited while being sent
  addEventListener("input", ({ target }) => target.form && typedInSinceSent.add(target.form));

  function showOutcome(section) {
    const mistaken = document.querySelector("[aria-invalid]");
    const outcome = mistaken ?? document.querySelector("[data-reply] > *") ?? document.querySelector("[data-outcome]");
    (outcome ?? section)?.scrollIntoView({ block: outcome ? "center" : "nearest" });
    mistaken?.focus({ preventScroll: true });
  }

  // Sends a form and shows the reply. Returns what to tell the visitor if there is no page to show.
  async function send(form, button) {
    const fields = new FormData(form, button);
    // An update may take the form out of the page before its reply has come.
    const [section, details] = [(button ?? form).closest("section"), form.closest("details")];
    typedInSinceSent.delete(form);
    const hasFiles = form.enctype === "multipart/form-data";
    const signal = AbortSignal.timeout(hasFiles ? UPLOAD_TIMEOUT_MS : TIMEOUT_MS);
    const body = hasFiles ? fields : new URLSearchParams(fields);
    const reply = await fetch(form.action, { method: "POST", body, headers: { Accept: "text/html" }, signal });
    const html = await reply.text();
    const { isOurs, reason } = examine(html);
    if (!isOurs || reason) return reason ?? `The site answered that with error ${reply.status}.`;
    if (reply.ok && !typedInSinceSent.has(form)) {
      form.reset();
      details?.removeAttribute("open");
    }
    stopPolling(); // its reply may be from before the form took effect
    await show(html, signal, true).finally(pollLater);
    source = reply.redirected ? reply.url : ownAddress();
    [failure, updatedAt] = ["", Date.now()];
    sayWhetherCurrent();
    showOutcome(section);
    history.replaceState(null, "", ownAddress());
    return "";
  }

  addEventListener("submit", async (event) => {
    const { target: form, submitter } = event;
    if (!ownAddress() || form.method !== "post") return;
    event.preventDefault();
    if (sending.has(form)) return;
    sending.add(form);
    showFormNotice("");
    document.documentElement.toggleAttribute("data-sending", true);
    const unanswered = "The site did not answer, so that may not have been done. What you entered is still here.";
    showFormNotice(await send(form, submitter).catch(() => unanswered));
    sending.delete(form);
    document.documentElement.toggleAttribute("data-sending", sending.size > 0);
  });

  addEventListener("click", (event) => {
    // The second click of a double click could land on the button that has replaced the first.
    if (event.detail > 1 && ownAddress() && event.target.closest("button")?.form) event.preventDefault();
    if (event.target.id === "unsent") showFormNotice("");
  });

  // Reset the address, so that a reload neither sends a form again nor repeats its outcome.
  if (ownAddress()) history.replaceState(null, "", ownAddress() + location.hash);
  document.addEventListener("visibilitychange", poll);
  for (const type of ["online", "arena:refresh"]) addEventListener(type, poll);
  pollLater();
})();
