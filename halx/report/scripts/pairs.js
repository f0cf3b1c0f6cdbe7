// Any two markers against each other, for any population and sample, with the lines that cut them.

const PAIR_MARGIN = { l: 52, r: 8, t: 8, b: 42 },
  DENSITY_BINS = 64;
const PALE = "#d5d9df";
const CUTS = {
  gate: { colour: INK, dash: "solid", dashes: "none", text: "the tree’s gate" },
  pregate: { colour: ORANGE, dash: "solid", dashes: "none", text: "pre-gate" },
  threshold: { colour: MUTED, dash: "dash", dashes: "5 3", text: "between negative and positive, in the cohort" },
};

const pairChoice = () => ({ population: populationWithKey(state.population), sample: Number(state.sample) });

/** The lines across one marker's axis. Over all samples, a pre-gate is drawn at its lowest and highest. */
function cutsOn(marker, { population, sample }) {
  const threshold = data.thresholds[markers.indexOf(marker)];
  const bounds = data.events.pregates
    .filter((own) => own.marker === marker && (sample === ALL_SAMPLES || own.sample === samples[sample]))
    .map(({ at }) => at);
  return [
    ...(threshold === null ? [] : [{ kind: "threshold", at: threshold }]),
    ...[...new Set(bounds.length ? [Math.min(...bounds), Math.max(...bounds)] : [])].map((at) => ({
      kind: "pregate",
      at,
    })),
    ...treeSteps(population, sample)
      .filter((step) => step.marker === marker)
      .map(({ at }) => ({ kind: "gate", at })),
  ];
}

/** For each of these events, how crowded its neighbourhood is, from 0 to 255. */
function crowding(events, x, y) {
  const side = DENSITY_BINS + 2,
    weights = eventWeights(),
    bin = (event) => (1 + ((y[event] * DENSITY_BINS) >> 8)) * side + 1 + ((x[event] * DENSITY_BINS) >> 8);
  const grid = new Float32Array(side * side),
    around = [-side - 1, -side, -side + 1, -1, 0, 0, 1, side - 1, side, side + 1];
  for (const event of events) grid[bin(event)] += weights[event];
  const smooth = grid.map((_, at) => sum(around.map((offset) => grid[at + offset] ?? 0))),
    most = Math.max(...smooth);
  return (event) => Math.round(255 * (smooth[bin(event)] / most) ** 0.35);
}

const DENSITY = range(256).map((level) => pixelOf(blend(GLOW.slice(2), level / 255)));

function paintPair(canvas, { inside, others, removed }) {
  const { clientWidth: width, clientHeight: height } = canvas,
    painter = dotPainter(canvas),
    [x, y] = [state.across, state.up].map(levelsOf);
  // Each event is spread within its level, or the cloud would show a grid.
  function paint(events, size, colourOf) {
    for (const at of events)
      painter.dot(
        (width * (x[at] + ((at * 0.7548777) % 1))) / 256,
        height - (height * (y[at] + ((at * 0.5698403) % 1))) / 256,
        size,
        colourOf(at),
      );
  }
  const [pale, orange] = [PALE, REMOVED].map((colour) => pixelOf(rgb(colour))),
    crowded = crowding(inside, x, y);
  paint(others, dotSize(others.length), () => pale);
  paint(inside, Math.max(dotSize(inside.length), 1.5), (at) => DENSITY[crowded(at)]);
  if (state.removed) paint(removed, Math.min(dotSize(removed.length), 2), () => orange);
  painter.show();
}

