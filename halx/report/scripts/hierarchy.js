// The tree, with a row for each cluster at the chosen depth. Splits are evenly spaced in order of their cv-scores.

const LEAST_ROW = 19;
const BRANCH = { fill: "none", stroke: "#98a2ae", "stroke-width": 1.2 };

/** The splits above the chosen depth, the root first. */
function splitsAbove(branches) {
  const below = new Set(branches),
    walk = (node) => (below.has(node) ? [] : [node, ...data.tree.children[node].flatMap(walk)]);
  return walk(ROOT).sort((one, other) => other - one);
}

/** Each branch's leaves, top and height. Spare room goes to the branches that have many leaves. */
function layRows(branches, room) {
  const spare = Math.max(room - LEAST_ROW * branches.length, 0);
  let bottom = 0;
  return branches.map((branch) => {
    const leaves = leavesUnder(branch),
      top = bottom;
    bottom += LEAST_ROW + spare * (0.7 / branches.length + (0.3 * leaves.length) / N_LEAVES);
    return { branch, leaves, top, height: bottom - top };
  });
}

const rowLabels = (cluster, leaves, left, right, y) => [
  drawnTag(cluster, left, y, right - 56, leaves.length < cluster.leaves.length ? " (part)" : ""),
  label(right - 8, y, percent(shareOfCohort({ leaves })), { ...END, fill: MUTED, "font-size": 11 }),
];

function drawHierarchy(place) {
  const { branches } = state.depth,
    owners = ownersAt(state.depth),
    chosen = new Set(state.cluster.leaves),
    found = new Set(searched());
  byId("search-note").textContent = state.search.trim()
    ? `${found.size} found at this depth; Enter goes to the next`
    : "Click a row or a node";
  const width = place.clientWidth,
    treeWidth = Math.round((width < 450 ? 0.12 : 0.24) * width),
    splits = splitsAbove(branches);
  // The splits above the cut get at least half the width, however many more lie below it.
  const cut = treeWidth * clamp(branches.length / N_LEAVES, 0.55, 0.95),
    rank = new Map(splits.map((node, at) => [node, at]));
  const highest = Math.max(...branches),
    y = new Map();
  function x(node) {
    if (rank.has(node)) return 7 + ((cut - 7) * rank.get(node)) / splits.length;
    return node < N_LEAVES ? treeWidth : cut + ((treeWidth - cut) * (highest - node)) / (highest - N_LEAVES + 1);
  }

  /** The path from a node down to those whose height is known. */
  function descend(node) {
    if (y.has(node)) return "";
    const [upper, lower] = data.tree.children[node],
      below = descend(upper) + descend(lower);
    y.set(node, (y.get(upper) + y.get(lower)) / 2);
    return `${below}M${x(upper)} ${y.get(upper)}H${x(node)}V${y.get(lower)}H${x(lower)}`;
  }

  const rows = layRows(branches, place.clientHeight - 4),
    isChosen = ({ leaves }) => leaves.every((leaf) => chosen.has(leaf));
  const lines = rows.map((row) => {
    const { branch, leaves, top, height } = row,
      cluster = owners[leaves[0]],
      pitch = Math.min((height - 5) / leaves.length, 7);
    leaves.forEach((leaf, at) => y.set(leaf, top + height / 2 + pitch * (at - (leaves.length - 1) / 2)));
    const line = svg(
      "g",
      {
        class: isChosen(row) ? "row chosen" : "row",
        "data-cluster": cluster.id,
        opacity: found.has(cluster) ? 1 : 0.25,
      },
      svg("title", {}, labelOf(cluster)),
      svg("rect", { class: "band", fill: "none", y: top, width, height, rx: 4 }),
      svg("path", {
        d: descend(branch),
        fill: "none",
        stroke: cluster.colour,
        "stroke-width": clamp(pitch / 2, 0.5, 1.2),
      }),
      rowLabels(cluster, leaves, treeWidth, width, top + height / 2),
    );
    return clickable(line, () => chooseCluster(cluster));
  });
  const trunk = svg("path", { ...BRANCH, d: descend(ROOT), "pointer-events": "none" });
  const nodes = splits.map((node) => {
    const look = {
      class: clusters[node] === state.cluster ? "node chosen" : "node",
      cx: x(node),
      cy: y.get(node),
      r: 4,
      fill: "white",
      stroke: MUTED,
    };
    const title = svg("title", {}, `${labelOf(clusters[node])}\nSplits below cv-score ${data.tree.score[node]}`);
    return clickable(svg("circle", { ...look, "data-cluster": node }, title), () => chooseCluster(clusters[node]));
  });

  const focused = place.contains(document.activeElement) && document.activeElement.dataset.cluster;
  place.replaceChildren(svg("svg", { width, height: sum(rows.map((row) => row.height)) }, lines, trunk, nodes));
  const isFound = ({ leaves }) => found.has(owners[leaves[0]]),
    top = (rows.find((row) => isChosen(row) && isFound(row)) ?? rows.find(isFound))?.top ?? 0,
    inView = top >= place.scrollTop && top + LEAST_ROW <= place.scrollTop + place.clientHeight;
  if (focused) place.querySelector(`[data-cluster="${focused}"]`)?.focus({ preventScroll: true });
  else if (!inView) place.scrollTop = top - place.clientHeight / 2;
}

/** What names a cluster in a saved table. One merged in the page has no id until the run gives it one. */
const clusterRecord = ({ cluster, name, quantiles }) => ({
  cv_score: Number(state.depth.depth) || state.depth.depth,
  cluster: quantiles ? cluster : null,
  name,
});

function startHierarchy() {
  const record = (cluster) => ({
    ...clusterRecord(cluster),
    cells: sum(countsOf(cluster)),
    fraction: shareOfCohort(cluster),
  });
  savedTables.set(byId("hierarchy"), () => plainTable(searched().map(record)));
  panel("hierarchy", ["depth", "cluster", "names", "search"], drawHierarchy);
}
