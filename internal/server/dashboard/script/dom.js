// Building elements. Text enters the document only in `fill`, and only as text.

/** @typedef {Element | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | false | undefined>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined) element.setAttribute(name, String(value));
  }
  for (const child of children.flat()) {
    if (child) element.append(typeof child === "string" ? document.createTextNode(safe(child)) : child);
  }
  return element;
}

/** @param {string} tag @param {Attributes} attributes @param {...(Child | Child[])} children */
function html(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {...(Child | Child[])} children */
function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** A button that changes what is shown. @param {Attributes} attributes @param {() => void} press @param {...Child} label */
function button(attributes, press, ...label) {
  const element = html("button", { type: "button", ...attributes }, label);
  element.onclick = () => {
    press();
    redraw();
  };
  return element;
}

/** Makes parent hold children, keeping the nodes that it can, so that focus, selection and scrolling last. @param {Element} parent @param {Child[]} children */
function show(parent, children) {
  patchChildren(parent, html("div", {}, children));
}

/** @param {Element} parent @param {Element} wanted */
function patchChildren(parent, wanted) {
  const nodes = [...wanted.childNodes];
  nodes.forEach((node, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (old instanceof Element && node instanceof Element) patch(old, node);
    else if (old.textContent !== node.textContent) old.textContent = node.textContent;
  });
  while (parent.childNodes.length > nodes.length) parent.lastChild?.remove();
}

/** @param {Element} old @param {Element} wanted */
function patch(old, wanted) {
  if (old.hasAttribute("data-chart") || wanted.hasAttribute("data-chart")) {
    // What is inside is uPlot's.
    if (old.getAttribute("data-chart") !== wanted.getAttribute("data-chart")) old.replaceWith(wanted);
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (old instanceof HTMLElement && wanted instanceof HTMLElement) old.onclick = wanted.onclick;
  patchChildren(old, wanted);
}

/** @param {string} title @param {string} aside @param {...(Child | Child[])} body */
function card(title, aside, ...body) {
  return html("section", { class: "card" }, html("h3", {}, title, aside && html("small", {}, aside)), ...body);
}

/** Sets cards side by side where there is room. @param {...Child} cards */
function grid(...cards) {
  return html("div", { class: "grid" }, cards);
}

/** @param {string} text */
function empty(text) {
  return html("p", { class: "empty" }, text);
}

/** @param {string} tone a class, such as "bad" @param {string} text */
function toned(tone, text) {
  return html("span", { class: tone }, text);
}

/** A bar of parts, each with its class and its share of the whole. @param {string} label @param {[string, number][]} parts */
function meter(label, parts) {
  let x = 0;
  const rects = parts.map(([tone, share]) => {
    const width = 100 * Math.min(Math.max(share, 0), 1);
    x += width;
    return svg("rect", { class: tone, x: `${x - width}%`, width: `${width}%`, height: "100%" });
  });
  return svg("svg", { class: "meter", role: "img", "aria-label": label }, rects);
}
