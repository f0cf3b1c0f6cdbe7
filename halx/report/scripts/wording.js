// Tests in plain words.

const rounded = (value) =>
  Number(Math.abs(value).toPrecision(Math.abs(value) < 10 ? 2 : 3)).toLocaleString("en", {
    maximumSignificantDigits: 3,
  });
/** A ratio given as its log₂, whichever way up makes it at least 1. */
function times(log) {
  const ratio = 2 ** Math.abs(log);
  return `${ratio < 1.2 ? ratio.toFixed(2) : rounded(ratio)} times`;
}

const higher = (effect) => (effect > 0 ? "higher" : "lower");

/** Return the current comparison's label `name`, with its placeholders replaced by the comparison's and by `values`. */
function formatLabel(name, values = {}) {
  const { labels, visits, ...design } = comparison();
  const fields = { ...design, earlier_visit: visits[0], later_visit: visits[1], ...values };
  return labels[name].replace(/\{(\w+)\}/g, (_, field) => fields[field]);
}

/** Return the sentence in which the comparison's kind states the estimate of `test`. */
function formatClaim(test) {
  const { effect, marker } = test;
  const { case: caseLevel, control: controlLevel } = comparison();
  return formatLabel(`${test.kind}_claim`, {
    marker,
    auc: fixed(estimateOf(test)),
    ratio: times(effect),
    difference: rounded(effect),
    direction: higher(effect),
    higher_level: effect > 0 ? caseLevel : controlLevel,
    lower_level: effect > 0 ? controlLevel : caseLevel,
  });
}

function claimOf(test) {
  const own = comparison(),
    where = own.stratified ? `, in ${test.stratum}` : "";
  return (
    (estimateOf(test) === null ? "not tested, as too few subjects have it or it never varies" : formatClaim(test)) +
    where
  );
}

/** The subjects of a design, or those that carry a test. */
function subjectsOf({ cases, controls, subjects }) {
  const own = comparison();
  if (own.case) return `${cases} ${own.case} and ${controls} ${own.control} subjects`;
  return counted(subjects, "subject") + (own.traits.is_censored ? `, ${cases} with an event` : "");
}

function meansText(test) {
  const own = comparison(),
    format = test.kind === "abundance" ? percent : fixed;
  if (!own.case || (test.case_mean ?? null) === null) return "";
  return `${formatLabel("mean_name")} ${format(test.case_mean)} in ${own.case}, ${format(test.control_mean)} in ${own.control}`;
}

/** A share is tested against the typical population's, which matters to the reader when that is far from no change. */
function typicalText(test) {
  const own = comparison(),
    row =
      test.kind === "abundance" &&
      own.labels.typical_effect_claim &&
      own.rows("abundance").find((other) => sameCluster(other, test) && other.stratum === test.stratum);
  return Math.abs(row?.typical_effect) > Math.log2(1.25)
    ? formatLabel("typical_effect_claim", { ratio: rounded(2 ** row.typical_effect) })
    : "";
}

function intervalText(test) {
  if (test.ci_low === null) return "";
  const ratio = test.kind === "abundance" || comparison().traits.effect_model === "cox";
  const over = formatLabel("ratio_name");
  const ends = [test.ci_low, test.ci_high].map((end) =>
    ratio ? String(Number((2 ** end).toPrecision(3))) : precise(end),
  );
  return `${ratio ? `${over} ${Number((2 ** test.effect).toPrecision(3))}, ` : ""}95% interval ${ends.join(" to ")}`;
}

/** Two decimals, or more where a number would otherwise vanish. */
const precise = (value) =>
  fixed(value, value && Math.abs(value) < 0.05 ? clamp(Math.ceil(1 - Math.log10(Math.abs(value))), 2, 6) : 2);

const warning = (text, title) => html("span", { class: "pill warning", title }, text);

/** What should cause doubt of one test. */
function warningsOf(test) {
  const own = comparison(),
    all = own.design(test.stratum).subjects,
    batch = flagged.find((other) => sameCluster(other, test));
  const ofTest = (doubt) => doubt.comparison === own.name && testKey(doubt) === testKey(test);
  return [
    test.subjects < 0.75 * all &&
      estimateOf(test) !== null &&
      warning(
        `only ${test.subjects} of ${all} subjects`,
        "The others have too few of its cells, or nothing to be compared with in their batch",
      ),
    batch && warning("one batch", `${percent(batch.share)} of it is in ${batch.batch}`),
    test.mix === "yes" && warning("mix of subsets", "The difference is explained by the shares of its subsets"),
    ...doubts
      .filter((doubt) => sameCluster(doubt, test) && (doubt.kind === "one subject" || ofTest(doubt)))
      .map((doubt) =>
        warning(
          ofTest(doubt) ? `leans on ${clip(doubt.samples, 18)}` : doubt.kind,
          `${doubt.samples}: ${doubt.reason}`,
        ),
      ),
  ].filter(Boolean);
}

const arrowPill = (marker, up) => html("span", { class: `pill ${up ? "up" : "down"}` }, `${marker} ${up ? "↑" : "↓"}`);

/** The markers that the forest relied on. Only one that the state table agrees with has an arrow. */
const driverPills = (test) =>
  comparison()
    .drivers(test)
    .map(({ marker, direction, supported }) =>
      supported === "yes"
        ? arrowPill(marker, direction === "up")
        : html("span", { class: "pill", title: "Its mean shows no clear difference" }, marker),
    );

function verdictOf(test) {
  const listed = comparison().listed(test);
  if (listed) return listed.relation ? `Part of finding ${listed.rank}.` : `Finding ${listed.rank}.`;
  if (estimateOf(test) === null) return "";
  if (!isSignificant(test)) return "Not significant.";
  return test.mix === "yes"
    ? "Significant, but explained by the mix of its subsets."
    : "Significant in its own table; the list of findings sets a bar for all the tables together.";
}
