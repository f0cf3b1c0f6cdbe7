// Clouds of cells, painted pixel by pixel: as SVG they would be slow, and WebGL needs a GPU.

/** A white canvas to put dots on, in CSS pixels. It has at least twice the screen's, for the sake of saved charts. */
function dotPainter(canvas, cssWidth = canvas.clientWidth, cssHeight = canvas.clientHeight) {
  const ratio = Math.max(devicePixelRatio, 2),
    [width, height] = [cssWidth, cssHeight].map((side) => Math.max(Math.round(side * ratio), 1));
  Object.assign(canvas, { width, height });
  const image = new ImageData(width, height),
    pixels = new Uint32Array(image.data.buffer).fill(0xffffffff);
  return {
    /** `colour` is from `pixelOf`. */
    dot(x, y, size, colour) {
      const side = Math.round(size * ratio);
      const left = clamp(Math.round(x * ratio - side / 2), 0, width - side),
        top = clamp(Math.round(y * ratio - side / 2), 0, height - side);
      for (let row = top; row < top + side; row++)
        for (let at = row * width + left, end = at + side; at < end; at++) pixels[at] = colour;
    },
    show: () => canvas.getContext("2d").putImageData(image, 0, 0),
  };
}

/** Red, green and blue as one pixel, `wash` of the way to white. */
const pixelOf = (colour, wash = 0) =>
  new Uint32Array(Uint8Array.of(...colour.map((value) => value + (255 - value) * wash), 255).buffer)[0];
const dotSize = (count) => clamp(200 / Math.sqrt(count), 1, 3.5);

const TILE = 132;

/**
 * A small plot. `points` has x and y from 0 to 255 and an index into `colours` for each; `outline` is a gate's corners
 * on the same scale. `lines` of text go above it, and `axes` name its sides.
 */
function tile(lines, points, colours, { outline = [], axes } = {}) {
  const canvas = html("canvas"),
    painter = dotPainter(canvas, TILE, TILE),
    palette = colours.map((colour) => pixelOf(rgb(colour)));
  const place = (x, y) => [(TILE * x) / 256, TILE - (TILE * y) / 256];
  for (let at = 0; at < points.length; at += 3)
    painter.dot(...place(points[at], points[at + 1]), 1.5, palette[points[at + 2]]);
  painter.show();
  const small = { "font-size": 10, stroke: "white", "stroke-width": 3, "paint-order": "stroke", ...END };
  const over = svg(
    "svg",
    { width: TILE, height: TILE },
    svg("rect", { width: TILE, height: TILE, fill: "none", stroke: GREY }),
    outline.length > 0 &&
      svg("polygon", { points: outline.map((corner) => place(...corner)).join(" "), fill: "none", stroke: INK }),
    axes && [
      label(TILE - 3, TILE - 7, fitted(axes[0], TILE - 20, 10), small),
      upward(7, 3, fitted(axes[1], TILE - 20, 10), small),
    ],
  );
  const caption = html(
    "figcaption",
    { title: lines.join(": ") },
    lines.map((line) => html("div", {}, fitted(line, TILE, 11))),
  );
  return html("figure", {}, caption, html("div", { class: "layers" }, canvas, over));
}
