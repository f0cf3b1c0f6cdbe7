// The chosen cluster's level of each marker.

const PERCENTILES = [5, 25, 50, 75, 95],
  MEDIAN = 2;
const isState = (marker) => data.stateMarkers.includes(markers[marker]);
const markerOrder = [...data.markerOrder].sort((one, other) => isState(one) - isState(other));
const inMarkerOrder = (values) => markerOrder.map((marker) => values[marker]);
const markerLabels = inMarkerOrder(markers).map((marker) => clip(marker, 16));

const profiled = () => largest(partsOf(state.cluster), shareOfCohort);

/** Round numbers between two, a few of them. */
function ticksBetween(low, high) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 5)),
    step = power * [1, 2, 5, 10].find((times) => (high - low) / (times * power) <= 5);
  return range(7)
    .map((at) => Number((step * (Math.ceil(low / step) + at)).toPrecision(6)))
    .filter((tick) => tick <= high);
}

// It is drawn at every click on a cluster, for which Plotly is too slow.
function drawProfile(place) {
  const cluster = profiled(),
    { clientWidth: width, clientHeight: height } = place,
    [own, all] = [cluster, clusters[ROOT]].map(({ quantiles }) => quantiles.map(inMarkerOrder));
  const note =
    own[MEDIAN][0] === null ? "none of its cells was sampled" : `${percent(shareOfCohort(state.cluster))} of cells`;
  byId("profile-title").replaceChildren(populationTag(state.cluster), html("small", { class: "choices" }, note));
  byId("profile-note").textContent =
    (cluster === state.cluster ? "" : `Its largest part, ${cluster.id}. `) +
    "Median, quartiles and 5–95%. Grey: 5–95% of all cells.";

  const step = Math.min((width - 48) / markers.length, 44),
    size = clamp(step - 1, 6, 10),
    bottom = height - 8 - (size / 12) * Math.max(...markerLabels.map(widthOf));
  const low = Math.min(...all[0], ...own[0].filter((value) => value !== null)),
    high = Math.max(...all[4], ...own[4], low + 1e-3);
  const y = (value) => bottom - 4 - ((bottom - 10) * (value - low)) / (high - low),
    muted = { "font-size": 10, fill: MUTED };
  const columns = markerLabels.map((text, at) => {
    const x = 46 + step * (at + 0.5),
      [, lower, median, upper] = own.map((levels) => levels[at]);
    const bar = (levels, from, to, stroke, share) =>
      svg("path", {
        d: `M${x} ${y(levels[from][at])}V${y(levels[to][at])}`,
        stroke,
        "stroke-width": Math.max(share * step, 1),
      });
    return svg(
      "g",
      {},
      svg(
        "title",
        {},
        `${inMarkerOrder(markers)[at]}: median ${fixed(median)}, quartiles ${fixed(lower)} to ${fixed(upper)}`,
      ),
      bar(all, 0, 4, "#e8ebef", 0.7),
      median !== null && [
        bar(own, 0, 4, MUTED, 0),
        bar(own, 1, 3, cluster.colour, 0.55),
        svg("circle", { cx: x, cy: y(median), r: 2.5, fill: "white", stroke: INK }),
      ],
      upward(x, bottom + 4, text, { ...END, "font-size": size }),
    );
  });
  const axes = [
    svg("path", { d: `M44.5 0V${bottom}h${step * markers.length}`, fill: "none", stroke: GREY }),
    ticksBetween(low, high).map((tick) => label(41, y(tick), tick, { ...END, ...muted })),
    upward(6, bottom / 2, "Transformed", { ...MIDDLE, ...muted }),
  ];
  place.replaceChildren(svg("svg", { width, height }, axes, columns));
}

function startProfile() {
  savedTables.set(byId("profile"), () => ({
    heads: ["cv_score", "cluster", "name", "marker", ...PERCENTILES.map((level) => `percentile_${level}`)],
    lines: markerOrder.map((at) => [
      ...Object.values(clusterRecord(profiled())),
      markers[at],
      ...profiled().quantiles.map((levels) => levels[at]),
    ]),
  }));
  panel("profile", ["cluster", "names"], drawProfile);
}
