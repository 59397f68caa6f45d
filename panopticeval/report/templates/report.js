"use strict";

// The class table.
const table = document.querySelector("#classes");
const rows = [...table.tBodies[0].rows];
const search = document.querySelector("#search");
const kind = document.querySelector("#kind");

function filter() {
  const text = search.value.trim().toLowerCase();
  for (const row of rows) {
    const named = row.cells[0].textContent.toLowerCase().includes(text);
    row.hidden = !(named && row.dataset.kinds.split(" ").includes(kind.value));
  }
  const shown = rows.filter((row) => !row.hidden).length;
  document.querySelector("#shown").textContent = `${shown} of ${rows.length}`;
}

function sortBy(header) {
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of header.parentNode.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const order = (first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[header.cellIndex]);
    if (!("value" in a.dataset)) return sign * a.textContent.localeCompare(b.textContent);
    const [x, y] = [a, b].map((cell) => parseFloat(cell.dataset.value));
    return isNaN(x) - isNaN(y) || sign * (x - y) || 0; // undefined scores stay last
  };
  table.tBodies[0].append(...[...rows].sort(order));
}

search.addEventListener("input", filter);
kind.addEventListener("change", filter);
for (const button of table.querySelectorAll("thead button")) {
  button.addEventListener("click", () => sortBy(button.parentNode));
}
filter();

// Pointing at a segment describes it, and dims all but it and its partners in each panel.
const tip = document.querySelector("#tip");

async function inflate(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint32Array(await new Response(stream).arrayBuffer());
}

function spotlight(canvas, places, lit) {
  const shade = new ImageData(canvas.width, canvas.height);
  const pixels = new Uint32Array(shade.data.buffer);
  if (lit) places.forEach((place, at) => (pixels[at] = lit.has(place) ? 0 : 0xa8ffffff));
  canvas.getContext("2d").putImageData(shade, 0, 0);
}

function placeTip(event) {
  const room = document.documentElement.clientWidth - tip.offsetWidth - 6;
  const below = event.clientY + 18;
  const top = below + tip.offsetHeight < innerHeight ? below : below - tip.offsetHeight - 30;
  tip.style.translate = `${Math.max(6, Math.min(event.clientX + 14, room))}px ${top}px`;
}

for (const block of document.querySelectorAll(".case")) {
  const frames = [...block.querySelectorAll(".frame")];
  const canvases = frames.map((frame) => frame.querySelector("canvas"));
  let segments, maps, latest, current;

  async function point(event) {
    latest = event;
    segments ??= JSON.parse(block.querySelector("script").textContent);
    maps ??= Promise.all(frames.map((frame) => inflate(frame.dataset.pointed)));
    const panel = frames.indexOf(event.currentTarget);
    const places = await maps;
    if (event !== latest) return;
    const { width, height } = canvases[panel];
    const box = frames[panel].getBoundingClientRect();
    const x = Math.floor(((event.clientX - box.left) / box.width) * width);
    const y = Math.floor(((event.clientY - box.top) / box.height) * height);
    const inside = event.type !== "pointerleave" && x >= 0 && x < width;
    const place = inside ? places[panel][y * width + x] : undefined;
    const segment = segments[place];
    tip.hidden = !segment;
    if (place !== current) {
      current = place;
      const lit = place ? new Set([place, ...segment.partners]) : null;
      canvases.forEach((canvas, at) => spotlight(canvas, places[at], lit));
      const lines = segment ? [segment.title, ...segment.lines] : [];
      tip.replaceChildren(
        ...lines.map((textContent) => Object.assign(document.createElement("div"), { textContent })),
      );
    }
    placeTip(event);
  }

  for (const frame of frames) {
    frame.addEventListener("pointermove", point);
    frame.addEventListener("click", point); // a tap
    frame.addEventListener("pointerleave", point);
  }
}
