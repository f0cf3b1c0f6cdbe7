// The cv-score slider, which stops at every cut of the tree; a button for each depth in the tables; and the search.

const depthButtons = new Map();

function drawDepth() {
  const { depth, shown, branches } = state.depth,
    slider = byId("depth");
  const text = `${depth} · ${counted(shown.length, "cluster")}`;
  byId("depth-value").textContent = text;
  slider.setAttribute("aria-valuetext", text);
  slider.value = stops.indexOf(state.depth) + 1 || branches.length;
  for (const [own, button] of depthButtons) {
    button.setAttribute("aria-pressed", own === state.depth);
    button.hidden = !own.shown.length;
    button.title = counted(own.shown.length, "cluster") + (own.main ? ", the main depth" : "");
  }
}

/** The clusters on show that have every word of the search as their id or in their name. CD4 does not find CD45. */
function searched() {
  const tests = state.search
    .toLowerCase()
    .split(/\s+/)
    .filter(Boolean)
    .map((word) => {
      const literal = word.replace(/[^\w]/g, "\\$&").replaceAll("\\−", "-");
      const pattern = new RegExp(`(?<![a-z\\d])${literal}${/\d$/.test(word) ? "(?![a-z\\d])" : ""}`, "i");
      return ({ id, name }) => word === id || pattern.test(name);
    });
  return state.depth.shown.filter((cluster) => tests.every((test) => test(cluster)));
}

function startDepth() {
  byId("depth").addEventListener("input", (event) => chooseDepth(stops[event.target.value - 1]));
  for (const depth of new Set([...data.depths, curatedDepth]))
    depthButtons.set(
      depth,
      clickable(html("button", {}, depth.depth + (depth.main ? " ★" : "")), () => chooseDepth(depth)),
    );
  byId("depth-buttons").append(...depthButtons.values());
  control("search", "search", "");
  byId("search").addEventListener("keydown", (event) => {
    const found = event.key === "Enter" ? searched() : [];
    if (found.length) chooseCluster(found[(found.indexOf(state.cluster) + 1) % found.length]);
  });
  panel("depth", ["depth", "names"], drawDepth);
}
