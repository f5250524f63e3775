// @ts-check
// This changes the page into a newer rendering of itself, and leaves each node alone that is in both.

/** @returns {Node[]} The nodes that the viewer is using: the two ends of the selection, and the focus. */
function nodesInUse() {
  const selection = getSelection();
  const ends = selection && !selection.isCollapsed ? [selection.anchorNode, selection.focusNode] : [];
  return [...ends, document.activeElement].filter((node) => node !== null);
}

/**
 * @param {Node} node
 * @returns {string} What the node is known by in each rendering. Only its first class counts, since the others tell its state.
 */
function keyOf(node) {
  if (!(node instanceof Element)) {
    return node.nodeName;
  }
  return `${node.nodeName} ${node.getAttribute("data-key") ?? node.getAttribute("href") ?? (node.id || node.classList[0])}`;
}

/**
 * Replaces only what differs, so that a selection in the rest of the text stays.
 * @param {CharacterData} shown
 * @param {string} text
 * @returns {void}
 */
function patchText(shown, text) {
  const old = shown.data;
  const shorter = Math.min(old.length, text.length);
  let head = 0;
  let tail = 0;
  while (head < shorter && old[head] === text[head]) {
    head++;
  }
  while (head + tail < shorter && old.at(-1 - tail) === text.at(-1 - tail)) {
    tail++;
  }
  shown.replaceData(head, old.length - head - tail, text.slice(head, text.length - tail));
}

/**
 * @param {Element} shown
 * @param {Element} fresh
 * @returns {void}
 */
function patchAttributes(shown, fresh) {
  for (const name of shown.getAttributeNames().filter((name) => !fresh.hasAttribute(name))) {
    shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) {
      shown.setAttribute(name, value);
    }
  }
}

/**
 * Puts a node in its place. The browser drops a selection or a focus in a node that moves, so both are put back.
 * @param {Element} parent
 * @param {Node} node
 * @param {Node | null} before
 * @returns {void}
 */
function move(parent, node, before) {
  const selection = getSelection();
  const { anchorNode, anchorOffset = 0, focusNode, focusOffset = 0 } = selection ?? {};
  const focused = document.activeElement;
  const hasEnd = anchorNode && focusNode && (node.contains(anchorNode) || node.contains(focusNode));
  parent.insertBefore(node, before);
  if (focused instanceof HTMLElement && node.contains(focused)) {
    focused.focus({ preventScroll: true });
  }
  if (hasEnd) {
    selection?.setBaseAndExtent(anchorNode, anchorOffset, focusNode, focusOffset);
  }
}

/**
 * @param {Element} shown
 * @param {Element} fresh
 * @param {Node[]} inUse
 * @returns {void}
 */
function patchChildren(shown, fresh, inUse) {
  /** @type {Map<string, ChildNode[]>} Siblings with the same key are paired in their order. */
  const unpaired = new Map();
  for (const child of shown.childNodes) {
    const key = keyOf(child);
    unpaired.set(key, unpaired.get(key) ?? []);
    unpaired.get(key)?.push(child);
  }
  const pairs = Array.from(fresh.childNodes, (wanted) => ({ wanted, old: unpaired.get(keyOf(wanted))?.shift() }));

  /** @type {Set<Node>} What has gone stays for as long as the viewer uses it, and is marked. */
  const gone = new Set();
  for (const child of [...unpaired.values()].flat()) {
    if (child instanceof Element && inUse.some((node) => child.contains(node))) {
      child.setAttribute("data-gone", "");
      gone.add(child);
    } else {
      child.remove();
    }
  }

  let next = shown.firstChild;
  for (const { wanted, old } of pairs) {
    while (next && gone.has(next)) {
      next = next.nextSibling;
    }
    if (old === next) {
      next = old.nextSibling;
    } else if (old) {
      move(shown, old, next);
    } else {
      shown.insertBefore(wanted, next);
    }
    if (old) {
      patchNode(old, wanted, inUse);
    }
  }
}

/**
 * @param {Node} shown
 * @param {Node} fresh
 * @param {Node[]} inUse
 * @returns {void}
 */
function patchNode(shown, fresh, inUse) {
  if (shown instanceof Element && fresh instanceof Element) {
    patchAttributes(shown, fresh);
    patchChildren(shown, fresh, inUse);
  } else if (shown instanceof CharacterData && shown.data !== fresh.nodeValue) {
    patchText(shown, fresh.nodeValue ?? "");
  }
}

/**
 * @param {Element} shown
 * @param {Element} fresh It is used up.
 * @returns {void}
 */
export function patch(shown, fresh) {
  patchNode(shown, fresh, nodesInUse());
}
