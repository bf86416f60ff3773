// Updates a DOM tree in place, so that a redraw keeps the focus, typed text and a click under way.

const HANDLERS = ["onclick", "onchange", "oninput", "onsubmit"];

export function patchChildren(parent, newChildren) {
  const idsToKeep = new Set(newChildren.map((child) => child.id).filter(Boolean));
  let cursor = parent.firstChild;
  for (const child of newChildren) {
    while (cursor && child.id && !idsToKeep.has(cursor.id)) cursor = removeNode(cursor);
    if (cursor?.nodeName === child.nodeName && cursor.id === child.id) {
      patchNode(cursor, child);
      cursor = cursor.nextSibling;
    } else {
      if (cursor && !idsToKeep.has(cursor.id)) cursor = removeNode(cursor);
      parent.insertBefore(child, cursor);
    }
    idsToKeep.delete(child.id);
  }
  while (cursor) cursor = removeNode(cursor);
}

function removeNode(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

function patchNode(node, source) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== source.data) node.data = source.data;
    return;
  }
  // An element with `markupKey` holds the server's markup, which changes only with the key.
  if (source.markupKey !== undefined) {
    if (node.markupKey !== source.markupKey) node.replaceChildren(...source.childNodes);
    node.markupKey = source.markupKey;
    return;
  }
  const { value, checked } = source;
  for (const name of new Set([...node.getAttributeNames(), ...source.getAttributeNames()])) {
    if (name === "open") continue; // The user decides whether <details> is open.
    if (!source.hasAttribute(name)) node.removeAttribute(name);
    else if (node.getAttribute(name) !== source.getAttribute(name)) {
      node.setAttribute(name, source.getAttribute(name));
    }
  }
  for (const name of HANDLERS) node[name] = source[name];
  patchChildren(node, [...source.childNodes]);
  const isTyping = node === document.activeElement && node.matches("[type=text], [type=number]");
  if (node.matches("input:not([type=file]), select") && !isTyping) {
    if (node.value !== value) node.value = value;
    if (checked !== undefined) node.checked = checked;
  }
}
