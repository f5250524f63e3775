// @ts-check
// This keeps the viewer's place: while the page changes, and after Back or a reload.

/** @typedef {[key: string, top: number][]} Rows */

/** @returns {Rows} Each row, and how far it is from the top of the window. */
function allRows() {
  return Array.from(document.querySelectorAll(":is(tbody, tr, li)[data-key]"), (row) => [
    `${row.closest("[id]")?.id} ${row.getAttribute("data-key")}`,
    row.getBoundingClientRect().top,
  ]);
}

/** @returns {Rows} It is empty at the top of the page, where the viewer is to see what comes in above. */
function rowsInView() {
  return scrollY > 0 ? allRows().filter(([, top]) => top >= 0 && top < innerHeight) : [];
}

/**
 * Scrolls by as much as most of the rows have moved. The browser's own anchoring would follow a
 * single row, even one that goes to the other end of the list.
 * @param {Rows} rows
 * @returns {void}
 */
function scrollBackTo(rows) {
  const tops = new Map(rows.length > 0 ? allRows() : []);
  const shifts = rows.map(([key, top]) => (tops.get(key) ?? NaN) - top).filter(Number.isFinite);
  const median = shifts.sort((a, b) => a - b)[Math.floor(shifts.length / 2)];
  if (median) {
    scrollBy(0, median);
  }
}

/**
 * @param {() => void} change
 * @returns {void}
 */
export function keepingRowsInView(change) {
  const rows = rowsInView();
  change();
  scrollBackTo(rows);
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
function savePlace() {
  const [focus] = [...focusable()].find(([, element]) => element === document.activeElement) ?? [];
  sessionStorage.setItem("redlatch " + location.href, JSON.stringify({ focus, scrollY, rows: rowsInView() }));
}

/**
 * The browser itself would put back only a number of pixels, at which other rows may be by now.
 * @param {PageTransitionEvent} event
 * @returns {void}
 */
function restorePlace(event) {
  const [arrival] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
  const saved = sessionStorage.getItem("redlatch " + location.href);
  history.scrollRestoration = "manual";
  if (saved && (event.persisted || arrival?.type === "reload" || arrival?.type === "back_forward")) {
    const { focus, scrollY, rows } = JSON.parse(saved);
    focusable().get(focus)?.focus({ preventScroll: true });
    scrollTo(0, scrollY);
    scrollBackTo(rows);
  }
}

// These are listeners, so that a browser which refuses storage stops nothing else.
addEventListener("pagehide", savePlace);
addEventListener("pageshow", restorePlace);
