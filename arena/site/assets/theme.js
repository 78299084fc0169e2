// This script adds the switch between the light and dark themes. The page follows the system's theme
// until the visitor chooses one. The script runs before the first paint, so that the page does not flash.
"use strict";
(() => {
  const KEY = "arena-theme";
  const root = document.documentElement;
  try {
    root.dataset.theme = localStorage.getItem(KEY) ?? "";
  } catch {
    // Storage is blocked, so the choice lasts for one page.
  }

  function toggle() {
    const dark = root.dataset.theme
      ? root.dataset.theme === "dark"
      : matchMedia("(prefers-color-scheme: dark)").matches;
    root.dataset.theme = dark ? "light" : "dark";
    try {
      localStorage.setItem(KEY, root.dataset.theme);
    } catch {
      // As above.
    }
  }

  addEventListener("DOMContentLoaded", () => {
    const button = document.createElement("button");
    button.className = "theme";
    button.title = "Switch between light and dark";
    button.setAttribute("aria-label", button.title);
    button.addEventListener("click", toggle);
    document.querySelector("[data-theme-switch], .top")?.append(button);
  });
})();
