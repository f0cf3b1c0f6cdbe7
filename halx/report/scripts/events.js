// The events kept for drawing on any two markers. A marker's values are levels from 0 to 255 between its limits.

const ALL_SAMPLES = -1;
const eventStarts = data.events.sizes.reduce((starts, size) => [...starts, starts.at(-1) + size], [0]);
const levelsOf = remembered((marker) => unpack(data.events.markers[marker].levels));
/** Each event's leaf of a source; −1 for one that a pre-gate removed. */
const eventLeaves = remembered((method) => unpack(data.events.leaves[method], Int16Array));
const eventSpan = (sample) =>
  sample === ALL_SAMPLES ? [0, eventStarts.at(-1)] : eventStarts.slice(sample, sample + 2);

function levelAt(marker, value) {
  const [low, high] = data.events.markers[marker].limits;
  return (256 * (value - low)) / (high - low);
}

/** How many of its sample's cells each event stands for. Rare clusters were drawn more fully than common ones. */
const eventWeights = remembered(() => {
  const leaves = eventLeaves(data.clustered),
    weights = new Float32Array(leaves.length);
  data.sources[data.clustered].leafCounts.forEach((counts, sample) => {
    const [start, end] = eventSpan(sample),
      drawn = new Uint32Array(counts.length);
    for (let at = start; at < end; at++) if (leaves[at] >= 0) drawn[leaves[at]]++;
    for (let at = start; at < end; at++) if (leaves[at] >= 0) weights[at] = counts[leaves[at]] / drawn[leaves[at]];
  });
  return weights;
});

/** A sample's events that are in a population, those that are not, and those that pre-gates removed. */
function eventsOf({ method, leaves }, sample) {
  const own = eventLeaves(method),
    member = new Uint8Array(data.sources[method].leafSizes.length),
    [start, end] = eventSpan(sample);
  const [inside, others, removed] = [[], [], []];
  for (const leaf of leaves) member[leaf] = 1;
  for (let at = start; at < end; at++) (own[at] < 0 ? removed : member[own[at]] ? inside : others).push(at);
  return { inside, others, removed };
}

/** The markers, starting with those in which a population is brightest beside the other cells. */
function tellingMarkers(population) {
  const { inside, others } = eventsOf(population, ALL_SAMPLES);
  const [own, rest] = [spread(inside, 300), spread(others, 300)],
    mean = (levels, events) => sum(events.map((at) => levels[at])) / (events.length || 1);
  const leads = new Map(markers.map((marker) => [marker, mean(levelsOf(marker), own) - mean(levelsOf(marker), rest)]));
  return [...markers].sort((one, other) => leads.get(other) - leads.get(one));
}
