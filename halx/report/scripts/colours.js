// Colours, and their keys. Those of populations, groups and markers come with the data, as in the static figures.

const INK = "#1c2430";
const MUTED = "#626c79";
const LINE = "#e1e5ea";
const GREY = "#b4bcc6";
const ACCENT = "#17456e";
const { heat: HEAT, cells: GLOW } = data.colours;
const [BLUE, AMBER, GREEN, , , ORANGE] = data.colours.apart;

const rgb = (colour) => [1, 3, 5].map((start) => parseInt(colour.slice(start, start + 2), 16));

function inkOn(colour) {
  const [red, green, blue] = rgb(colour);
  return 0.3 * red + 0.59 * green + 0.11 * blue < 133 ? "white" : INK;
}

function blend(colours, share) {
  const position = share * (colours.length - 1),
    below = Math.min(Math.floor(position), colours.length - 2);
  const [from, to] = [rgb(colours[below]), rgb(colours[below + 1])];
  return from.map((value, channel) => Math.round(value + (to[channel] - value) * (position - below)));
}

const keyEntry = (width, mark, ...text) => html("span", {}, svg("svg", { width, height: 10 }, mark), text);
const dotKey = (colour, text) => keyEntry(10, svg("circle", { cx: 5, cy: 5, r: 5, fill: colour }), text);
const lineKey = (colour, dashes, text) =>
  keyEntry(22, svg("path", { d: "M0 5H22", stroke: colour, "stroke-width": 1.5, "stroke-dasharray": dashes }), text);
const colourKey = ({ levels, colours }) => levels.map((level, code) => dotKey(colours[code], level));

function rampKey(low, colours, high) {
  const steps = range(20).map((at) =>
    svg("path", { d: box(3 * at, 0, 3.5, 10), fill: `rgb(${blend(colours, at / 19)})` }),
  );
  const key = keyEntry(60, steps, high);
  key.prepend(low);
  return key;
}
