// @ts-check
// This keeps the page up to date. The server renders it, and this only swaps in the latest.
"use strict";

/** @type {number} */
const refreshMs = Number(document.body.dataset.refreshMs);
/** @type {number} */
const patienceMs = 10000;
/** @type {HTMLFormElement | null} */
const filter = document.querySelector("form");
/** @type {HTMLElement | null} */
const cutOff = document.getElementById("cut-off");

/** @type {number} Only the answer to the latest request is shown. */
let latest = 0;
/** @type {number | undefined} */
let timer;

/** @returns {Promise<Element | null>} The page's content as it is now, or null if there is no answer. */
async function fetchContent() {
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(patienceMs) });
    return new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  } catch {
    return null;
  }
}

/**
 * @param {Element} shown
 * @returns {boolean} Whether a swap would take away text that the viewer is about to copy.
 */
function hasSelection(shown) {
  const selection = getSelection();
  return selection !== null && !selection.isCollapsed && shown.contains(selection.anchorNode);
}

/**
 * @param {Element} shown
 * @param {Element} content
 * @returns {void}
 */
function swap(shown, content) {
  const focused = shown.contains(document.activeElement) ? document.activeElement?.getAttribute("href") : null;
  shown.replaceWith(content);
  Array.from(content.querySelectorAll("a")).find((link) => link.getAttribute("href") === focused)?.focus({ preventScroll: true });
}

/** @returns {Promise<void>} */
async function refresh() {
  clearTimeout(timer);
  const request = ++latest;
  if (!document.hidden) {
    const content = await fetchContent();
    const shown = document.querySelector("main");
    if (request !== latest || !shown || !cutOff) {
      return;
    }
    cutOff.hidden = content !== null;
    if (!content) {
      shown.classList.add("stale");
    } else if (!hasSelection(shown) || content.className !== shown.className) {
      swap(shown, content);
    }
  }
  timer = setTimeout(refresh, refreshMs);
}

/**
 * @param {Event} event
 * @returns {void}
 */
function applyFilter(event) {
  event.preventDefault();
  const query = new URLSearchParams();
  new FormData(filter ?? undefined).forEach((value, name) => query.set(name, String(value)));
  history.replaceState(null, "", "?" + query);
  refresh();
}

filter?.addEventListener("input", applyFilter);
filter?.addEventListener("submit", applyFilter);
document.addEventListener("visibilitychange", refresh);
timer = setTimeout(refresh, refreshMs);
