// Quality control. Samples are in order of batch, then group.

const suspect = (row) => data.quality.reasons[row] !== "";
const byBatch = range(samples.length).sort(
  (one, other) => inBatchOrder(one, other) || groups.codes[one] - groups.codes[other],
);

/** Stacked bars, one for each sample. A layer's `values` are by sample, and null where it has none. */
function sampleBars(place, layers, title, unit) {
  const traces = layers.map(({ name, colour, values }) => {
    const x = range(samples.length).filter((at) => values[byBatch[at]] !== null),
      rows = x.map((at) => byBatch[at]);
    return {
      type: "bar",
      name: plain(name),
      x,
      y: rows.map((row) => values[row]),
      marker: { color: colour },
      hoverinfo: "text",
      width: samples.length > 200 ? 1 : 0.8,
      hovertext: rows.map((row) =>
        hover(samples[row], batches?.levels[batches.codes[row]], `${name}: ${values[row].toLocaleString("en")}${unit}`),
      ),
    };
  });
  const starts = range(samples.length).filter(
    (at) => at && batches && batches.codes[byBatch[at]] !== batches.codes[byBatch[at - 1]],
  );
  const shapes = starts.slice(0, starts.length < 30 ? undefined : 0).map((at) => ({
    type: "line",
    x0: at - 0.5,
    x1: at - 0.5,
    yref: "paper",
    y0: 0,
    y1: 1,
    line: { color: INK, width: 0.7 },
  }));
  const names = samples.length * 13 < place.clientWidth ? byBatch.map((row) => clip(samples[row], 14)) : [];
  const label =
    counted(samples.length, "sample") +
    (batches ? ", in order of batch" : "") +
    (names.length ? "" : "; hover for names");
  const doubted = byBatch.filter(suspect);
  const marks = {
    type: "scatter",
    mode: "markers",
    name: "flagged",
    showlegend: false,
    cliponaxis: false,
    x: doubted.map((row) => byBatch.indexOf(row)),
    y: doubted.map((row) => sum(layers.map(({ values }) => values[row]))),
    marker: { symbol: "arrow-down", size: 10, color: INK },
    hoverinfo: "text",
    hovertext: doubted.map((row) =>
      hover(samples[row], counted(data.quality.cells[row], "cell"), data.quality.reasons[row]),
    ),
  };
  chart(place, [...traces, marks], {
    barmode: "stack",
    showlegend: layers.length > 1,
    shapes,
    xaxis: namedAxis(label, names, {
      range: [-0.7, samples.length - 0.3],
      showticklabels: names.length > 0,
      tickfont: { size: 10 },
    }),
    yaxis: axis(title, { rangemode: "nonnegative", automargin: true }),
  });
}

const groupLayers = (values) =>
  groups.levels.map((name, code) => ({
    name,
    colour: groups.colours[code],
    values: values.map((value, row) => (groups.codes[row] === code ? value : null)),
  }));

function drawBatches(place) {
  const traces = splitByGroup(range(samples.length)).map((group) => {
    const own = group.of(batches.codes),
      y = batches.levels.map((_, code) => own.filter((other) => other === code).length);
    return {
      type: "bar",
      name: plain(group.level),
      y,
      marker: { color: group.colour },
      hoverinfo: "text",
      hovertext: batches.levels.map((batch, code) => hover(batch, `${group.level}: ${y[code]}`)),
    };
  });
  const xaxis = namedAxis(
    "Batch",
    batches.levels.map((level) => clip(level, 14)),
    { showticklabels: batches.levels.length <= 40 },
  );
  chart(place, traces, { barmode: "stack", bargap: 0.4, showlegend: traces.length > 1, xaxis, yaxis: axis("Samples") });
}

function drawFlagged(place) {
  const columns = [
    POPULATION,
    ["Batch", (row) => row.batch],
    ["Its share, with batches weighted equally", (row) => percent(row.share)],
  ];
  table(place, flagged, columns, { first: 6, plain: withName });
}

const sampleRecord = (row) => ({
  sample: samples[row],
  events: data.quality.events[row],
  cells: data.quality.cells[row],
  outlier_percent: data.quality.outliers[row],
  reason: data.quality.reasons[row],
});

function drawFlaggedSamples(place) {
  const columns = [
    ["Sample", (row) => samples[row]],
    ["Cells", (row) => data.quality.cells[row].toLocaleString("en")],
    ["Reason", (row) => html("span", { class: "wraps" }, data.quality.reasons[row])],
  ];
  table(place, range(samples.length).filter(suspect), columns, { plain: sampleRecord });
}

function drawAlignment(place) {
  const { batches: levels, levels: x, values } = data.quality.alignment,
    colours = levels.map((level) => batches?.colours[batches.levels.indexOf(level)]);
  const layout = { showlegend: true, legend: {}, annotations: [], yaxis: axis("Transformed intensity") };
  const traces = ["Before", "After"].flatMap((stage, side) => {
    const axes = axesOf(side),
      domain = across(side, 2, 0.04);
    layout[axes.x] = axis("Percentile of the population’s cells", { domain, anchor: "y" });
    layout.annotations.push(panelTitle(stage, sum(domain) / 2));
    return values[state.aligned][side].map((y, batch) => ({
      type: "scatter",
      mode: "lines",
      x,
      y,
      xaxis: axes.xaxis,
      name: plain(clip(levels[batch], 20)),
      legendgroup: String(batch),
      showlegend: !side,
      line: { color: colours[batch], width: 1.6 },
      hoverinfo: "text",
      text: hover(levels[batch]),
    }));
  });
  chart(place, traces, layout);
}

function startQuality() {
  const { cells: kept, outliers, losses, alignment } = data.quality;
  panel("cells-kept", [], (place) => sampleBars(place, groupLayers(kept), "Cells after pre-gates", " cells"));
  panel("outliers", [], (place) => sampleBars(place, groupLayers(outliers), "% of cells", "%"));
  const removed = losses.map(({ gate, colour, percent: values }) => ({ name: gate, colour, values }));
  panel("losses", [], (place) => sampleBars(place, removed, "% of events removed", "%"));
  panel("batches", [], drawBatches);
  panel("flagged", ["names"], drawFlagged);
  panel("flagged-samples", [], drawFlaggedSamples);
  savedTables.set(byId("cells-kept"), () => plainTable(byBatch.map(sampleRecord)));
  if (alignment) menu("aligned-marker", "aligned", alignment.titles);
  panel("alignment", ["aligned"], drawAlignment);
}
