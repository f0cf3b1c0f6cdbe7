// The gating tree and its phenotypes.

function drawGateTree(place) {
  const nodes = treeNodes(data.gating.trees[state.tree]),
    row = 22,
    step = 84;
  const leaves = nodes.filter((node) => node.leaf !== null),
    end = 10 + step * Math.max(...leaves.map((leaf) => leaf.level));
  leaves.forEach((leaf, index) => Object.assign(leaf, { x: end, y: row * (index + 0.5) + 4 }));
  const gates = nodes.filter((node) => node.leaf === null).reverse();
  for (const gate of gates)
    Object.assign(gate, { x: 10 + step * gate.level + step / 2, y: (gate.children[0].y + gate.children[1].y) / 2 });
  const path = gates
    .map(({ x, children: [upper, lower] }) => `M${upper.x} ${upper.y}H${x}V${lower.y}H${lower.x}`)
    .join("");
  const gateLabels = gates.map(({ x, y, marker, threshold }) => {
    const text = `${clip(marker, 9)} ${fixed(threshold, Math.abs(threshold) < 100 ? 1 : 0)}`,
      half = 3.3 * text.length + 5;
    return svg(
      "g",
      {},
      svg("title", {}, `${marker} above or below ${threshold}`),
      svg("rect", { x: x - half, y: y - 8, width: 2 * half, height: 16, rx: 4, fill: "#e6eff8", stroke: "#b9cde0" }),
      label(x, y, text, { ...MIDDLE, "font-size": 10.5 }),
    );
  });
  const leafLabels = leaves.map(({ y, leaf, fraction, population }) => {
    const own = data.sources[TREE_METHOD]?.populations?.[leaf];
    const line = svg(
      "g",
      { class: own ? "row" : "" },
      label(end + 6, y, `G${leaf}`, { "font-weight": 600 }),
      label(end + 100, y, percent(fraction), { ...END, fill: MUTED }),
      label(end + 112, y, population),
    );
    const last = () =>
      treeSteps(own, ALL_SAMPLES)
        .map(({ marker }) => marker)
        .reverse();
    return own ? clickable(line, () => showCells(own, last())) : line;
  });
  const drawing = svg(
    "svg",
    { height: row * leaves.length + 8 },
    svg("path", { ...BRANCH, d: path }),
    gateLabels,
    leafLabels,
  );
  place.replaceChildren(drawing);
  drawing.setAttribute("width", end + 125 + Math.max(...leaves.map(({ population }) => widthOf(population))));
}

function drawPhenotypes(place) {
  const { phenotypes } = data.gating,
    rows = range(samples.length),
    split = splitByGroup(rows),
    lane = 0.8 / split.length;
  const traces = phenotypes.flatMap(({ fractions }, position) =>
    split.flatMap((group, at) => {
      const values = group.of(fractions).map((fraction) => (fraction === null ? null : 100 * fraction));
      return strip(group.of(rows), values, position - 0.4 + lane * (at + 0.5), group.colour, {
        width: 0.8 * lane,
        unit: "%",
        sideways: true,
      });
    }),
  );
  const keys = [
    ...(split.length > 1 ? split : []).map(({ level, colour }) => legendEntry(level, { color: colour })),
    ...sheetBatches.keys,
  ];
  const labels = phenotypes.map(({ name, fractions }) => {
    const resolved = fractions.filter((value) => value !== null).length;
    return `${fitted(name, 0.45 * place.clientWidth)} ${resolved < samples.length ? `(${resolved} of ${samples.length}) ` : ""}`;
  });
  chart(place, [...traces, ...keys], {
    height: 70 + phenotypes.length * clamp(20 * split.length, 32, 100),
    showlegend: keys.length > 0,
    xaxis: axis("% of the sample’s cells", { rangemode: "tozero" }),
    yaxis: namedAxis("", labels, { range: [labels.length - 0.5, -0.5] }),
  });
}

function startGating() {
  const { trees, phenotypes } = data.gating;
  menu(
    "gate-sample",
    "tree",
    trees.map((tree) => tree.sample),
  );
  savedTables.set(byId("gate-tree"), () =>
    plainTable(records(trees[state.tree].nodes).map((row, node) => ({ node, ...row }))),
  );
  savedTables.set(byId("phenotypes"), () =>
    plainTable(
      phenotypes.flatMap(({ name, fractions }) =>
        fractions.map((fraction, row) => ({ sample: samples[row], population: name, fraction })),
      ),
    ),
  );
  panel("gate-tree", ["tree"], drawGateTree);
  panel("phenotypes", [], drawPhenotypes);
}
