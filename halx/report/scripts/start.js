// Open on the first finding, or else on the largest cluster.

// Plotly comes deflated, which takes 3 MB off the page.
const deflated = new Blob([unpack(byId("plotly").textContent)]).stream();
document.head.append(
  html("script", {}, await new Response(deflated.pipeThrough(new DecompressionStream("deflate"))).text()),
);

startNaming();
if (comparisons.length) {
  startFindings();
  startPrediction();
}
state.faded = false;
startDepth();
startHierarchy();
startEmbedding();
startProfile();
startHeatmap();
startAbundance();
startPairs();
steady("hierarchy", "map", "profile", "heatmap", "share");
if (comparisons.length) startStatistics();
startReferences();
if (data.gating) startGating();
if (data.variability) startVariability();
startQuality();
startSamples();
startSaving();
startLinks();

byId("copy").addEventListener("click", async () => {
  getSelection().selectAllChildren(byId("methods-text"));
  await navigator.clipboard?.writeText(byId("methods-text").innerText);
  byId("copy").textContent = navigator.clipboard ? "Copied" : "Selected: press Ctrl+C";
});

addEventListener("beforeprint", () => panels.forEach(refresh));
let drawnWidth = innerWidth;
addEventListener("resize", () => {
  if (drawnWidth === innerWidth) return; // a phone's height changes as it scrolls
  drawnWidth = innerWidth;
  for (const entry of panels.values()) entry.stale = true;
  redraw();
});

// Draw what is on the screen, and then the rest a panel at a time, so that the reader does not wait.
for (const entry of panels.values()) {
  const { top, bottom } = entry.place.getBoundingClientRect();
  if (top < innerHeight && bottom >= 0) refresh(entry);
}
await new Promise((resume) => setTimeout(resume));
document.body.dataset.open = performance.now();
for (const entry of panels.values()) {
  await new Promise((resume) => setTimeout(resume));
  refresh(entry);
}
document.body.dataset.ready = performance.now();
