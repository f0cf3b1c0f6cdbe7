// Elements and numbers. Users' text reaches the page only as text nodes, never as markup.

const data = JSON.parse(document.getElementById("data").textContent);
const FONT = getComputedStyle(document.body).fontFamily;

const byId = (id) => document.getElementById(id);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const range = (length) => Array.from({ length }, (_, index) => index);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const clip = (text, longest) => (text.length > longest ? text.slice(0, longest - 1) + "…" : text);
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const fixed = (value, decimals = 2) => (value === null ? "" : value.toFixed(decimals).replace("-", "−"));
const percent = (fraction) =>
  fraction === null ? "" : `${Number((100 * fraction).toPrecision(fraction < 0.01 ? 2 : 3))}%`;
const qValue = (q) => (q === null ? "" : q < 1e-4 ? q.toExponential(1) : q.toFixed(q < 0.01 ? 4 : 3));
const capitalised = (text) => text[0].toUpperCase() + text.slice(1);
const naturally = new Intl.Collator("en", { numeric: true }).compare;
const largest = (items, size) => items.reduce((best, item) => (size(item) > size(best) ? item : best));
/** At most `count` of the items, evenly spaced. */
const spread = (items, count) =>
  items.length > count ? range(count).map((at) => items[Math.floor((at * items.length) / count)]) : items;
/** Offsets between −0.5 and 0.5, spread evenly. */
const jitter = (index) => ((index * 0.618034 + 0.5) % 1) - 0.5;

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(2).filter((child) => child || child === 0));
  return node;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Make a node answer to a click, and to Enter. */
function clickable(node, act) {
  node.addEventListener("click", act);
  if (node instanceof HTMLButtonElement) return node;
  node.setAttribute("tabindex", 0);
  node.addEventListener("keydown", (event) => event.key === "Enter" && act());
  return node;
}

/** Where the mouse is within a node. */
function pointIn(node, event) {
  const { left, top } = node.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

/** Show what `describe(event)` says of the point under the mouse, if anything. */
function withTooltip(node, describe) {
  const tip = byId("tooltip");
  node.addEventListener("mouseleave", () => (tip.hidden = true));
  node.addEventListener("mousemove", (event) => {
    tip.textContent = describe(event) ?? "";
    tip.hidden = !tip.textContent;
    tip.style.left = `${clamp(innerWidth - tip.offsetWidth - 20, 0, event.clientX + 14)}px`;
    tip.style.top = `${event.clientY + 14}px`;
  });
}

const ruler = html("canvas").getContext("2d");
ruler.font = `12px ${FONT}`;
const widthOf = (text) => ruler.measureText(text).width;

/** As much of a text as fits in this many pixels. */
function fitted(text, room, size = 12) {
  const width = (widthOf(text) * size) / 12;
  return width <= room ? text : clip(text, Math.max(Math.floor((text.length * room) / width) - 1, 2));
}

/** Text in a drawing. Drawings are styled by attributes, so that they look the same once saved. */
const label = (x, y, text, look = {}) =>
  svg("text", { x, y, dy: "0.35em", "font-size": 12, fill: INK, ...look }, String(text));
const END = { "text-anchor": "end" },
  MIDDLE = { "text-anchor": "middle" };
const upward = (x, y, text, look = {}) => label(x, y, text, { transform: `rotate(-90 ${x} ${y})`, ...look });
const box = (x, y, width, height) => `M${x} ${y}h${width}v${height}h${-width}z`;

/** A typed array, from base 64. */
function unpack(text, Type = Uint8Array) {
  if (Uint8Array.fromBase64) return new Type(Uint8Array.fromBase64(text).buffer);
  const characters = atob(text),
    bytes = new Uint8Array(characters.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = characters.charCodeAt(index);
  return new Type(bytes.buffer);
}

/** A function that works out its answer for each argument once. */
function remembered(compute) {
  const known = new Map();
  return (key) => known.get(key) ?? known.set(key, compute(key)).get(key);
}
