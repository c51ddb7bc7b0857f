// Everything reaches the page as text nodes, so no name or error can become markup.

/** @typedef {Record<string, string | number>} Attributes */

/**
 * @param {string} id
 * @returns {HTMLElement}
 */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/**
 * Leaves unchanged text alone, so that it is not announced again and a selection survives.
 * @param {string} id
 * @param {string} text
 */
export function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

/**
 * @param {string} id
 * @param {Element[]} children
 */
export function setChildren(id, children) {
  const present = byId(id).children;
  const same = present.length === children.length && children.every((child, index) => child.isEqualNode(present.item(index)));
  if (!same) byId(id).replaceChildren(...children);
}

/** @param {string} namespace */
function maker(namespace) {
  /** @type {(tag: string, attributes?: Attributes, ...children: (Node | string)[]) => Element} */
  return (tag, attributes = {}, ...children) => {
    const element = document.createElementNS(namespace, tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
    element.append(...children);
    return element;
  };
}

export const html = maker("http://www.w3.org/1999/xhtml");
export const svg = maker("http://www.w3.org/2000/svg");

/**
 * @param {string} tone a `data-state` of the style sheet
 * @param {string} text
 */
export const badge = (tone, text) => html("span", { class: "badge", "data-state": tone }, text);

/** @param {number} value */
export const count = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });

/** @param {number} seconds */
export function span(seconds) {
  if (seconds < 120) return `${Math.max(0, Math.round(seconds))}\u00a0s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)}\u00a0min` : `${Math.round(seconds / 3600)}\u00a0h`;
}
