// Plotly charts, of the kinds that draw without a GPU.

/** Plotly reads tags and entities in every label, so all users' text goes through this. */
const plain = (text) => String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const hover = (...lines) => lines.filter(Boolean).map(plain).join("<br>");

function axis(title, options = {}) {
  const style = { gridcolor: "#eef0f3", linecolor: GREY, zeroline: false, fixedrange: true, ticks: "", type: "linear" };
  return { title: { text: plain(title), font: { size: 11, color: MUTED }, standoff: 6 }, ...style, ...options };
}

/** An axis of names at 0, 1, 2…: as categories, Plotly would read some as numbers or dates, and merge equal ones. */
function namedAxis(title, names, options = {}) {
  const ticks = { tickvals: range(names.length), ticktext: names.map(plain) };
  return axis(title, { ...ticks, range: [-0.6, names.length - 0.4], showgrid: false, automargin: true, ...options });
}

const panelTitle = (text, x, y = 1) => ({
  text: plain(text),
  x,
  y,
  xref: "paper",
  yref: "paper",
  xanchor: "center",
  yanchor: "bottom",
  showarrow: false,
  font: { size: 12, color: INK },
});

/** The share of the width that one of several panels takes, with `gap` before all but the first. */
function across(index, count, gap) {
  const width = (1 - gap * (count - 1)) / count;
  return [index * (width + gap), Math.min(index * (width + gap) + width, 1)];
}

/** The names that a panel's traces and layout use for its axes. */
function axesOf(index) {
  const number = index ? index + 1 : "";
  return { xaxis: `x${number}`, yaxis: `y${number}`, x: `xaxis${number}`, y: `yaxis${number}` };
}

/** `onClick` gets the clicked point. The place's height is the layout's, or else its own. */
function chart(place, traces, layout, onClick) {
  if (layout.height) place.style.height = `${layout.height}px`;
  const shared = {
    width: place.clientWidth,
    height: place.clientHeight,
    font: { family: FONT, size: 11, color: INK },
    margin: { l: 52, r: 8, t: 24, b: 40 },
    showlegend: false,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    hovermode: "closest",
    hoverlabel: { bgcolor: INK, bordercolor: INK, align: "left", font: { family: FONT, color: "white", size: 12 } },
    dragmode: false,
  };
  const config = { displayModeBar: false, typesetMath: false, showTips: false };
  Plotly.react(place, traces, { ...shared, ...layout }, config);
  place.removeAllListeners("plotly_click");
  if (onClick) place.on("plotly_click", (event) => onClick(event.points[0]));
}

const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "x", "star"];

/** Each sample's batch as a symbol, if there are few enough, and the traces that put them in a legend. */
function batchMarks(nameOf, rows) {
  const names = [...new Set(rows.map(nameOf))].sort(naturally),
    marked = names.length > 1 && names.length <= SYMBOLS.length ? names : [];
  return {
    name: (row) => names.length > 1 && nameOf(row),
    symbol: (row) => SYMBOLS[marked.indexOf(nameOf(row))] ?? "circle",
    keys: marked.map((name, at) => legendEntry(clip(name, 16), { color: MUTED, symbol: SYMBOLS[at] })),
  };
}

const legendEntry = (name, marker) => ({
  type: "scatter",
  mode: "markers",
  x: [null],
  y: [null],
  name: plain(name),
  marker,
});
const sheetBatches = batchMarks((row) => batches?.levels[batches.codes[row]] ?? "", range(samples.length));

/** A dot for each of `rows` (samples), which says its sample, batch and value when hovered over. */
const sampleDots = (rows, values, color, batch, unit) => ({
  type: "scatter",
  mode: "markers",
  marker: { color, size: rows.length > 100 ? 4 : 6.5, opacity: 0.75, symbol: rows.map(batch.symbol) },
  hoverinfo: "text",
  showlegend: false,
  text: rows.map((row, at) => hover(samples[row], batch.name(row), Number(values[at].toPrecision(3)) + unit)),
});

/** A box and a dot for each of `rows` (samples), around `position`. `values` go with `rows`; null is left out. */
function strip(rows, values, position, colour, options = {}) {
  const { width = 0.55, scatter = 0.75, unit = "", sideways = false, batch = sheetBatches } = options;
  const known = rows.filter((_, index) => values[index] !== null),
    heights = values.filter((value) => value !== null);
  const [along, value] = sideways ? ["y", "x"] : ["x", "y"];
  return [
    {
      type: "box",
      [value]: heights,
      [`${along}0`]: position,
      orientation: sideways ? "h" : "v",
      width,
      boxpoints: false,
      line: { color: colour, width: 1 },
      fillcolor: `${colour}1f`,
      hoverinfo: "skip",
      whiskerwidth: 0,
      showlegend: false,
    },
    {
      ...sampleDots(known, heights, colour, batch, unit),
      [value]: heights,
      [along]: known.map((_, index) => position + scatter * width * jitter(index)),
    },
  ];
}

/**
 * Several plots in one chart, in as many lines as the place's width needs. Each has a `title`, `traces`, and its
 * axes `x` and `y`. `keys` are entries of the legend.
 */
function panelChart(place, plots, { least = 150, tall = 230, keys = [], onClick } = {}) {
  const columns = clamp(Math.floor(place.clientWidth / least), 1, Math.max(plots.length, 1)),
    lines = Math.ceil(plots.length / columns) || 1;
  const entries = [...keys, ...plots.flatMap(({ traces }) => traces.filter(({ showlegend }) => showlegend))],
    widths = entries.map(({ name }) => widthOf(name) + 36),
    room = place.clientWidth - 62;
  const legendLines =
    sum(widths) < room
      ? Math.sign(entries.length)
      : Math.ceil(entries.length / (Math.floor(room / Math.max(...widths)) || 1));
  const [top, between, height] = [26 + 24 * legendLines, 74, tall * lines],
    share = Math.min(1, (2.4 * least * columns) / place.clientWidth);
  const layout = {
    height: height + top,
    annotations: [],
    margin: { l: 54, r: 8, t: top, b: 44 },
    showlegend: keys.length > 0,
  };
  layout.legend = { orientation: "h", x: 0, y: 1, yref: "container", yanchor: "top" };
  const traces = plots.flatMap((plot, index) => {
    const { xaxis, yaxis, x, y } = axesOf(index);
    const domain = across(index % columns, columns, 56 / place.clientWidth).map((end) => end * share),
      band = across(lines - 1 - Math.floor(index / columns), lines, between / height);
    layout[x] = { ...plot.x, domain, anchor: yaxis, automargin: false };
    layout[y] = { ...plot.y, domain: band, anchor: xaxis };
    layout.annotations.push(panelTitle(plot.title, sum(domain) / 2, band[1]));
    return plot.traces.map((trace) => ({ showlegend: false, ...trace, xaxis, yaxis }));
  });
  chart(place, [...traces, ...keys], layout, onClick);
}

const lineTrace = (x, y, line) => ({ type: "scatter", mode: "lines", x, y, line, hoverinfo: "skip" });
const CHANCE = { color: GREY, width: 1, dash: "dash" };

/** The groups that `rows` (samples) fall into: each one's level, and the positions among `rows` of its members. */
function splitByGroup(rows) {
  const members = groups.levels.map(() => []);
  rows.forEach((row, index) => members[groups.codes[row]].push(index));
  return members
    .map((own, code) => ({
      level: groups.levels[code],
      colour: groups.colours[code],
      of: (values) => own.map((index) => values[index]),
      size: own.length,
    }))
    .filter((group) => group.size);
}
