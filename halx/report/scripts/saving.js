// Tables as TSV, and charts as SVG and PNG.

const SIMULATED = "Simulated data";
const DECIMAL = String.raw`[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?`;
// As in the run's own tables: what a spreadsheet would run gets an apostrophe, and text like a number gets quotes.
const FORMULA = new RegExp(String.raw`^'*(?!(?:${DECIMAL}|[+-]+)$)\s*[=+\-@]`),
  QUOTED = new RegExp(String.raw`^${DECIMAL}$|["\t\r\n]`);

function tsvCell(value) {
  if (typeof value !== "string") return String(value ?? "");
  const text = FORMULA.test(value) ? `'${value}` : value;
  return QUOTED.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function download(blob, name) {
  const link = html("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

function saveTable({ heads, lines }, name) {
  const marked = data.simulated
    ? [[...heads, "data"], ...lines.map((line) => [...line, "simulated"])]
    : [heads, ...lines];
  const text = marked.map((line) => line.map(tsvCell).join("\t") + "\n");
  download(new Blob(text, { type: "text/tab-separated-values" }), name);
}

/** Rows that are objects, as a table to save. */
const plainTable = (rows, heads = Object.keys(rows[0] ?? {})) => ({
  heads,
  lines: rows.map((row) => heads.map((head) => row[head])),
});

/** By element: what gives the table behind it, as it now stands. */
const savedTables = new Map();

/** The drawings, canvases and text in an element, each with its place on the screen. */
function piecesOf(node) {
  if (node.nodeType === Node.TEXT_NODE) {
    const span = new Range();
    span.selectNode(node);
    const { color, fontSize, fontWeight } = getComputedStyle(node.parentNode),
      area = span.getBoundingClientRect();
    const look = { fill: color, "font-size": fontSize, "font-weight": fontWeight };
    return node.data.trim() ? [[label(0, area.height / 2, node.data, look), area]] : [];
  }
  const area = node.getBoundingClientRect();
  if (node instanceof SVGSVGElement) {
    const copy = node.cloneNode(true);
    for (const unseen of copy.querySelectorAll(".draglayer, .hoverlayer")) unseen.remove();
    return [[copy, area]];
  }
  if (node instanceof HTMLCanvasElement) {
    const image = svg("image", { width: area.width, height: area.height, preserveAspectRatio: "none" });
    image.setAttributeNS("http://www.w3.org/1999/xlink", "xlink:href", node.toDataURL());
    return [[image, area]];
  }
  return [...node.childNodes].flatMap(piecesOf);
}

/** The words above a chart, with what its menus say in place of the controls. */
function titleOf(place) {
  const card = place.parentNode,
    heading = card.querySelector(":scope > :is(.title, h3)");
  const parts = [...(heading?.childNodes ?? []), card.querySelector(":scope > .axes")].filter(
    (node) => node && !node.matches?.(".choices, button, #search-note"),
  );
  const menus = [...card.querySelectorAll(":scope > h3 :not([hidden]) > select")].map(
    (node) => node.selectedOptions[0]?.text ?? "",
  );
  return [...parts.map((node) => node.title || node.textContent), ...menus]
    .map((text) => text.replace(/\s+/g, " ").trim())
    .filter(Boolean)
    .join(" · ");
}

/** One SVG of all that an element shows, however far it scrolls. Text stays text; only clouds of cells are pixels. */
function snapshot(place) {
  const { scrollLeft, scrollTop } = place;
  place.scrollTo(0, 0);
  const { left, top } = place.getBoundingClientRect(),
    pieces = piecesOf(place),
    title = titleOf(place);
  place.scrollTo(scrollLeft, scrollTop);
  const width = Math.ceil(Math.max(widthOf(title), 100, ...pieces.map(([, area]) => area.right - left))) + 16,
    height = Math.ceil(Math.max(0, ...pieces.map(([, area]) => area.bottom - top))) + 48;
  return svg(
    "svg",
    { width, height, viewBox: `0 0 ${width} ${height}`, "font-family": FONT },
    svg("rect", { width, height, fill: "white" }),
    label(8, 14, title),
    pieces.map(([piece, area]) =>
      svg("g", { transform: `translate(${area.left - left + 8} ${area.top - top + 28})` }, piece),
    ),
    data.simulated && label(width - 8, height - 10, SIMULATED, { ...END, fill: MUTED, "font-size": 11 }),
  );
}

const svgFile = (drawing) => new Blob([new XMLSerializer().serializeToString(drawing)], { type: "image/svg+xml" });

async function pngFile(drawing) {
  const image = html("img", { src: URL.createObjectURL(svgFile(drawing)) });
  await image.decode();
  // Three times the screen's pixels are about 300 to the inch, but browsers refuse very large canvases.
  const scale = Math.min(
    3,
    16_000 / Math.max(image.width, image.height),
    Math.sqrt(6e7 / (image.width * image.height)),
  );
  const canvas = html("canvas", { width: Math.round(scale * image.width), height: Math.round(scale * image.height) });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  URL.revokeObjectURL(image.src);
  return new Promise((done) => canvas.toBlob(done));
}

const SAVERS = {
  tsv: (place, name) => saveTable(savedTables.get(place)(), name),
  svg: (place, name) => download(svgFile(snapshot(place)), name),
  png: async (place, name) => download(await pngFile(snapshot(place)), name),
};

function startSaving() {
  for (const place of document.querySelectorAll(".chart, .figure, .listing")) {
    const kinds = [
      ...(place.matches(".listing, [data-tsv]") ? ["tsv"] : []),
      ...(place.matches(".listing") ? [] : ["svg", "png"]),
    ];
    const buttons = kinds.map((kind) => {
      const button = html("button", { "data-save": `${place.id}.${kind}`, title: "Save" }, kind.toUpperCase());
      return clickable(button, () => {
        refresh(panels.get(place));
        SAVERS[kind](place, `${data.study}_${place.id}.${kind}`);
      });
    });
    place.after(html("div", { class: "tools" }, data.simulated && html("small", {}, SIMULATED), buttons));
  }
}
