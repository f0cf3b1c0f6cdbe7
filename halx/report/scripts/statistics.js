// The three tables of tests, each row with its own samples; and AUC against cv-score.

/** An estimate and its interval, on a line from `low` to `high` with a tick at `nothing`. */
function estimateCell(test, [low, nothing, high]) {
  const estimate = estimateOf(test);
  if (estimate === null) return html("small", {}, "untested");
  const x = (value) => 4 + (62 * (clamp(value ?? estimate, low, high) - low)) / (high - low),
    colour = isSignificant(test) ? ACCENT : "#98a2ae";
  const bar = svg(
    "svg",
    { class: "interval", width: 70, height: 14 },
    svg("path", { d: `M4 7H66`, stroke: LINE }),
    svg("path", { d: `M${x(nothing)} 1V13`, stroke: GREY }),
    svg("path", { d: `M${x(test.ci_low)} 7H${x(test.ci_high)}`, stroke: colour, "stroke-width": 2.5 }),
    svg("circle", { cx: x(estimate), cy: 7, r: 3.8, fill: colour }),
  );
  return [
    bar,
    precise(estimate),
    test.ci_low !== null && html("small", {}, ` (${precise(test.ci_low)} to ${precise(test.ci_high)})`),
  ];
}

function effectColumns(kind, format) {
  const own = comparison(),
    reach =
      1.5 *
        Math.max(
          ...own
            .rows(kind)
            .slice(0, 20)
            .map(({ effect }) => Math.abs(effect)),
        ) || 1;
  const means = [
    ["case", "case_mean"],
    ["control", "control_mean"],
  ].map(([side, mean]) => [`Mean in ${own[side]}`, (row) => format(row[mean])]);
  return [
    [capitalised(own[`${kind}_effect`]), (row) => estimateCell(row, [-reach, 0, reach])],
    ...(own.case ? means : []),
  ];
}

const TABLES = {
  abundance: {
    tab: "Abundance",
    note: "Whether a population’s share of all cells differs. Where there are enough, q is for a change beyond the typical population’s.",
    columns: () => [
      ...effectColumns("abundance", percent),
      ...(comparison().traits.has_signed_effect ? [["Of its parent", (row) => precise(row.effect_of_parent)]] : []),
    ],
  },
  state: {
    tab: "State",
    note: "Whether a marker’s mean differs within a population, in transformed units.",
    columns: () => [["Marker", (row) => row.marker], ...effectColumns("state", fixed)],
  },
  auc: {
    tab: "AUC",
    note: "Whether a population’s cells tell the groups apart. A marker has an arrow if the state table agrees on its direction.",
    columns: () => [
      ["AUC", (test) => estimateCell(test, [0, 0.5, 1])],
      ["Per cell", (test) => fixed(test.cell_auc)],
      ["Driving markers", driverPills],
    ],
  },
};

/** Only two groups have an AUC. */
const shownKind = () => (comparison().rows(state.table).length ? state.table : "abundance");

function filteredTests() {
  const own = comparison(),
    { testPopulation, testMarker, testStratum, significant } = state;
  const population = testPopulation && populationWithKey(testPopulation),
    depth = data.depths.find(({ depth }) => depth === state.testDepth);
  const hasMarker = (test) =>
    test.kind === "abundance" ||
    (test.kind === "auc" ? own.drivers(test) : [test]).some(({ marker }) => marker === testMarker);
  return own
    .rows(shownKind())
    .filter(
      (test) =>
        (!population || sameCluster(test, population)) &&
        (!testMarker || hasMarker(test)) &&
        (!testStratum || !own.stratified || test.stratum === testStratum) &&
        (!significant || isSignificant(test)) &&
        (!depth || (test.method === data.clustered && depth.clusters.includes(test.cluster))),
    );
}

const chosenTest = (tests = filteredTests()) =>
  tests.find((test) => state.test?.includes(`:${test.cluster}|`) && testKey(test) === state.test) ?? tests[0];

function chooseTest(test) {
  update({ test: testKey(test) });
  followPopulation(populationOf(test));
  revealEvidence("test-values");
}

function findingPill(test) {
  const listed = comparison().listed(test);
  return (
    listed &&
    html(
      "span",
      { class: listed.relation ? "pill" : "pill finding" },
      `${listed.relation ? "in " : ""}finding ${listed.rank}`,
    )
  );
}

function drawTests(place) {
  const own = comparison(),
    kind = shownKind(),
    tests = filteredTests();
  for (const tab of byId("test-tabs").children) {
    tab.setAttribute("aria-pressed", tab.dataset.table === kind);
    tab.hidden = tab.dataset.table === "auc" && !own.rows("auc").length;
  }
  byId("test-marker").disabled = kind === "abundance";
  byId("test-stratum").parentNode.hidden = !own.stratified;
  byId("test-evidence").hidden = !tests.length;
  byId("auc-card").hidden = !own.rows("auc").length;
  const beyond = own.beyond[kind] ? ` The ${counted(own.beyond[kind], "weakest test")} are only in ${kind}.tsv.` : "";
  byId("test-note").textContent =
    `${counted(tests.length, "row")}. ${TABLES[kind].note} Effects are adjusted, with 95% intervals; means are not.${beyond}`;
  const columns = [
    POPULATION,
    ...(own.stratified ? [["In", (row) => row.stratum]] : []),
    ...TABLES[kind].columns(),
    ["q", (row) => html(isSignificant(row) ? "b" : "span", {}, qValue(row.q_value))],
    own.case
      ? [`Subjects, ${clip(own.case, 10)} + ${clip(own.control, 10)}`, (row) => `${row.cases} + ${row.controls}`]
      : ["Subjects", (row) => row.subjects],
    ["", (row) => [findingPill(row), warningsOf(row)]],
  ];
  table(place, tests, columns, { choose: chooseTest, chosen: chosenTest(tests), plain: testRecord });
}

