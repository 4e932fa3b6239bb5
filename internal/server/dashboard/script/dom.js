// DOM helpers. Strings enter the document only through `populate`, and only as text nodes.

/** @typedef {Element | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | false | undefined>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
function populate(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined) element.setAttribute(name, String(value));
  }
  for (const child of children.flat()) {
    if (child) element.append(typeof child === "string" ? document.createTextNode(escapeControls(child)) : child);
  }
  return element;
}

/** @param {string} tag @param {Attributes} attributes @param {...(Child | Child[])} children */
function html(tag, attributes, ...children) {
  return populate(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {...(Child | Child[])} children */
function svg(tag, attributes, ...children) {
  return populate(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * A button that redraws the page after onClick.
 * @param {Attributes} attributes @param {() => void} onClick @param {...Child} label
 */
function button(attributes, onClick, ...label) {
  const element = html("button", { type: "button", ...attributes }, label);
  element.onclick = () => {
    onClick();
    redraw();
  };
  return element;
}

/**
 * Sets the children of parent. It reuses nodes where it can, to preserve focus, selection and scrolling.
 * @param {Element} parent @param {Child[]} children
 */
function render(parent, children) {
  patchChildren(parent, html("div", {}, children));
}

/** @param {Element} parent @param {Element} next */
function patchChildren(parent, next) {
  const nodes = [...next.childNodes];
  nodes.forEach((node, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (old instanceof Element && node instanceof Element) patch(old, node);
    else if (old.textContent !== node.textContent) old.textContent = node.textContent;
  });
  while (parent.childNodes.length > nodes.length) parent.lastChild?.remove();
}

/** @param {Element} old @param {Element} next */
function patch(old, next) {
  if (old.hasAttribute("data-chart") || next.hasAttribute("data-chart")) {
    // uPlot owns the children.
    if (old.getAttribute("data-chart") !== next.getAttribute("data-chart")) old.replaceWith(next);
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!next.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (old instanceof HTMLElement && next instanceof HTMLElement) old.onclick = next.onclick;
  patchChildren(old, next);
}

/** @param {string} title @param {string} subtitle @param {...(Child | Child[])} body */
function card(title, subtitle, ...body) {
  return html("section", { class: "card" }, html("h3", {}, title, subtitle && html("small", {}, subtitle)), ...body);
}

/** Lays cards out side by side where there is room. @param {...Child} cards */
function grid(...cards) {
  return html("div", { class: "grid" }, cards);
}

/** @param {...Child} content */
function emptyMessage(...content) {
  return html("p", { class: "empty" }, content);
}

/** @param {string} tone a colour class, such as "bad" @param {string} text */
function colored(tone, text) {
  return html("span", { class: tone }, text);
}

/**
 * A stacked bar.
 * @param {string} label
 * @param {[string, number][]} parts each has a colour class and its share of the whole
 */
function meter(label, parts) {
  let x = 0;
  const rects = parts.map(([tone, share]) => {
    const width = 100 * Math.min(Math.max(share, 0), 1);
    x += width;
    return svg("rect", { class: tone, x: `${x - width}%`, width: `${width}%`, height: "100%" });
  });
  return svg("svg", { class: "meter", role: "img", "aria-label": label }, rects);
}
