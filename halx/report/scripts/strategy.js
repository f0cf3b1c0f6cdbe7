// The gates on the way to a population: the pre-gates, then the lab's gates or the gating tree's.

const TREE_METHOD = "cytometree",
  TILE_EVENTS = 2500;
const [REMOVED, KEPT] = [ORANGE, "#6f849b"],
  [OUTSIDE, INSIDE] = [GREY, GREEN];

/** A gating tree's nodes, each with its children, level and leaves. */
function treeNodes(tree) {
  const nodes = records(tree.nodes);
  nodes.forEach((node, index) => {
    Object.assign(node, {
      index,
      children: [],
      leaves: [],
      level: node.parent === null ? 0 : nodes[node.parent].level + 1,
    });
    nodes[node.parent]?.children.push(node);
    if (node.leaf !== null) for (let above = node; above; above = nodes[above.parent]) above.leaves.push(node.leaf);
  });
  return nodes;
}

/** The gates above a leaf of the cohort's tree, from the root down, with a sample's own thresholds. */
function treeSteps(population, sample) {
  if (population.method !== TREE_METHOD) return [];
  const [leaf] = population.leaves;
  return treeNodes(data.gating.trees[0])
    .filter((node) => node.leaf === null && node.leaves.includes(leaf))
    .map(({ index, marker, threshold, leaves, children }) => {
      const above = children[1].leaves.includes(leaf);
      return {
        marker,
        above,
        leaves,
        kept: children[Number(above)].leaves,
        at: data.gating.thresholds[index][sample] ?? threshold,
      };
    });
}

const inSample = (counts, sample) => (sample === ALL_SAMPLES ? sum(counts) : counts[sample]);
const ofParent = (own, parent) => (parent && own !== null ? `${percent(own / parent)} of its parent` : "no cells");

const pooledPoints = remembered((points) =>
  points.flatMap((text) => {
    const own = unpack(text);
    return spread(range(own.length / 3), Math.ceil(TILE_EVENTS / samples.length)).flatMap((at) => [
      ...own.subarray(3 * at, 3 * at + 3),
    ]);
  }),
);

/** A stored gate's points: one sample's, or a share of each one's. */
const tilePoints = ({ points }, sample) => (sample === ALL_SAMPLES ? pooledPoints(points) : unpack(points[sample]));

function pregateTile(drawn, sample, title, axes) {
  const { removed, events } = data.quality,
    share = inSample(removed[drawn.gate], sample) / inSample(events, sample);
  return tile([title, `removes ${percent(share)}`], tilePoints(drawn, sample), [REMOVED, KEPT], { axes });
}

function labGateTile(gate, sample, title, axes) {
  const drawn = data.labGates.tiles[gate.cluster],
    parent = sourceOf(gate).populations[gate.parent];
  const share = ofParent(inSample(countsOf(gate), sample), inSample(parent ? countsOf(parent) : totals, sample));
  const shared = drawn.outlines.every((own) => String(own) === String(drawn.outlines[0])) ? drawn.outlines[0] : [];
  return tile([title, share], tilePoints(drawn, sample), [OUTSIDE, INSIDE], {
    axes,
    outline: drawn.outlines[sample] ?? shared,
  });
}

function treeGateTile({ marker, above, leaves, kept, at }, up, sample) {
  const [parent, child] = [leaves, kept].map((own) => ({ method: TREE_METHOD, leaves: own }));
  const { inside } = eventsOf(parent, sample),
    [x, y, leaf] = [levelsOf(marker), levelsOf(up), eventLeaves(TREE_METHOD)];
  const points = spread(inside, TILE_EVENTS).flatMap((event) => [
    x[event],
    y[event],
    Number(kept.includes(leaf[event])),
  ]);
  const [edge, far] = [levelAt(marker, at), above ? 300 : -50];
  const outline = [
    [edge, -50],
    [edge, 300],
    [far, 300],
    [far, -50],
  ];
  const lines = [
    `${marker} ${above ? ">" : "≤"} ${fixed(at)}`,
    ofParent(...[child, parent].map((own) => inSample(countsOf(own), sample))),
  ];
  return clickable(tile(lines, points, [OUTSIDE, INSIDE], { axes: [marker, up], outline }), () =>
    update({ across: marker, up }),
  );
}

function drawStrategy(place) {
  const { population, sample } = pairChoice(),
    lineage = [];
  if (population.method === data.labGates?.method)
    for (let gate = population; gate; gate = sourceOf(gate).populations[gate.parent]) lineage.unshift(gate);
  const steps = treeSteps(population, sample),
    beside = (index) => [...steps.slice(index), ...steps].find(({ marker }) => marker !== steps[index].marker)?.marker;
  const tiles = [
    ...data.quality.tiles.map((drawn) => pregateTile(drawn, sample, `Pre-gate: ${drawn.gate}`, drawn.axes)),
    ...lineage.map((gate) => labGateTile(gate, sample, gate.name, data.labGates.tiles[gate.cluster].axes)),
    ...steps.map((step, index) =>
      treeGateTile(step, beside(index) ?? markers.find((other) => other !== step.marker) ?? step.marker, sample),
    ),
  ];
  const none = lineage.length + steps.length ? "" : ` A ${sourceOf(population).noun} has no gates of its own.`;
  byId("strategy-title").textContent =
    (tiles.length
      ? `The gates on the way to ${population.id} in ${samples[sample] ?? "all samples"}, each on the events that reach it.`
      : "No pre-gates were set.") + none;
  place.replaceChildren(...tiles);
}
