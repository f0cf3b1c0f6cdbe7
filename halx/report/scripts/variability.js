// The variance components of one source's populations, at one depth.

const COMPONENTS = [
  ["var_centre", "Centre", AMBER],
  ["var_subject", "Subject", BLUE],
  ["var_residual", "Residual", GREY],
];

/** The source that a row of the variance components comes from. A table of counts is none. */
const varyingSource = (row) =>
  Object.values(data.sources).find(
    ({ method, part_of, kind }) => (part_of || method) === row.method && kind === row.kind,
  );
const varyingPopulation = (row) => varyingSource(row)?.populations?.[row.cluster];

/** The sets of rows to choose between, by title: each depth of the clusters is one, and the main depth comes first. */
function varyingSets() {
  const sets = new Map(),
    add = (title, row) => (sets.get(title) ?? sets.set(title, []).get(title)).push(row);
  const rows = records(data.variability).sort(
    (one, other) =>
      (other.var_centre === null) - (one.var_centre === null) ||
      other.var_centre - one.var_centre ||
      one.samples - other.samples,
  );
  for (const { depth, main, clusters: ids } of new Set([mainDepth, ...data.depths]))
    for (const row of rows)
      if (row.method === data.clustered && ids.includes(row.cluster))
        add(`Clusters at ${depth}${main ? " ★" : ""}`, row);
  for (const row of rows.filter(({ method }) => method !== data.clustered))
    add(varyingSource(row) ? `${capitalised(varyingSource(row).noun)}s` : "Table of counts", row);
  return sets;
}

function drawVariances(place, rows) {
  const width = place.clientWidth,
    left = Math.min(0.5 * width, 420),
    total = (row) => sum(COMPONENTS.map(([column]) => row[column]));
  const scale = (width - left - 50) / (Math.max(...rows.map(total)) || 1),
    small = { fill: MUTED, "font-size": 11 };
  const lines = rows.map((row, index) => {
    const y = 20 * index + 10,
      population = varyingPopulation(row);
    let x = left;
    const bars = COMPONENTS.map(([column, name, fill]) => {
      x += scale * row[column];
      return svg(
        "rect",
        { x: x - scale * row[column], y: y - 7, width: scale * row[column], height: 14, fill },
        svg("title", {}, `${name}: ${row[column]}`),
      );
    });
    const note =
      row.var_residual === null
        ? `Not fitted: in ${row.samples} of ${row.samples + row.left_out} samples. ${row.note}`
        : `${fixed(total(row))} ${row.note}`;
    return svg(
      "g",
      { class: "variance" },
      population ? drawnTag(population, 0, y, left - 6) : label(0, y, fitted(row.population, left - 6)),
      row.var_residual !== null && bars,
      label(x + 4, y, fitted(note, width - x, 11), small),
      svg("title", {}, `${population?.name ?? row.population}\n${note}`),
    );
  });
  const key = html(
    "div",
    { class: "key pinned" },
    COMPONENTS.map(([, name, colour]) => dotKey(colour, name)),
    html("span", {}, "The number is their sum"),
  );
  place.replaceChildren(key, svg("svg", { width, height: 20 * rows.length }, lines));
}

function startVariability() {
  const sets = varyingSets(),
    chosen = () => [...sets.values()][state.varying];
  menu("varying", "varying", [...sets.keys()]);
  savedTables.set(byId("variances"), () =>
    plainTable(chosen().map((row) => ({ ...row, population: varyingPopulation(row)?.name ?? row.population }))),
  );
  panel("variances", ["varying", "names"], (place) => drawVariances(place, chosen()));
}
