// Shows each <time> in the visitor's own time zone, and counts down to those with `data-deadline`.
"use strict";
(() => {
  const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];
  const SHORT = { day: "numeric", month: "short", hour: "numeric", minute: "2-digit" };
  const DEADLINE = { ...SHORT, weekday: "short", timeZoneName: "short" };

  // Returns a span of time in its largest unit and the next, such as "2 days 3 hours".
  function inWords(seconds) {
    const first = UNITS.findIndex(([, size]) => seconds >= size);
    const counts = UNITS.map(([, size], index) => Math.floor((seconds % (UNITS[index - 1]?.[1] ?? Infinity)) / size));
    const shown = [first, first + 1].filter((index) => counts[index] && (index === first || index < 3));
    return shown.map((index) => `${counts[index]} ${UNITS[index][0]}${counts[index] === 1 ? "" : "s"}`).join(" ");
  }

  function show(times) {
    for (const time of times) {
      const moment = new Date(time.dateTime);
      const isDeadline = time.hasAttribute("data-deadline");
      const year = moment.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
      const left = Math.floor((moment - Date.now()) / 1000);
      let text = moment.toLocaleString(undefined, { ...(isDeadline ? DEADLINE : SHORT), year });
      if (isDeadline) text += left > 0 ? ` (in ${inWords(left)})` : " (that time has come)";
      if (time.textContent !== text) time.textContent = text;
    }
  }

  addEventListener("arena:fetched", ({ detail }) => show(detail.querySelectorAll("time")));
  setInterval(() => show(document.querySelectorAll("time[data-deadline]")), 1000);
  show(document.querySelectorAll("time"));
})();
