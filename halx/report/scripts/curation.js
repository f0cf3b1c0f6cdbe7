// The reader's names and merges, laid over the tree as a run lays the curation table over it.
// `state.names` maps nodes to names, and nodes that share a name are one population.

const runNames = new Map(data.curation.names);
const namesText = (names) => JSON.stringify([...names].sort(([one], [other]) => one - other));
const differsFromRun = (names) => namesText(names) !== namesText(runNames);
const leavesKey = (leaves) => [...leaves].sort((one, other) => one - other).join();
const isNode = (cluster) => cluster.cluster <= ROOT;

const byLeaves = new Map(Object.values(clusters).map((cluster) => [leavesKey(cluster.leaves), cluster]));
for (const cluster of Object.values(clusters))
  Object.assign(cluster, { runName: cluster.name, automatic: data.curation.automatic[cluster.id] ?? cluster.name });
const runCurated = { shown: curatedDepth.shown, branches: curatedDepth.branches };
let drafts = 0;

/** The cluster with these leaves. If the run has none, a draft, which has no profile of its own and no tests. */
function clusterWith(leaves) {
  const key = leavesKey(leaves);
  if (!byLeaves.has(key)) {
    const id = `n${++drafts}`;
    clusters[id] = { id, cluster: id, method: data.clustered, leaves };
    byLeaves.set(key, clusters[id]);
  }
  return byLeaves.get(key);
}

const partsOf = (cluster) => (cluster.quantiles ? [cluster] : wholeNodes(cluster.leaves).map((node) => clusters[node]));

/** Each name's nodes. */
function membersByName(names) {
  const members = new Map();
  for (const [node, name] of names) members.set(name, [...(members.get(name) ?? []), node]);
  return members;
}

const named = (name, leaves) => Object.assign(clusterWith(leaves), { name });

/** Every named population, and the main depth's clusters for the other cells. An inner node keeps its cells. */
function curatedClusters(names) {
  const owner = [];
  for (const node of [...names.keys()].sort((one, other) => other - one))
    for (const leaf of leavesUnder(node)) owner[leaf] = names.get(node);
  const rests = data.curation.main.flatMap((node) => {
    const leaves = leavesUnder(node).filter((leaf) => !owner[leaf]),
      rest = leaves.length > 0 && clusterWith(leaves);
    return !rest ? [] : isNode(rest) ? rest : named(`other ${clusters[node].automatic}`, leaves);
  });
  const own = [...new Set(owner.filter(Boolean))].map((name) =>
    named(
      name,
      range(N_LEAVES).filter((leaf) => owner[leaf] === name),
    ),
  );
  return [...rests, ...own];
}

/** Give the curated depth its clusters, and every cluster its name. The run's own names leave all as it wrote it. */
function applyNames(names) {
  if (!differsFromRun(names)) {
    for (const cluster of Object.values(clusters)) cluster.name = cluster.runName ?? cluster.name;
    Object.assign(curatedDepth, runCurated);
    return;
  }
  const taken = new Set(names.values());
  for (const { id, automatic } of range(ROOT + 1).map((node) => clusters[node]))
    clusters[id].name = taken.has(automatic) ? `${automatic} (${id})` : automatic;
  const shown = names.size ? curatedClusters(names) : [],
    owners = ownersAt({ shown }),
    position = new Map(leavesUnder(ROOT).map((leaf, at) => [leaf, at]));
  const branches = shown.flatMap((cluster) => wholeNodes(cluster.leaves));
  branches.sort((one, other) => position.get(leavesUnder(one)[0]) - position.get(leavesUnder(other)[0]));
  Object.assign(curatedDepth, { branches, shown: [...new Set(branches.map((node) => owners[leavesUnder(node)[0]]))] });
  for (const draft of shown.filter(({ quantiles }) => !quantiles))
    draft.colour = largest(partsOf(draft), shareOfCohort).colour;
}

/** `names`, with these clusters as one population. A name in use, in any case of letters, joins that population. */
function withPopulation(names, joined, text) {
  const next = new Map(names),
    members = membersByName(names);
  const nodes = joined.flatMap(
    (cluster) => members.get(cluster.name) ?? (isNode(cluster) ? [cluster.cluster] : wholeNodes(cluster.leaves)),
  );
  for (const node of nodes) next.delete(node);
  const name = [...next.values()].find((other) => other.toLowerCase() === text.toLowerCase()) ?? text;
  if (name) for (const node of nodes) next.set(node, name);
  return next;
}
