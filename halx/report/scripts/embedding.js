// The map of the embedded cells.

const cells = {
  x: unpack(data.cells.x, Uint16Array),
  y: unpack(data.cells.y, Uint16Array),
  leaf: unpack(data.cells.leaf, Uint16Array),
  sample: unpack(data.cells.sample, Uint32Array),
  brightness: unpack(data.cells.brightness),
};
const N_CELLS = cells.x.length,
  FULL = 65535;
const FEW_CLUSTERS = 20; // more ids than this would hide the map
const extent = (values) => [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
const [[WEST, EAST], [SOUTH, NORTH]] = [extent(cells.x), extent(cells.y)];

/** From a cell's stored coordinates to CSS pixels, with both axes on one scale. */
function projection(canvas) {
  const width = canvas.clientWidth,
    height = canvas.clientHeight;
  const scale = Math.min((width - 70) / (EAST - WEST || 1), (height - 48) / (NORTH - SOUTH || 1));
  return {
    x: (value) => width / 2 + scale * (value - (WEST + EAST) / 2),
    y: (value) => height / 2 - scale * (value - (SOUTH + NORTH) / 2),
  };
}

/** The chosen colouring: each cell's index into a palette, and the key to show. */
function colouring() {
  const [kind, index] = state.colouring.split(":");
  if (kind === "marker") {
    return {
      codes: cells.brightness.subarray(index * N_CELLS, (Number(index) + 1) * N_CELLS),
      palette: range(256).map((level) => blend(GLOW, level / 255)),
      key: [
        html("span", {}, markers[index]),
        rampKey(fixed(data.limits[0][index], 1), GLOW, fixed(data.limits[1][index], 1)),
      ],
    };
  }
  if (kind === "column") {
    const grouping = data.groupings[index];
    return {
      codes: cells.sample,
      palette: grouping.codes.map((code) => rgb(grouping.colours[code])),
      key: colourKey(grouping),
    };
  }
  return { codes: cells.leaf, palette: ownersAt(state.depth).map((cluster) => rgb(cluster.colour)), key: [] };
}

/** The clusters that a search finds, or else the chosen one, stand out from the rest. */
const inFront = () => (state.search.trim() ? searched() : state.faded ? [state.cluster] : state.depth.shown);

function frontLeaves() {
  const front = new Uint8Array(N_LEAVES);
  for (const { leaves } of inFront()) for (const leaf of leaves) front[leaf] = 1;
  return front;
}

function paintCells(canvas, to, { codes, palette }) {
  const painter = dotPainter(canvas),
    size = dotSize(N_CELLS),
    front = frontLeaves();
  for (const layer of [0, 1]) {
    const colours = palette.map((colour) => pixelOf(colour, layer ? 0 : 0.72));
    for (let cell = 0; cell < N_CELLS; cell++)
      if (front[cells.leaf[cell]] === layer)
        painter.dot(to.x(cells.x[cell]), to.y(cells.y[cell]), size, colours[codes[cell]]);
  }
  painter.show();
}

/** Ids on their clusters: the chosen one's, and on request the others', as far as there is room. */
function idLabels(to) {
  const others = state.search.trim() ? searched() : state.ids ? state.depth.shown : [],
    taken = [];
  return [...new Set([state.cluster, ...others])].map((cluster) => {
    const anchor = [largestLeaf(cluster), ...cluster.leaves]
      .map((leaf) => data.cells.anchors[leaf])
      .find(([x]) => x !== null);
    if (!anchor) return null;
    const [x, y] = [to.x(anchor[0] * FULL), to.y(anchor[1] * FULL)];
    if (taken.some(([a, b]) => Math.abs(a - x) < 20 && Math.abs(b - y) < 11)) return null;
    taken.push([x, y]);
    const look = cluster === state.cluster ? { "font-size": 13, "font-weight": 700 } : { "font-size": 10 };
    return label(x, y, cluster.id, {
      class: "id",
      ...MIDDLE,
      stroke: "white",
      "stroke-width": 2.5,
      "paint-order": "stroke",
      ...look,
    });
  });
}

function drawEmbedding() {
  const canvas = byId("embedding"),
    { clientWidth: width, clientHeight: height } = canvas;
  const to = projection(canvas),
    colours = colouring(),
    small = { ...MIDDLE, fill: MUTED, "font-size": 10 };
  paintCells(canvas, to, colours);
  const axes = [
    svg("path", { d: `M15.5 ${height - 66}v50.5H66`, fill: "none", stroke: GREY }),
    label(41, height - 7, `${data.embedding} 1`, small),
    upward(7, height - 41, `${data.embedding} 2`, small),
  ];
  byId("map-labels").replaceChildren(svg("svg", { width, height }, axes, idLabels(to)));
  byId("embedding-key").replaceChildren(...colours.key);
}

/** The cluster of the cell nearest to the mouse, if one is near. */
function clusterAt(canvas, event) {
  const to = projection(canvas),
    [x, y] = pointIn(canvas, event);
  let nearest = null,
    least = 12 ** 2;
  for (let cell = 0; cell < N_CELLS; cell++) {
    const distance = (to.x(cells.x[cell]) - x) ** 2 + (to.y(cells.y[cell]) - y) ** 2;
    if (distance < least) [nearest, least] = [cell, distance];
  }
  return nearest === null ? null : ownersAt(state.depth)[cells.leaf[nearest]];
}

function startEmbedding() {
  const canvas = byId("embedding");
  const columns = data.groupings.flatMap(({ column, levels }, index) =>
    levels.length > 1 ? option(`column:${index}`, column) : [],
  );
  const byMarker = markerOptions((marker) => `marker:${markers.indexOf(marker)}`);
  byId("colouring").append(option("cluster"), ...columns, optionGroup("Markers", byMarker));
  control("colouring", "colouring", "cluster");
  control("ids", "ids", mainDepth.clusters.length <= FEW_CLUSTERS);
  byId("colouring").addEventListener("input", () => update({ faded: false }));
  canvas.addEventListener("click", (event) => {
    const cluster = clusterAt(canvas, event);
    if (cluster) chooseCluster(cluster);
    else update({ faded: false });
  });
  withTooltip(canvas, (event) => {
    const cluster = clusterAt(canvas, event);
    return cluster && `${labelOf(cluster)}\n${percent(shareOfCohort(cluster))} of all cells`;
  });
  panel("map", ["depth", "cluster", "faded", "colouring", "names", "search", "ids"], drawEmbedding);
}
