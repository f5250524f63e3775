// @ts-check
// This keeps the viewer's place: in the list while it changes, and on the page after Back or a reload.

/**
 * Scrolls by as much as a change has moved most of the rows in view. The browser's own anchoring
 * would follow a single row, even one that goes to the other end of the list.
 * @param {() => void} change
 * @returns {void}
 */
export function keepingRowsInView(change) {
  const rows = scrollY > 0 ? Array.from(document.querySelectorAll(":is(tbody, tr, li)[data-key]")) : [];
  const inView = rows.map((row) => ({ row, box: row.getBoundingClientRect() })).filter(({ box }) => box.bottom > 0 && box.top < innerHeight);
  change();
  const shifts = inView.filter(({ row }) => row.isConnected).map(({ row, box }) => row.getBoundingClientRect().top - box.top);
  const median = shifts.sort((a, b) => a - b)[Math.floor(shifts.length / 2)];
  if (median) {
    scrollBy(0, median);
  }
}

/** @returns {Map<string, HTMLElement>} All that can have the focus, by a name that outlasts the document. */
function focusable() {
  const all = new Map();
  for (const element of document.querySelectorAll("a, input, select")) {
    const row = element.closest("[data-key]")?.getAttribute("data-key");
    all.set(`${row} ${element.getAttribute("href") ?? element.getAttribute("name")}`, element);
  }
  return all;
}

/** @returns {void} */
function saveFocus() {
  const [name] = [...focusable()].find(([, element]) => element === document.activeElement) ?? [""];
  sessionStorage.setItem("redlatch focus " + location.href, name);
}

/**
 * The browser itself puts back the scroll position, but not the focus.
 * @returns {void}
 */
function restoreFocus() {
  const [arrival] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
  if (arrival?.type === "reload" || arrival?.type === "back_forward") {
    focusable().get(sessionStorage.getItem("redlatch focus " + location.href) ?? "")?.focus({ preventScroll: true });
  }
}

// These are listeners, so that a browser which refuses storage stops nothing else.
addEventListener("pagehide", saveFocus);
addEventListener("pageshow", restoreFocus);
