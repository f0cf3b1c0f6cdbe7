// The cell types with their evidence, and the scores against manual labels.

function drawTypes(place) {
  const columns = [
    ["Type", (row) => html("span", { style: `padding-left: ${14 * row.level}px` }, row.title)],
    ["Cells", (row) => percent(row.fraction)],
    ["Confidence", (row) => fixed(row.confidence)],
    ["Evidence", (row) => html("small", { class: "wraps" }, row.evidence)],
  ];
  // The subtypes of a type that has no cells would only repeat that.
  const above = [],
    rows = records(data.cellTypes).filter((row) => {
      above[row.level] = row;
      return above[row.level - 1]?.fraction !== 0;
    });
  table(place, rows, columns, { first: 100, plain: ({ level, title, ...row }) => row });
}

function drawScores(place) {
  const score = (metric) => (row) => [
    html("span", { class: "meter" }, html("span", { style: `width: ${100 * row[metric]}%` })),
    fixed(row[metric], 3),
    html("small", {}, ` ${fixed(row[`${metric}_low`])}–${fixed(row[`${metric}_high`])}`),
  ];
  const columns = [
    ["Method", (row) => data.sources[row.method].title],
    ["cv-score", (row) => row.cv_score + (row.cv_score === mainDepth.depth ? " ★" : "")],
    ["Mean F1", score("mean_f1")],
    ["F-measure", score("f_measure")],
  ];
  table(place, records(data.scores), columns, { first: 100 });
}

function startReferences() {
  panel("type-list", [], drawTypes);
  panel("score-list", [], drawScores);
}