function drawChosenTest(place) {
  const test = chosenTest();
  markRow(byId("test-list"), test);
  if (test) drawEvidence(place, test);
}

function aucTraces(tests, labelled) {
  const dots = data.depths.flatMap((depth, position) =>
    tests
      .filter((test) => depth.clusters.includes(test.cluster))
      .map((test, rank) => ({ test, rank, x: position + 0.65 * jitter(rank) })),
  );
  return [false, true].map((found) => {
    const own = dots.filter(({ test }) => (test.finding === "yes") === found),
      of = (get) => own.map(({ test }) => get(test));
    const error = {
      type: "data",
      array: of((test) => test.ci_high - test.auc),
      arrayminus: of((test) => test.auc - test.ci_low),
    };
    return {
      type: "scatter",
      mode: "markers+text",
      x: own.map(({ x }) => x),
      y: of((test) => test.auc),
      marker: {
        color: of((test) => clusters[test.cluster].colour),
        size: found ? 12 : 7,
        opacity: found ? 1 : 0.6,
        line: { color: INK, width: found ? 1 : 0 },
      },
      error_y: { ...error, visible: found, color: GREY, thickness: 1, width: 0 },
      text: own.map(({ test, rank }) => (rank || !labelled ? "" : String(test.cluster))),
      textposition: "top center",
      hoverinfo: "text",
      customdata: of(testKey),
      hovertext: of((test) =>
        hover(
          labelOf(clusters[test.cluster]),
          `AUC ${fixed(test.auc)} (${fixed(test.ci_low)} to ${fixed(test.ci_high)}), q ${qValue(test.q_value)}`,
        ),
      ),
    };
  });
}

const NO_FILTER = { testPopulation: "", testMarker: "", testDepth: "", testStratum: "", significant: false };

function drawAucDepths(place) {
  const own = comparison(),
    names = data.depths.map(({ depth }) => depth),
    tests = own.rows("auc").filter((test) => test.method === data.clustered && test.auc !== null);
  const plots = own.rows("designs").map(({ stratum }) => ({
    title: own.stratified ? stratum : "",
    traces: [
      lineTrace([-0.6, names.length], [0.5, 0.5], CHANCE),
      ...aucTraces(
        tests.filter((test) => test.stratum === stratum),
        place.clientWidth > 600,
      ),
    ],
    x: namedAxis("cv-score (more clusters →)", names),
    y: axis("AUC in held-out subjects", { range: [-0.03, 1.1], dtick: 0.25 }),
  }));
  function onClick({ customdata }) {
    const test = tests.find((other) => testKey(other) === customdata);
    update({ ...NO_FILTER, table: "auc", testPopulation: keyOf(test) });
    refresh(panels.get(byId("test-list")));
    chooseTest(test);
  }
  panelChart(place, plots, { least: 560, tall: 320, onClick });
}

function listTested(select) {
  const tested = countedSources.flatMap(({ method, populations }) =>
    method === data.clustered
      ? [...new Set(data.depths.flatMap((depth) => depth.clusters))]
          .sort((one, other) => one - other)
          .map((id) => clusters[id])
      : Object.values(populations),
  );
  select.replaceChildren(option("", "All"), ...populationOptions(tested));
  showControl("testPopulation");
}

function startStatistics() {
  Object.assign(state, { table: openingRows(comparison())[0]?.kind ?? "abundance", test: null });
  Object.assign(linked, { table: [String, (kind) => KINDS.find((other) => other === kind)], test: [String, String] });
  const tabs = Object.entries(TABLES).map(([name, { tab }]) =>
    clickable(html("button", { "data-table": name }, tab), () => update({ table: name })),
  );
  byId("test-tabs").append(...tabs);
  const every = () => option("", "All"),
    levels = new Set(
      comparisons.flatMap((own) => (own.stratified ? own.rows("designs").map(({ stratum }) => stratum) : [])),
    );
  listTested(byId("test-population"));
  byId("test-marker").append(every(), ...markerOptions());
  byId("test-depth").append(
    every(),
    ...data.depths.map(({ depth, main }) => option(depth, `Clusters at ${depth}${main ? " ★" : ""}`)),
  );
  byId("test-stratum").append(every(), ...[...levels].map((level) => option(level)));
  const ids = ["population", "marker", "depth", "stratum", "significant"];
  Object.entries(NO_FILTER).forEach(([key, initial], at) => control(`test-${ids[at]}`, key, initial));
  const keys = ["comparison", "table", "names", ...Object.keys(NO_FILTER)];
  panel("test-population", ["names"], listTested);
  panel("test-list", keys, drawTests);
  panel("test-values", [...keys, "test"], drawChosenTest);
  panel("auc-depths", ["comparison", "names"], drawAucDepths);
}
