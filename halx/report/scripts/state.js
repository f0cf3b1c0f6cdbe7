// What the reader has chosen, and the panels that follow it.

const state = {
  depth: mainDepth,
  cluster: null,
  leaf: null, // followed from depth to depth, so that the slider walks one lineage
  faded: false, // whether the embedding fades the other clusters
  merging: null, // a cluster that the next one chosen is to join, and the name typed for them
};

const panels = new Map(),
  controls = new Map();
let frame = null;

// A panel is redrawn only while it can be seen, which keeps the slider quick however long the page is.
const watcher = new IntersectionObserver((entries) => {
  for (const entry of entries) panels.get(entry.target).visible = entry.isIntersecting;
  redraw();
});

/** Draw the element with this id, if the page has it, and again whenever one of the `keys` of the state changes. */
function panel(id, keys, draw) {
  const place = byId(id);
  if (!place) return;
  panels.set(place, { place, keys, stale: true, visible: false, draw: () => draw(place) });
  watcher.observe(place);
}

function refresh(entry) {
  if (!entry.stale || !entry.place.clientWidth) return; // a hidden frame has no width to draw in
  entry.stale = false;
  entry.draw();
}

function redraw() {
  frame ??= requestAnimationFrame(() => {
    frame = null;
    for (const entry of panels.values()) if (entry.visible) refresh(entry);
  });
}

function update(changes) {
  const changed = Object.keys(changes).filter((key) => state[key] !== changes[key]);
  Object.assign(state, changes);
  for (const key of changed) showControl(key);
  for (const entry of panels.values()) entry.stale ||= entry.keys.some((key) => changed.includes(key));
  redraw();
}

function showControl(key) {
  const node = controls.get(key);
  if (node) node[node.type === "checkbox" ? "checked" : "value"] = state[key];
}

/** Keep a menu, box or tick, if the page has it, and a key of the state alike. */
function control(id, key, initial) {
  const node = byId(id);
  state[key] = initial;
  if (!node) return;
  controls.set(key, node);
  showControl(key);
  node.addEventListener("input", () => update({ [key]: node.type === "checkbox" ? node.checked : node.value }));
}

const option = (value, text = value) => html("option", { value }, text);
const optionGroup = (title, options) => html("optgroup", { label: title }, options);
const markerOptions = (value = (marker) => marker) =>
  [...markers].sort(naturally).map((marker) => option(value(marker), marker));

/** Fill a menu, and keep the index of its choice in the state. */
function menu(id, key, labels) {
  byId(id)?.append(...labels.map((text, index) => option(index, text)));
  control(id, key, "0");
}

const chooseDepth = (depth) => update({ depth, cluster: ownersAt(depth)[state.leaf] });

function chooseCluster(cluster) {
  if (state.merging) mergeWith(cluster);
  else update({ cluster, leaf: largestLeaf(cluster), faded: true });
}

/** Show a HAL-x cluster at a depth that has it. */
function followPopulation(population) {
  if (population.method !== data.clustered) return;
  const depth = [state.depth, mainDepth, ...data.depths].find(({ shown }) => shown.includes(population));
  update({ depth: depth ?? state.depth, merging: null });
  chooseCluster(population);
}

/** Scroll to an element, once everything above it has its final height. */
function goTo(id) {
  const target = byId(id);
  for (const entry of panels.values()) {
    const above = target.compareDocumentPosition(entry.place) & Node.DOCUMENT_POSITION_PRECEDING;
    if (above && !entry.steady) refresh(entry);
  }
  target.scrollIntoView();
}

/** These panels' heights do not follow their contents. */
function steady(...ids) {
  for (const id of ids) panels.get(byId(id)).steady = true;
}
