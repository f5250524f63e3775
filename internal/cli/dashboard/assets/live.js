// @ts-check
// This keeps the page up to date. The server renders it, and this fetches the latest rendering.

import { patch } from "./patch.js";
import { keepingRowsInView } from "./place.js";

/** @type {number} */
const refreshMs = Number(document.body.dataset.refreshMs);
/** @type {number} */
const timeoutMs = 10000;
/** @type {number} */
const retryMs = 300;
/** @type {HTMLFormElement | null} */
const filter = document.querySelector("form");
const shown = /** @type {HTMLElement} */ (document.getElementById("redlatch"));
const cutOff = /** @type {HTMLElement} */ (document.getElementById("cut-off"));

/** @type {number} Only the answer to the latest request is shown. */
let latest = 0;
/** @type {number | undefined} */
let timer;
/** @type {boolean} A click is lost if its link moves between the press and the release, so nothing changes meanwhile. */
let pressed = false;
/** @type {Element | string | null} The answer that is yet to be shown. */
let pending = null;

/**
 * @param {boolean} isRetry
 * @returns {Promise<Element | string>} The page's content as it is now, or why there is none.
 */
async function fetchContent(isRetry = false) {
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(timeoutMs), redirect: "manual" });
    if (response.type === "opaqueredirect") {
      return "A proxy sends the page elsewhere, perhaps to log in. Reload it.";
    }
    const content = new DOMParser().parseFromString(await response.text(), "text/html").getElementById(shown.id);
    return content ?? `Something other than the page has come back, with HTTP status ${response.status}.`;
  } catch (error) {
    if (error instanceof DOMException && error.name === "TimeoutError") {
      return `There has been no answer for ${timeoutMs / 1000} seconds.`;
    }
    if (!isRetry) {
      // Leaving the page fails the request under way too, which says nothing about the server.
      await new Promise((resolve) => setTimeout(resolve, retryMs));
      return fetchContent(true);
    }
    return navigator.onLine ? "redlatch serve does not answer." : "This browser is offline.";
  }
}

/** @returns {void} */
function showPending() {
  const answer = pending;
  if (pressed || answer === null) {
    return;
  }
  pending = null;
  keepingRowsInView(() => {
    cutOff.hidden = typeof answer !== "string";
    if (typeof answer !== "string") {
      patch(shown, answer);
      return;
    }
    shown.classList.add("stale", "cut-off");
    const cause = cutOff.children[0];
    if (cause.textContent !== answer) {
      cause.textContent = answer;
    }
  });
}

/** @returns {Promise<void>} */
async function refresh() {
  clearTimeout(timer);
  const request = ++latest;
  const answer = document.hidden ? null : await fetchContent();
  if (request === latest) {
    timer = setTimeout(refresh, refreshMs);
    pending = answer;
    showPending();
  }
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

/** @returns {void} */
function release() {
  if (pressed) {
    pressed = false;
    setTimeout(showPending); // The click comes after the release.
  }
}

shown.addEventListener("pointerdown", () => (pressed = true));
for (const type of ["pointerup", "pointercancel", "contextmenu", "blur"]) {
  addEventListener(type, release);
}
// A release outside the window may never be reported.
addEventListener("pointermove", (event) => event.buttons === 0 && release());

filter?.addEventListener("input", applyFilter);
filter?.addEventListener("submit", applyFilter);
document.addEventListener("visibilitychange", refresh);
timer = setTimeout(refresh, refreshMs);
