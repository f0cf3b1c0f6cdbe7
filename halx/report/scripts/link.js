// A link to the view: the section on the screen and the reader's choices, after the # of the page's address.

/** The keys of the state that no menu or box holds: how to write each, and how to read it. */
const linked = {
  depth: [({ depth }) => depth, (text) => depths.find(({ depth, shown }) => depth === text && shown.length)],
  cluster: [({ id }) => id, (text) => (Object.hasOwn(clusters, text) ? clusters[text] : undefined)],
  faded: [String, (text) => text === "true"],
};

/** Undefined for what a menu does not offer, as when the link is from another run. */
function readControl(node, text) {
  if (node.type === "checkbox") return text === "true";
  return !node.options || [...node.options].some(({ value }) => value === text) ? text : undefined;
}

function sectionInView() {
  const sections = [...document.querySelectorAll("nav a")].map((link) => byId(link.hash.slice(1)));
  return sections.findLast((section) => section.getBoundingClientRect().top < innerHeight / 3) ?? sections[0];
}

let opening = {}; // the state before any choice

function linkToView() {
  const fields = new URLSearchParams({ at: sectionInView().id });
  for (const [key, [write]] of Object.entries(linked)) if (state[key] !== null) fields.set(key, write(state[key]));
  for (const key of controls.keys()) if (state[key] !== opening[key]) fields.set(key, state[key]);
  return `#${fields}`;
}

function followLink() {
  const fields = new URLSearchParams(location.hash.slice(1)),
    at = fields.get("at") ?? location.hash.slice(1);
  if (fields.has("at")) {
    update(Object.fromEntries([...controls.keys()].map((key) => [key, opening[key]])));
    for (const [key, text] of fields) {
      const value = Object.hasOwn(linked, key)
        ? linked[key][1](text)
        : controls.has(key)
          ? readControl(controls.get(key), text)
          : undefined;
      if (value !== undefined) update({ [key]: value });
    }
    update({ leaf: largestLeaf(state.cluster) });
  }
  if (byId(at)) goTo(at);
}

function startLinks() {
  opening = { ...state };
  byId("link").addEventListener("click", () => {
    history.replaceState(null, "", linkToView());
    byId("link-box").hidden = false;
    byId("link-text").value = location.href;
    byId("link-text").focus({ preventScroll: true });
    byId("link-text").select();
  });
  byId("link-text").addEventListener("blur", () => (byId("link-box").hidden = true));
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='#']");
    if (link) goTo(link.hash.slice(1));
  });
  addEventListener("hashchange", followLink);
  followLink();
}
