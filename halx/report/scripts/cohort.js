// The run's results. A population is a set of one source's leaves; the clusters are those of `data.clustered`.

const { clusters, samples, markers } = data;
const ROOT = data.tree.children.length - 1,
  N_LEAVES = ROOT / 2 + 1;
const groups = data.groupings[0];
const batches = data.groupings.find((grouping) => grouping.column === "batch");
const inBatchOrder = (one, other) => (batches ? batches.codes[one] - batches.codes[other] : 0);
const strata = new Map(data.strata);
const totals = data.sources[data.clustered].leafCounts.map(sum),
  allCells = sum(totals);
const countedSources = Object.values(data.sources).filter((source) => source.populations);

for (const source of countedSources) {
  if (source.method === data.clustered) source.populations = clusters;
  source.leafSizes = source.leafCounts[0].map((_, leaf) => sum(source.leafCounts.map((counts) => counts[leaf])));
  for (const [number, population] of Object.entries(source.populations))
    Object.assign(population, { method: source.method, cluster: Number(number), id: source.prefix + number });
}

/** A table's rows, from its columns. */
function records(columns) {
  const names = Object.keys(columns),
    lists = Object.values(columns).map((own) => own.codes?.map((code) => own.levels[code]) ?? own);
  return lists[0].map((_, row) => {
    const record = {};
    for (let at = 0; at < names.length; at++) record[names[at]] = lists[at][row];
    return record;
  });
}

const flagged = data.quality.flagged ? records(data.quality.flagged) : [];
const doubts = records(data.quality.doubts),
  oneSubject = doubts.filter(({ kind }) => kind === "one subject");

/** The population that a table's row is about. */
const populationOf = ({ method, cluster }) => data.sources[method].populations[cluster];
const sourceOf = (population) => data.sources[population.method];
const sameCluster = (one, other) => one.method === other.method && one.cluster === other.cluster;
const labelOf = (population) => `${population.id}  ${population.name}`;
/** What stands for a population in a menu or a link. */
const keyOf = ({ method, cluster }) => `${method}:${cluster}`;

function populationWithKey(key) {
  const [method, cluster] = key.split(":");
  return data.sources[method]?.populations?.[cluster];
}

const cellsIn = (leaves, counts) => leaves.reduce((total, leaf) => total + counts[leaf], 0);
const shareOfCohort = ({ leaves, method = data.clustered }) =>
  cellsIn(leaves, data.sources[method].leafSizes) / allCells;

/** Each sample's cells in a population; null where its gates do not resolve it. */
const countsOf = (population) =>
  sourceOf(population).leafCounts.map((counts, row) =>
    population.unresolved?.includes(samples[row]) ? null : cellsIn(population.leaves, counts),
  );
const fractionsOf = (population) => countsOf(population).map((count, row) => count && count / totals[row]);

/** A population's id on its colour, then its name. */
function populationTag(population, ...after) {
  const style = `background: ${population.colour}; color: ${inkOn(population.colour)}`;
  const title = `${capitalised(sourceOf(population).noun)} ${labelOf(population)}`;
  return html(
    "span",
    { class: "population", title },
    html("span", { class: "chip", style }, population.id),
    html("span", { class: "name" }, population.name),
    ...after,
  );
}

/** The same in a drawing, from `x` to at most `right`. */
const drawnTag = (population, x, y, right, after = "") => [
  svg("rect", { x, y: y - 8, width: 32, height: 16, rx: 8, fill: population.colour }),
  label(x + 16, y, population.id, { ...MIDDLE, "font-size": 11, "font-weight": 600, fill: inkOn(population.colour) }),
  label(x + 38, y, fitted(population.name, right - x - 38 - 6 * after.length) + after),
];

const leavesUnder = remembered((node) => (node < N_LEAVES ? [node] : data.tree.children[node].flatMap(leavesUnder)));
const largestLeaf = (cluster) => largest(cluster.leaves, (leaf) => data.sources[data.clustered].leafSizes[leaf]);

/** The highest nodes of the tree that hold only these leaves. */
function wholeNodes(leaves) {
  const own = new Set(leaves),
    walk = (node) =>
      leavesUnder(node).every((leaf) => own.has(leaf))
        ? [node]
        : node < N_LEAVES
          ? []
          : data.tree.children[node].flatMap(walk);
  return walk(ROOT);
}

/** The slider's positions: cuts of the tree, some of them depths in the tables. */
const stops = data.stops.map((stop) =>
  Object.assign(
    data.depths.find(({ depth }) => depth === stop.depth) ?? { clusters: stop.nodes, branches: stop.nodes },
    stop,
  ),
);
const curatedDepth = data.depths.find(({ nodes }) => !nodes) ?? { depth: "curated", clusters: [], branches: [] };
const depths = [...stops, curatedDepth];
// `clusters` are the run's ids, and `shown` the clusters themselves, which at the curated depth follow the reader's names.
for (const depth of depths) depth.shown = depth.clusters.map((id) => clusters[id]);
const mainDepth = data.depths.find((depth) => depth.main);

/** For each leaf, its cluster at a depth. */
function ownersAt(depth) {
  const owners = [];
  for (const cluster of depth.shown) for (const leaf of cluster.leaves) owners[leaf] = cluster;
  return owners;
}
