// How well each subject's outcome is predicted by a model that has not seen it, and from what.

function scoreText(score) {
  const where = comparison().stratified ? `In ${score.stratum}: ` : "";
  const interval = `95% interval ${fixed(score.ci_low)} to ${fixed(score.ci_high)}`;
  const verdict =
    score.p_value < data.fdr
      ? "This is better than chance, which gives 0.5"
      : "This cannot be told from chance, which gives 0.5";
  return html(
    "p",
    {},
    html("b", {}, `${where}${capitalised(score.metric)} ${fixed(score.value)}`),
    ` in ${counted(score.subjects, "held-out subject")} (${interval}). ${verdict}: p = ${qValue(score.p_value)}, from ${counted(score.permutations, "permutation")}.`,
  );
}

/** A stratum's ROC curve, if it has one, and each subject's held-out score against its outcome. */
function predictionPlots({ stratum }) {
  const own = comparison(),
    [roc, subjects] = ["roc", "predictions"].map((name) => own.rows(name).filter((row) => row.stratum === stratum));
  const where = own.stratified ? `, ${stratum}` : "",
    rate = (title) => axis(title, { range: [-0.02, 1.02], dtick: 0.25 });
  const curve = lineTrace(
    roc.map((row) => row.false_positive_rate),
    roc.map((row) => row.true_positive_rate),
    { color: ACCENT, width: 2 },
  );
  const colour = ({ group, event }) =>
    group ? own.grouping.colours[own.grouping.levels.indexOf(group)] : event === 0 ? GREY : ACCENT;
  const dots = {
    type: "scatter",
    mode: "markers",
    x: subjects.map(({ truth }, index) => truth + (own.case ? 0.4 * jitter(index) : 0)),
    y: subjects.map(({ prediction }) => prediction),
    marker: { color: subjects.map(colour), size: 6.5, opacity: 0.8 },
    hoverinfo: "text",
    text: subjects.map(({ subject, prediction }) => hover(subject, fixed(prediction))),
  };
  const outcome = own.case
    ? namedAxis(
        "",
        [own.control, own.case].map((level) => clip(level, 14)),
      )
    : axis(clip(formatLabel("outcome_axis"), 30));
  return [
    ...(roc.length
      ? [
          {
            title: `ROC${where}`,
            traces: [lineTrace([0, 1], [0, 1], CHANCE), curve],
            x: rate("False positive rate"),
            y: rate("True positive rate"),
          },
        ]
      : []),
    { title: `Each subject${where}`, traces: [dots], x: outcome, y: axis("Held-out score") },
  ];
}

function drawPredictions(place) {
  const scores = comparison().rows("scores");
  byId("prediction-summary").replaceChildren(...scores.map(scoreText));
  panelChart(place, scores.flatMap(predictionPlots), {
    least: 250,
    tall: 250,
    keys: comparison().traits.is_censored ? EVENT_KEYS : [],
  });
  savedTables.set(place, () => plainTable(comparison().rows("predictions")));
}

function drawFeatures(place) {
  const columns = [
    POPULATION,
    ...(comparison().stratified ? [["In", (row) => row.stratum]] : []),
    ["Feature", (row) => row.feature],
    ["Chosen", (row) => percent(row.chosen)],
    ["Weight", (row) => precise(row.coefficient)],
  ];
  table(place, comparison().rows("features"), columns, { plain: withName });
}

function startPrediction() {
  panel("predicted", ["comparison"], drawPredictions);
  panel("feature-list", ["comparison", "names"], drawFeatures);
}
