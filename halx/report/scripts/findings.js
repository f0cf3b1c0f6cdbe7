// The first screen: one comparison's findings in words, beside the chosen one's samples.

const CLOSEST = 3;

/** The findings or, if there are none, the tests that came closest. */
const openingRows = remembered((own) => {
  if (own.rows("findings").length) return own.rows("findings");
  const drawn = new Set(own.rows("curves").map(testKey));
  const tests = KINDS.flatMap((kind) =>
    own.rows(kind).filter((test, at) => (drawn.size ? drawn.has(testKey(test)) : at < CLOSEST)),
  );
  const evidence = (test) => test.p_value * own.rows(test.kind).length;
  return tests
    .filter(({ p_value }) => p_value !== null)
    .sort((one, other) => evidence(one) - evidence(other))
    .slice(0, CLOSEST);
});

const chosenFinding = () =>
  openingRows(comparison()).find((row) => testKey(row) === state.finding) ?? openingRows(comparison())[0];
const nestedUnder = ({ rank }) =>
  comparison()
    .rows("nested")
    .filter((row) => row.rank === rank);

function designText(design) {
  const where = comparison().stratified ? `${design.stratum}: ` : "";
  const notes = [
    subjectsOf(design),
    design.design !== "unpaired" && design.design,
    design.adjusted_for && `adjusted for ${design.adjusted_for}`,
    design.blocks && `in blocks of ${design.blocks}`,
  ];
  return `${where}${notes.filter(Boolean).join(", ")}${design.abundance_test ? "" : ": too few to test"}.`;
}

function drawHeadline() {
  const own = comparison(),
    found = own.rows("findings"),
    unused = samples.length - own.rows("roles").length;
  [...byId("comparison-tabs").children].forEach((tab, index) =>
    tab.setAttribute("aria-pressed", comparisons[index] === own),
  );
  byId("headline").textContent = found.length
    ? `${populationOf(found[0]).name}: ${claimOf(found[0])}`
    : `No finding in “${own.name}”`;
  byId("overview").textContent = [
    found.length
      ? `${found.length > 1 ? `This is the strongest of ${found.length} findings` : "This is the one finding"} in “${own.name}”, from ${counted(own.tested, "test")}, at a false discovery rate of ${percent(data.fdr)}.`
      : `None of ${counted(own.tested, "test")} passes at a false discovery rate of ${percent(data.fdr)}. That does not show that there is no difference.`,
    ...own.rows("designs").map(designText),
    unused ? `${counted(unused, "sample")} took no part.` : "",
  ].join(" ");
  for (const line of document.querySelectorAll("#doubts [data-comparison]"))
    line.hidden = line.dataset.comparison !== own.name;
  byId("finding-card").hidden = !openingRows(own).length;
  byId("finding-heading").textContent = found.length
    ? "Findings, the strongest first"
    : "The tests that came closest, which are not findings";
  byId("prediction").hidden = !own.rows("scores").length;
}

/** The other markers that change in the same cells. */
function otherMarkers(finding) {
  const same = nestedUnder(finding).filter(
    (row) => row.kind === "state" && row.relation === "same" && row.marker !== finding.marker,
  );
  const firsts = [...Map.groupBy(same, ({ marker }) => marker).values()].map(([row]) => row);
  return firsts.map(({ marker, effect }) =>
    comparison().traits.has_signed_effect ? arrowPill(marker, effect > 0) : html("span", { class: "pill" }, marker),
  );
}

function findingCell(test) {
  const numbers = [
    subjectsOf(test),
    meansText(test),
    intervalText(test),
    typicalText(test),
    `q\u00a0${qValue(test.q_value)}${test.rank ? "" : " in its own table"}`,
  ];
  const pills = test.kind === "auc" ? driverPills(test) : otherMarkers(test);
  return [
    html(
      "div",
      { class: "claim" },
      test.rank && html("small", {}, test.rank),
      populationTag(populationOf(test)),
      html("b", {}, claimOf(test)),
    ),
    html("small", {}, numbers.filter(Boolean).join(" · ")),
    html(
      "div",
      { class: "pills" },
      warningsOf(test),
      pills.length > 0 && [html("small", {}, test.kind === "auc" ? "By" : "Also"), pills],
    ),
  ];
}

function chooseFinding(test) {
  update({ finding: testKey(test) });
  followPopulation(populationOf(test));
  revealEvidence("evidence");
}

function drawFindings(place) {
  const rows = openingRows(comparison()),
    chosen = chosenFinding();
  table(place, rows, [["", findingCell]], {
    first: Math.max(8, rows.indexOf(chosen) + 1),
    choose: chooseFinding,
    chosen,
    plain: testRecord,
  });
}

function drawNested(place) {
  const columns = [
    POPULATION,
    ["Its cells are", (row) => row.relation],
    ["", (row) => html("span", { class: "wraps" }, claimOf(row))],
    ["p", (row) => qValue(row.p_value)],
  ];
  table(place, nestedUnder(chosenFinding()), columns, { first: 5, plain: testRecord });
}

function drawChosenFinding(place) {
  const test = chosenFinding();
  markRow(byId("finding-list"), test);
  byId("nested").hidden = !test.nested;
  byId("nested").querySelector("summary").textContent =
    `The same change in ${counted(test.nested ?? 0, "other test")}, of nested or overlapping cells`;
  drawEvidence(place, test);
}

function startFindings() {
  const firstRank = (own) => own.rows("findings")[0]?.rank ?? Infinity,
    opened = largest(comparisons, (own) => -firstRank(own));
  menu(
    "comparison",
    "comparison",
    comparisons.map(({ name }) => name),
  );
  update({ comparison: String(comparisons.indexOf(opened)), finding: null });
  linked.finding = [String, String];
  const tabs = comparisons.map((own, index) =>
    clickable(html("button", {}, own.name, html("span", { class: "count" }, own.rows("findings").length)), () =>
      update({ comparison: String(index) }),
    ),
  );
  byId("comparison-tabs").append(...tabs);
  if (chosenFinding()) followPopulation(populationOf(chosenFinding()));
  panel("findings", ["comparison", "names"], drawHeadline);
  panel("finding-list", ["comparison", "names"], drawFindings);
  panel("evidence", ["comparison", "finding", "names"], drawChosenFinding);
  panel("nested-list", ["comparison", "finding", "names"], drawNested);
  refresh(panels.get(byId("findings")));
}
