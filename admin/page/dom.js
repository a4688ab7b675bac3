// Everything on the page is made here, from elements and text nodes. Nothing is ever parsed as markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const span = (classes, ...children) => html("span", { class: classes }, children);

export const note = (text) => html("p", { class: "note" }, text);

// A column is a heading, the classes of its cells, and a function from a row to its content.
export function table(columns, rows) {
  return html("table", {},
    html("thead", {}, html("tr", {}, columns.map(([title, classes]) => html("th", { class: classes, scope: "col" }, title)))),
    html("tbody", {}, rows.map((row) => html("tr", {}, columns.map(([, classes, cell]) => html("td", { class: classes }, cell(row)))))));
}

// show changes only what differs, so that a selection, a scroll position or a tooltip outlasts a refresh.
export function show(id, ...children) {
  patchChildren(document.getElementById(id), html("div", {}, children));
}

function patchChildren(shown, wanted) {
  const children = [...wanted.childNodes];
  while (shown.childNodes.length > children.length) {
    shown.lastChild.remove();
  }
  children.forEach((child, i) => (i < shown.childNodes.length ? patch(shown.childNodes[i], child) : shown.append(child)));
}

function patch(shown, wanted) {
  if (shown.isEqualNode(wanted)) {
    return;
  }
  if (shown.nodeName !== wanted.nodeName || shown.nodeType === Node.TEXT_NODE) {
    shown.replaceWith(wanted);
    return;
  }
  for (const name of shown.getAttributeNames().filter((name) => !wanted.hasAttribute(name))) {
    shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    shown.setAttribute(name, value);
  }
  patchChildren(shown, wanted);
}