function drawPair() {
  const choice = pairChoice(),
    { population, sample } = choice,
    events = eventsOf(population, sample),
    frame = byId("pair-axes");
  if (byId("population").value !== state.population) listPopulations(byId("population"));
  const count = inSample(countsOf(population), sample),
    where = sample === ALL_SAMPLES ? "all samples" : samples[sample];
  const size =
    count === null
      ? `not resolved in ${where}`
      : `${counted(count, "cell")}, ${percent(count / inSample(totals, sample))} of the cells in ${where}`;
  byId("pair-title").replaceChildren(populationTag(population), html("span", {}, size));
  byId("pair-cells").style.inset = ["t", "r", "b", "l"].map((side) => `${PAIR_MARGIN[side]}px`).join(" ");
  byId("pair-cells").style.width = `${frame.clientWidth - PAIR_MARGIN.l - PAIR_MARGIN.r}px`;
  byId("pair-cells").style.height = `${frame.clientHeight - PAIR_MARGIN.t - PAIR_MARGIN.b}px`;
  paintPair(byId("pair-cells"), events);

  const cuts = [
    ["x", "y", state.across],
    ["y", "x", state.up],
  ].flatMap(([own, other, marker]) =>
    cutsOn(marker, choice).map(({ kind, at }) => ({
      type: "line",
      name: kind,
      [`${own}0`]: at,
      [`${own}1`]: at,
      [`${other}ref`]: "paper",
      [`${other}0`]: 0,
      [`${other}1`]: 1,
      line: { color: CUTS[kind].colour, width: 1.3, dash: CUTS[kind].dash },
    })),
  );
  const side = (marker) =>
    axis(`${clip(marker, 40)}, transformed`, {
      range: [...data.events.markers[marker].limits],
      showgrid: false,
      showline: true,
      mirror: true,
      ticks: "outside",
    });
  const clear = "rgba(0,0,0,0)";
  chart(frame, [], {
    margin: { ...PAIR_MARGIN, autoexpand: false },
    paper_bgcolor: clear,
    plot_bgcolor: clear,
    xaxis: side(state.across),
    yaxis: side(state.up),
    shapes: cuts,
  });
  const lines = Object.entries(CUTS).filter(([kind]) => cuts.some(({ name }) => name === kind));
  byId("pair-key").replaceChildren(
    rampKey(`${events.inside.length.toLocaleString("en")} drawn: sparse`, GLOW.slice(2), "dense"),
    dotKey(PALE, "other cells"),
    ...(state.removed ? [dotKey(REMOVED, "removed by pre-gates")] : []),
    ...lines.map(([, { colour, dashes, text }]) => lineKey(colour, dashes, text)),
  );
}

/** Options for these populations, by source. */
const populationOptions = (listed) =>
  countedSources.flatMap((source) => {
    const own = listed.filter(({ method }) => method === source.method);
    const options = own.map((population) => option(keyOf(population), clip(labelOf(population), 90)));
    return own.length ? optionGroup(`${capitalised(source.noun)}s`, options) : [];
  });

/** The clusters at the chosen depth, and every other source's populations. */
function listPopulations(select) {
  const others = countedSources.flatMap(({ method, populations }) =>
    method === data.clustered ? [] : Object.values(populations),
  );
  const listed = new Set([clusters[ROOT], ...state.depth.shown, pairChoice().population, ...others]);
  select.replaceChildren(...populationOptions([...listed]));
  select.querySelector("option").text = "All cells";
  showControl("population");
}

/** A population on the markers that tell it best, starting with `first`. */
function pairFor(population, first = []) {
  const [across, up = across] = new Set([...first, ...tellingMarkers(population)]);
  return { population: keyOf(population), across, up };
}

function showCells(population, first) {
  update(pairFor(population, first));
  goTo("cells");
}

function startPairs() {
  const { population, across, up } = pairFor(state.cluster);
  byId("sample").append(option(ALL_SAMPLES, "All samples"), ...samples.map((name, row) => option(row, name)));
  for (const id of ["across", "up"]) byId(id).append(...markerOptions());
  for (const [key, value] of Object.entries({ population, across, up, sample: String(ALL_SAMPLES), removed: false }))
    control(key, key, value);
  linked.population = [String, (key) => populationWithKey(key) && key];
  clickable(byId("its-cells"), () => showCells(state.cluster));
  panel("population", ["depth", "names"], listPopulations);
  panel("pair", ["population", "sample", "across", "up", "removed", "names"], drawPair);
  panel("strategy", ["population", "sample"], drawStrategy);
}
