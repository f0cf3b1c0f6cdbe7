// The samples side by side: their map, their markers' densities, and each gate on their events.

const TILES_AT_ONCE = 32;

function drawSampleMap(place) {
  const { x, y, reasons } = data.quality;
  const traces = splitByGroup(range(samples.length)).map((group) => {
    const rows = group.of(range(samples.length));
    return {
      type: "scatter",
      mode: "markers+text",
      name: plain(group.level),
      x: group.of(x),
      y: group.of(y),
      text: rows.map((row) => (suspect(row) ? plain(clip(samples[row], 16)) : "")),
      textposition: "top center",
      cliponaxis: false,
      marker: { color: group.colour, size: 8, line: { color: INK, width: rows.map((row) => 2 * suspect(row)) } },
      hoverinfo: "text",
      hovertext: rows.map((row) => hover(samples[row], batches?.levels[batches.codes[row]], reasons[row])),
    };
  });
  chart(place, traces, {
    showlegend: traces.length > 1,
    xaxis: axis("MDS 1"),
    yaxis: axis("MDS 2", { scaleanchor: "x" }),
  });
}

function drawDensities(place) {
  const { markers: names, limits, bins, rows, heights } = data.quality.densities,
    [low, high] = limits[state.density],
    all = unpack(heights[state.density]),
    x = range(bins).map((bin) => low + ((bin + 0.5) * (high - low)) / bins);
  // One trace for each colour, with gaps between its samples: a trace for each sample is slow.
  const byColour = Map.groupBy(range(rows.length), (at) =>
    suspect(rows[at]) ? INK : groups.colours[groups.codes[rows[at]]],
  );
  const traces = [...byColour].map(([color, own]) => ({
    ...lineTrace(
      own.flatMap(() => [...x, null]),
      own.flatMap((at) => [...all.subarray(at * bins, (at + 1) * bins), null]),
      { color, width: color === INK ? 1.8 : 0.8 },
    ),
    hoverinfo: "text",
    text: own.flatMap((at) => Array(bins + 1).fill(hover(samples[rows[at]], data.quality.reasons[rows[at]]))),
  }));
  chart(place, traces, {
    xaxis: axis(`${clip(names[state.density], 30)}, transformed`),
    yaxis: axis("Density (square root)", { showticklabels: false, rangemode: "tozero" }),
  });
}

/** A large cohort's samples are shown some at a time. */
const tilePages = range(Math.ceil(samples.length / TILES_AT_ONCE)).map((page) =>
  byBatch.slice(page * TILES_AT_ONCE, (page + 1) * TILES_AT_ONCE),
);

function pageMenu(id, key) {
  menu(
    id,
    key,
    tilePages.map((rows) => `${samples[rows[0]]} to ${samples[rows.at(-1)]}`),
  );
  if (byId(id)) byId(id).parentNode.hidden = tilePages.length < 2;
}

function drawPregate(place) {
  const drawn = data.quality.tiles[state.pregate];
  byId("pregate-axes").textContent =
    `Across: ${drawn.axes[0]}. Up: ${drawn.axes[1]}. Removed events are orange, and given as a share of the file.`;
  place.replaceChildren(...tilePages[state.pregatePage].map((row) => pregateTile(drawn, row, samples[row])));
}

function drawLabGate(place) {
  const { method, tiles } = data.labGates,
    gate = populationOf({ method, cluster: state.labGate }),
    { axes } = tiles[state.labGate];
  byId("lab-gate-axes").textContent = `Across: ${axes[0]}. Up: ${axes[1]}. Cells in the gate are green.`;
  place.replaceChildren(...tilePages[state.labGatePage].map((row) => labGateTile(gate, row, samples[row])));
}

function startSamples() {
  const { densities, tiles } = data.quality,
    titles = (drawn = []) => drawn.map(({ gate }) => gate);
  panel("sample-map", [], drawSampleMap);
  menu("density-marker", "density", densities.markers);
  panel("densities", ["density"], drawDensities);
  menu("pregate", "pregate", titles(tiles));
  pageMenu("pregate-page", "pregatePage");
  panel("pregate-tiles", ["pregate", "pregatePage"], drawPregate);
  menu("lab-gate", "labGate", titles(data.labGates?.tiles));
  pageMenu("lab-gate-page", "labGatePage");
  panel("lab-gate-tiles", ["labGate", "labGatePage"], drawLabGate);
  const columns = [POPULATION, ["Reason", (row) => row.reason], ["Samples", (row) => clip(row.samples, 60)]];
  const plain = ({ method, cluster, samples: own, reason }) =>
    withName({ method, cluster, name: "", samples: own, reason });
  panel("one-subject", ["names"], (place) => table(place, oneSubject, columns, { first: 6, plain }));
}
