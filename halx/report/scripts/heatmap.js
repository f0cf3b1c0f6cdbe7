// Every cluster's medians. The markers' names stay in view while the rows scroll.

const HEAT_ROW = 19,
  SHADES = 64;
const HEAT_TOP = 34 + Math.max(24, ...markerLabels.map(widthOf));

/** A population merged in the page has no medians yet, so each of its parts has a row. */
const heatmapRows = () => searched().flatMap(partsOf);

/** Where each marker's column starts. State markers stand apart. */
function heatmapColumns(room) {
  const names = Math.max(...state.depth.shown.flatMap(partsOf).map(({ name }) => widthOf(name)));
  const left = Math.min(names + 50, Math.max(room - 90 - 14 * markers.length, Math.min(0.55 * room, 260)));
  const width = clamp(Math.floor((room - left - 90) / markers.length), 13, 48);
  return { left, width, starts: markerOrder.map((marker, at) => left + width * at + 10 * isState(marker)) };
}

function drawHeatmap(place) {
  const rows = heatmapRows(),
    { left, width, starts } = heatmapColumns(place.clientWidth),
    right = starts.at(-1) + width;
  const [low, high] = data.limits,
    shades = range(SHADES).map(() => "");
  const lines = rows.map((cluster, index) => {
    const y = HEAT_ROW * index;
    markerOrder.forEach((marker, at) => {
      const median = cluster.quantiles[MEDIAN][marker],
        share = clamp((median - low[marker]) / (high[marker] - low[marker]) || 0, 0, 1);
      if (median !== null) shades[Math.round((SHADES - 1) * share)] += box(starts[at], y + 1, width - 1, HEAT_ROW - 1);
    });
    const share = label(right + 56, y + 10, percent(shareOfCohort(cluster)), { ...END, fill: MUTED, "font-size": 11 });
    return [...drawnTag(cluster, 0, y + 10, left - 6), share];
  });
  const firstState = starts[markerOrder.findIndex(isState)];
  const heads = svg(
    "svg",
    { width: right + 60, height: HEAT_TOP - 20 },
    markerLabels.map((text, at) => upward(starts[at] + width / 2, HEAT_TOP - 24, text, { "font-size": 11 })),
    label(right + 56, HEAT_TOP - 30, "of cells", { ...END, fill: MUTED, "font-size": 11 }),
  );
  const key = html(
    "div",
    { class: "key" },
    rampKey("negative", HEAT, "brightest"),
    firstState && html("span", {}, "State markers stand apart, at the right"),
  );
  const grid = svg(
    "svg",
    { class: "grid", width: right + 60, height: HEAT_ROW * rows.length + 2 },
    shades.map((d, shade) => d && svg("path", { d, fill: `rgb(${blend(HEAT, shade / (SHADES - 1))})` })),
    lines,
    svg("path", { id: "heatmap-chosen", fill: "none", stroke: ORANGE, "stroke-width": 2 }),
  );
  place.replaceChildren(html("div", { class: "pinned", style: `width: ${right + 60}px` }, key, heads), grid);

  function cellAt(event) {
    const [x, y] = pointIn(grid, event);
    return [rows[Math.floor(y / HEAT_ROW)], markerOrder[starts.findIndex((start) => start <= x && x < start + width)]];
  }
  grid.addEventListener("click", (event) => {
    const [part] = cellAt(event);
    if (part) chooseCluster(ownersAt(state.depth)[part.leaves[0]]);
  });
  withTooltip(grid, (event) => {
    const [part, marker] = cellAt(event);
    return (
      part &&
      labelOf(part) +
        (marker === undefined ? "" : `\n${markers[marker]}: median ${fixed(part.quantiles[MEDIAN][marker])}`)
    );
  });
  outlineChosenRows = () => {
    const chosen = partsOf(state.cluster)
      .map((part) => rows.indexOf(part))
      .filter((index) => index >= 0);
    byId("heatmap-chosen").setAttribute(
      "d",
      chosen.map((index) => box(left - 1, HEAT_ROW * index + 1, right - left + 1, HEAT_ROW - 1)).join(""),
    );
  };
  outlineChosenRows();
}

let outlineChosenRows = () => {};

function startHeatmap() {
  const place = byId("heatmap");
  place.style.height = `min(${HEAT_TOP + HEAT_ROW * Math.max(mainDepth.clusters.length, 12) + 24}px, 75vh)`;
  savedTables.set(place, () => ({
    heads: ["cv_score", "cluster", "name", ...inMarkerOrder(markers)],
    lines: heatmapRows().map((part) => [
      ...Object.values(clusterRecord(part)),
      ...inMarkerOrder(part.quantiles[MEDIAN]),
    ]),
  }));
  panel("heatmap", ["depth", "names", "search"], drawHeatmap);
  panel("markers", ["cluster"], () => outlineChosenRows());
}
