// Each sample's composition, and the chosen cluster's share of it.

const stratumOf = new Map([...strata].flatMap(([name, rows]) => rows.map((row) => [row, name])));
const unplaced = range(samples.length).filter((row) => !stratumOf.has(row));
/** Every sample, by stratum and group. */
const sampleBlocks = (strata.has("all") ? [["all", range(samples.length)]] : [...strata, ["not compared", unplaced]])
  .filter(([, rows]) => rows.length)
  .map(([name, rows]) => ({
    name: name === "all" ? "" : name,
    rows: [...rows].sort((one, other) => groups.codes[one] - groups.codes[other] || inBatchOrder(one, other)),
  }));

function drawComposition(place) {
  const [left, top, gap, whole] = [34, 20, 12, 340],
    small = { "font-size": 10, ...END };
  const step = Math.min((place.clientWidth - left - gap * (sampleBlocks.length - 1)) / samples.length, 90),
    hasNames = step >= 10,
    bar = (step > 4 ? step - 1 : step).toFixed(2);
  const height =
    whole - top - (hasNames ? 18 + 0.85 * Math.max(...samples.map((name) => widthOf(clip(name, 16)))) : 32);
  const columns = [];
  const titles = sampleBlocks.map(({ name, rows }, block) => {
    const start = left + gap * block + step * columns.length;
    columns.push(...rows.map((row, index) => ({ row, x: Number((start + step * index).toFixed(2)) })));
    return label(start + (step * rows.length) / 2, 8, fitted(name, step * rows.length + gap), MIDDLE);
  });
  const { shown } = state.depth,
    fractions = shown.map(fractionsOf),
    filled = samples.map(() => top),
    front = frontLeaves();
  const layers = shown.map((cluster, index) => {
    const pieces = columns.map(({ x, row }) => {
      const tall = height * fractions[index][row];
      filled[row] += tall;
      return tall < 0.02 ? "" : box(x, Math.round(50 * (filled[row] - tall)) / 50, bar, Math.round(50 * tall) / 50);
    });
    const strong = cluster.leaves.some((leaf) => front[leaf]);
    return svg("path", { d: pieces.join(""), fill: `rgb(${blend([cluster.colour, "#ffffff"], strong ? 0 : 0.6)})` });
  });
  const drawing = svg(
    "svg",
    { width: place.clientWidth, height: whole },
    titles,
    layers,
    columns.map(({ x, row }) => [
      svg("path", { d: box(x, top + height + 4, bar, 6), fill: groups.colours[groups.codes[row]] }),
      hasNames && upward(x + step / 2, top + height + 14, clip(samples[row], 16), small),
    ]),
    [0, 25, 50, 75, 100].map((tick) =>
      label(left - 6, top + height * (1 - tick / 100), tick, { ...small, fill: MUTED }),
    ),
    !hasNames &&
      label((left + place.clientWidth) / 2, whole - 8, counted(samples.length, "sample"), { ...MIDDLE, fill: MUTED }),
  );
  place.replaceChildren(drawing, html("div", { class: "key" }, groups.levels.length > 1 && colourKey(groups)));

  function pieceAt(event) {
    const [x, y] = pointIn(drawing, event),
      column = columns.find((one) => one.x <= x && x < one.x + step);
    let rest = (y - top) / height;
    const index = column && rest >= 0 ? fractions.findIndex((own) => (rest -= own[column.row]) < 0) : -1;
    return index < 0
      ? null
      : { sample: samples[column.row], cluster: shown[index], fraction: fractions[index][column.row] };
  }
  drawing.addEventListener("click", (event) => {
    const piece = pieceAt(event);
    if (piece) chooseCluster(piece.cluster);
    else update({ faded: false });
  });
  withTooltip(drawing, (event) => {
    const piece = pieceAt(event);
    return piece && `${piece.sample}\n${labelOf(piece.cluster)}\n${percent(piece.fraction)}`;
  });
}

function drawShare(place) {
  byId("share-title").replaceChildren(populationTag(state.cluster));
  const fractions = fractionsOf(state.cluster),
    labels = [],
    annotations = [];
  const traces = sampleBlocks.flatMap(({ name, rows }) => {
    const split = splitByGroup(rows),
      first = labels.length;
    labels.push(...split.map((group) => clip(group.level, 14)));
    annotations.push({ ...panelTitle(clip(name, 16), first + (split.length - 1) / 2), xref: "x" });
    return split.flatMap((group, at) =>
      strip(
        group.of(rows),
        group.of(rows).map((row) => 100 * fractions[row]),
        first + at,
        group.colour,
        { unit: "%" },
      ),
    );
  });
  chart(place, [...traces, ...sheetBatches.keys], {
    annotations,
    showlegend: sheetBatches.keys.length > 0,
    legend: { orientation: "h", x: 0, y: 0, yref: "container", yanchor: "bottom" },
    xaxis: namedAxis("", labels),
    yaxis: axis("% of the sample’s cells", { rangemode: "tozero" }),
  });
}

function startAbundance() {
  const counts = (cluster) =>
    countsOf(cluster).map((own, row) => ({
      sample: samples[row],
      ...clusterRecord(cluster),
      cells: own,
      fraction: own / totals[row],
    }));
  savedTables.set(byId("composition"), () => plainTable(searched().flatMap(counts)));
  panel("composition", ["depth", "cluster", "faded", "names", "search"], drawComposition);
  panel("share", ["cluster", "names"], drawShare);
}
