// The samples' own values behind one test.

const [LOW, HIGH] = [BLUE, ORANGE];

/** What a test measured, by the sheet's rows: the share of cells, a marker's mean, or the means of the forest's markers. */
function measuresOf(test) {
  const population = populationOf(test);
  if (test.kind === "abundance")
    return [
      {
        title: "Abundance",
        side: "% of cells",
        unit: "%",
        values: fractionsOf(population).map((own) => own && 100 * own),
      },
    ];
  const named = test.kind === "state" ? [test] : comparison().drivers(test);
  return named
    .map(({ marker }) => ({ title: marker, side: "Mean, transformed", unit: "", values: meansOf(population, marker) }))
    .filter(({ values }) => values);
}

const valueAxis = ({ side, unit }) => axis(side, { nticks: 6, rangemode: unit ? "tozero" : "normal" });

/** A box for each group and visit. A subject that is in several is joined by a line. */
function groupPlot(measure, roles, batch) {
  const { grouping, visits, control } = comparison(),
    { values, unit } = measure;
  const boxes = grouping.levels
    .flatMap((level, code) =>
      (visits.length ? visits : [""]).map((visit) => ({
        name: [level, visit]
          .filter(Boolean)
          .map((text) => plain(clip(text, 12)))
          .join("<br>"),
        colour: grouping.colours[code],
        own: roles.filter((role) => grouping.codes[role.row] === code && role.visit === visit),
      })),
    )
    .filter(({ own }) => own.length)
    .sort((one, other) => (other.own[0].group === control) - (one.own[0].group === control));
  const placed = boxes.flatMap(({ own }, x) => own.map(({ subject, row }) => ({ subject, x, y: values[row] })));
  const pairs = [
    ...Map.groupBy(
      placed.filter(({ y }) => y !== null),
      ({ subject }) => subject,
    ).values(),
  ].filter((own) => own[0].x !== own.at(-1).x);
  const along = (key) => pairs.flatMap((own) => [...own.map((point) => point[key]), null]);
  const strips = boxes.flatMap(({ own, colour }, x) =>
    strip(
      own.map(({ row }) => row),
      own.map(({ row }) => values[row]),
      x,
      colour,
      { unit, batch, scatter: pairs.length ? 0 : 0.75 },
    ),
  );
  const names = boxes.map(({ name }) => name);
  return {
    traces: [
      ...strips,
      ...(pairs.length ? [lineTrace(along("x"), along("y"), { color: "#98a2ae88", width: 0.8 })] : []),
    ],
    x: namedAxis("", names, { ticktext: names }),
  };
}

/** Each sample against its number, or its time of follow-up. */
function numberPlot({ values, unit }, roles, batch) {
  const known = roles.filter(({ row }) => values[row] !== null),
    y = known.map(({ row }) => values[row]);
  const colours = known.map(({ event }) => (event === 0 ? GREY : ACCENT));
  const dots = sampleDots(
    known.map(({ row }) => row),
    y,
    colours,
    batch,
    unit,
  );
  return { traces: [{ ...dots, x: known.map(({ value }) => value), y }], x: axis(clip(formatLabel("outcome_axis"), 30)) };
}

const EVENT_KEYS = [legendEntry("event", { color: ACCENT }), legendEntry("censored", { color: GREY })];

/** The Kaplan–Meier curves of the subjects above and below the median, if the run drew them for this test. */
function survivalPlots(test) {
  const steps = comparison()
    .rows("curves")
    .filter((row) => testKey(row) === testKey(test));
  const traces = Object.entries({ high: HIGH, low: LOW }).map(([group, color]) => {
    const own = steps.filter((row) => row.group === group);
    return {
      ...lineTrace([0, ...own.map(({ time }) => time)], [1, ...own.map(({ survival }) => survival)], {
        color,
        shape: "hv",
        width: 1.8,
      }),
      name: `${group === "high" ? "above" : "below"} the median (${own[0]?.at_risk ?? 0})`,
      showlegend: true,
      hoverinfo: "text",
      text: ["", ...own.map((row) => hover(`${row.time}: ${percent(row.survival)}`, `${row.at_risk} at risk`))],
    };
  });
  const [x, y] = [
    axis(clip(formatLabel("outcome_axis"), 30), { rangemode: "tozero" }),
    axis("Share without an event", { range: [0, 1.03] }),
  ];
  return steps.length ? [{ title: "Kaplan–Meier", traces, x, y }] : [];
}

function evidenceNote(test, measures) {
  if (!measures.length)
    return estimateOf(test) === null
      ? ""
      : "The page holds each sample’s values only for the strongest tests; medians.tsv has their medians for all.";
  const few = test.kind === "abundance" ? "" : " One with too few of these cells is left out, as in the test.";
  return `A dot is one sample, before any adjustment.${few} ${estimateOf(test) === null ? "" : `The test rests on ${subjectsOf(test)}.`}`;
}

/** `place` is a chart, between its title and its note. */
function drawEvidence(place, test) {
  const own = comparison(),
    population = populationOf(test),
    roles = own.roles(test.stratum),
    measures = measuresOf(test);
  const batchOf = new Map(roles.map(({ row, batch }) => [row, batch])),
    batch = batchMarks((row) => batchOf.get(row), [...batchOf.keys()]);
  const plots = measures.map((measure) => ({
    ...(own.traits.evidence_plot === "box" ? groupPlot : numberPlot)(measure, roles, batch),
    title: clip(measure.title, 22),
    y: valueAxis(measure),
  }));
  const survival = own.traits.evidence_plot === "kaplan_meier",
    first = measures.filter(({ unit }) => !unit).map(({ title }) => title);
  place.parentNode.querySelector(".title").replaceChildren(
    populationTag(population),
    html("span", {}, `${claimOf(test)}. `, html("b", { class: "verdict" }, verdictOf(test))),
    clickable(html("button", {}, "See its cells"), () => showCells(population, first)),
  );
  place.parentNode.querySelector(".note").textContent = evidenceNote(test, measures);
  panelChart(place, survival ? [...survivalPlots(test), ...plots] : plots, {
    least: test.kind === "auc" ? 150 : 250,
    tall: test.kind === "auc" ? 190 : 270,
    keys: [...(survival ? EVENT_KEYS : []), ...batch.keys],
  });
  savedTables.set(place, () =>
    plainTable(
      measures.flatMap(({ title, side, values }) =>
        roles
          .filter(({ row }) => values[row] !== null)
          .map(({ row, value, ...role }) => ({
            sample: samples[row],
            ...role,
            outcome: value,
            population: population.name,
            measure: title,
            unit: side,
            value: values[row],
          })),
      ),
    ),
  );
}

/** Bring a test's plots on screen, once they are drawn. */
function revealEvidence(id) {
  refresh(panels.get(byId(id)));
  byId(id).parentNode.querySelector(".note").scrollIntoView({ block: "nearest" });
  byId(id).parentNode.querySelector(".title").scrollIntoView({ block: "nearest" });
}
