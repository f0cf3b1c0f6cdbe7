// The comparisons' tables. A test is a row with a kind (abundance, state or auc), a stratum, a population and perhaps a marker.

const KINDS = ["abundance", "state", "auc"];
const testKey = (test) => [test.kind, test.stratum, keyOf(test), test.marker ?? ""].join("|");
const isSignificant = ({ q_value }) => q_value !== null && q_value < data.fdr;
const estimateOf = (test) => test.auc ?? test.effect ?? null;

/** A comparison's tables become rows when they are first needed. */
const comparisons = (data.comparisons ?? []).map((own) => {
  const rows = remembered((name) => {
    const found = records(own.tables[name]);
    if (KINDS.includes(name)) for (const row of found) row.kind = name;
    return found;
  });
  const listed = remembered(() => new Map([...rows("nested"), ...rows("findings")].map((row) => [testKey(row), row])));
  const drivers = remembered(() => Map.groupBy(rows("drivers"), (row) => testKey({ ...row, kind: "auc", marker: "" })));
  return {
    ...own,
    rows,
    /** A test's row in the list of findings, or beneath one. */
    listed: (test) => listed().get(testKey(test)),
    drivers: (test) => drivers().get(testKey(test)) ?? [],
    design: (stratum) => rows("designs").find((design) => design.stratum === stratum),
    roles: (stratum) => rows("roles").filter((role) => role.stratum === stratum),
    stratified: rows("designs").some(({ stratum }) => stratum !== "all"),
    grouping: data.groupings.find(({ column }) => column === own.column),
  };
});
const comparison = () => comparisons[state.comparison];

const meanIndex = remembered(
  () => new Map(records(data.means.keys).map((row, at) => [`${keyOf(row)}|${row.marker}`, at])),
);
const meanSteps = remembered(() => unpack(data.means.steps, Int16Array));

/** Each sample's mean of a marker in a population, and null where it has too few cells; or nothing, if the page lacks them. */
function meansOf(population, marker) {
  const at = meanIndex().get(`${keyOf(population)}|${marker}`);
  if (at === undefined) return undefined;
  const steps = meanSteps().subarray(at * samples.length, (at + 1) * samples.length);
  return Array.from(steps, (own) => (own === -32768 ? null : Number((own * data.means.keys.step[at]).toPrecision(5))));
}

/** A test as a row of a saved table. */
function testRecord(test) {
  const record = { comparison: comparison().name, ...withName(test) };
  const drivers = comparison()
    .drivers(test)
    .filter(({ supported }) => supported === "yes");
  return "auc" in test
    ? { ...record, markers: drivers.map(({ marker, direction }) => `${marker} ${direction}`).join(", ") }
    : record;
}
