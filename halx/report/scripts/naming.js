// The controls that rename and merge, and the work that the browser keeps until it is saved and run.

const STORE = `halx curation ${data.curation.model}`;
const earlier = []; // the names before each change
let downloaded = null, // the names last saved, as text
  stored = true;

function keepWork() {
  try {
    const work = { names: [...state.names], run: namesText(runNames), downloaded };
    if (differsFromRun(state.names)) localStorage.setItem(STORE, JSON.stringify(work));
    else localStorage.removeItem(STORE);
  } catch {
    stored = false; // a browser may refuse storage to a file
  }
}

/** Names that were saved give way to a later run's, which may have been edited since. */
function keptWork() {
  try {
    const work = JSON.parse(localStorage.getItem(STORE));
    if (!work || (work.downloaded === namesText(work.names) && work.run !== namesText(runNames))) return runNames;
    downloaded = work.downloaded;
    return new Map(work.names);
  } catch {
    return runNames;
  }
}

/** `name` is one just given. It stands for one set of cells, which may exist only at the curated depth. */
function showNames(names, name = "") {
  applyNames(names);
  const has = (cluster) => cluster?.name.toLowerCase() === name.toLowerCase(),
    given = name && [state.cluster, ...curatedDepth.shown].find(has);
  const wanted = given && given !== state.cluster ? curatedDepth : state.depth,
    depth = [wanted, mainDepth, stops[data.curation.main.length - 1]].find(({ shown }) => shown.length);
  const cluster = given || ownersAt(depth)[state.leaf];
  update({ names, depth, cluster, leaf: largestLeaf(cluster), merging: null });
  keepWork();
  drawCuration();
}

function changeNames(names, name) {
  earlier.push(state.names);
  showNames(names, name);
}

function nameTogether(joined, typed) {
  const name = typed.trim().replace(/\s+/g, " ");
  changeNames(withPopulation(state.names, joined, name), name);
}

/** The merged population has the name in the box, unless only the other cluster's was given by the reader. */
function mergeWith(other) {
  const { cluster, typed } = state.merging,
    given = membersByName(state.names);
  const theirs = typed === cluster.name && !given.has(typed) && given.has(other.name);
  if (other === cluster) update({ merging: null });
  else nameTogether([cluster, other], theirs ? other.name : typed || cluster.name);
}

function saveCuration() {
  const lines = JSON.parse(namesText(state.names)).map((line) => [...line, data.curation.model]);
  saveTable(
    { heads: ["cluster", "name", "model"], lines: lines.length ? lines : [[ROOT, "", data.curation.model]] },
    "curation.tsv",
  );
  downloaded = namesText(state.names);
  keepWork();
  drawCuration();
}

function drawCuration() {
  const changed = differsFromRun(state.names);
  const unsaved = stored ? "Not saved yet; this browser keeps them" : "Not saved, and this browser will not keep them";
  byId("curation").hidden = !changed && !state.names.size && !earlier.length;
  byId("curation-status").textContent = !changed
    ? "As in the run"
    : downloaded === namesText(state.names)
      ? "Saved; the tables and tests follow once you run again"
      : unsaved;
  byId("undo").disabled = !earlier.length;
  byId("discard").disabled = !changed;
  const entries = [...membersByName(state.names)].map(([name, nodes]) => {
    const remove = () => changeNames(new Map([...state.names].filter(([, other]) => other !== name)));
    const button = clickable(html("button", { title: "Take this name away" }, "×"), remove);
    return html("span", { class: "pill" }, name, html("small", {}, nodes.join(", ")), button);
  });
  byId("curated-names").replaceChildren(...entries);
}

function startNaming() {
  state.leaf = largestLeaf(clusters[ROOT]);
  showNames(keptWork());
  byId("naming").addEventListener("submit", (event) => {
    event.preventDefault();
    nameTogether([state.cluster], byId("name").value);
  });
  clickable(byId("merge"), () =>
    update({
      merging: state.merging ? null : { cluster: state.cluster, typed: byId("name").value.trim() },
      faded: false,
    }),
  );
  clickable(byId("undo"), () => showNames(earlier.pop()));
  clickable(byId("discard"), () => changeNames(runNames));
  clickable(byId("save-curation"), saveCuration);
  addEventListener("keydown", (event) => event.key === "Escape" && update({ merging: null }));
  panel("name", ["cluster", "names"], (input) => (input.value = state.cluster.name));
  panel("merge", ["merging"], (button) => {
    button.textContent = state.merging ? `Click what joins ${state.merging.cluster.id}` : "Merge with…";
    button.setAttribute("aria-pressed", state.merging !== null);
  });
}
