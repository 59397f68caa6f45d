// Draw the pictures of panels.py, at the screen's own resolution whatever the zoom.
// A view is the point at the canvas's middle and the span of its width, in the picture's pixels.
const pictures = JSON.parse($("#pictures").textContent);
const WHITE = 0xffffffff, BLACK = 0xff000000;

async function unpack(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

function load(number) {
  return (pictures[number].loading ??= decode(...pictures[number]));
}

async function decode([width, height], captions, photograph, drawing) {
  const { lengths, cells, ...picture } = await unpack(drawing);
  const count = picture.panels[0].notes.length;
  const map = new (count > 65536 ? Uint32Array : Uint16Array)(width * height);
  const boxes = Array.from({ length: count }, () => [width, height, 0, 0]);
  const sizes = new Uint32Array(count);
  let at = 0;
  cells.forEach((cell, run) => {
    const x = at % width, y = (at - x) / width;
    boxes[cell] = joined(boxes[cell], [x, y, x + lengths[run], y + 1]);
    sizes[cell] += lengths[run];
    map.fill(cell, at, (at += lengths[run]));
  });
  const photo = photograph && Object.assign(new Image(), { src: photograph });
  if (photo) await new Promise((done) => (photo.onload = photo.onerror = done));
  return { ...picture, width, height, captions, map, boxes, sizes, photo };
}

function joined(a, b) {
  return [Math.min(a[0], b[0]), Math.min(a[1], b[1]), Math.max(a[2], b[2]), Math.max(a[3], b[3])];
}

function withPartners(picture, notes) {
  return new Set(notes.flatMap((note) => [note, ...(picture.notes[note]?.[2] ?? [])]));
}

// What a panel has of these notes; or else, what it mostly has in their place.
function namesIn(picture, { notes, regions }, lit) {
  const nameOf = (cell) => picture.regions[regions[cell]][1] || picture.notes[notes[cell]]?.[0];
  const names = [...lit].filter((note) => notes.includes(note)).map((note) => nameOf(notes.indexOf(note)));
  if (names.length) return names.length > 1 && new Set(names).size === 1 ? `${names.length} × ${names[0]}` : names.join(", ");
  const sizes = new Map();
  notes.forEach((_, cell) => {
    const name = nameOf(cell) ?? (picture.regions[regions[cell]][4] ? "void" : "background");
    if (picture.panels.some((other) => lit.has(other.notes[cell]))) sizes.set(name, (sizes.get(name) ?? 0) + picture.sizes[cell]);
  });
  return `(${[...sizes].sort((a, b) => b[1] - a[1])[0]?.[0] ?? "too small to see"})`.replace(" (crowd))", " crowd)");
}

// The view that holds these notes' segments with room around them, or else the whole picture.
function viewOf(picture, canvas, notes = []) {
  const { width, height } = picture, lit = withPartners(picture, notes);
  const shape = canvas.clientWidth / canvas.clientHeight;
  const boxes = picture.boxes.filter((_, cell) => picture.panels.some((p) => lit.has(p.notes[cell])));
  const [left, top, right, bottom] = boxes.length ? boxes.reduce(joined) : [0, 0, width, height];
  const span = Math.max(right - left, (bottom - top) * shape) * 1.5 + 48 * Math.max(1, shape);
  return held(picture, canvas, { x: (left + right) / 2, y: (top + bottom) / 2, span });
}

// The nearest view that stays on the picture.
function held({ width, height }, canvas, view) {
  const shape = canvas.clientWidth / canvas.clientHeight;
  const span = Math.min(Math.max(view.span, 8), Math.max(width, height * shape));
  const hold = (value, seen, size) => (seen >= size ? size / 2 : Math.min(Math.max(value, seen / 2), size - seen / 2));
  return { x: hold(view.x, span, width), y: hold(view.y, span / shape, height), span };
}

function pointOf(canvas, view, event) {
  const box = canvas.getBoundingClientRect(), scale = view.span / box.width;
  const x = view.x + (event.clientX - box.left - box.width / 2) * scale;
  return { x, y: view.y + (event.clientY - box.top - box.height / 2) * scale };
}

function noteAt(picture, panel, { x, y }) {
  const inside = x >= 0 && y >= 0 && x < picture.width && y < picture.height;
  return inside ? picture.panels[panel].notes[picture.map[Math.floor(y) * picture.width + Math.floor(x)]] : 0;
}

// `chosen` notes and their partners stand out. A panel that has none shows their place, dashed.
function draw(canvas, picture, at, view, chosen, { colours = true, labels = true } = {}) {
  const panel = picture.panels[at], lit = withPartners(picture, chosen), density = Math.min(2, devicePixelRatio);
  const width = (canvas.width = Math.max(1, Math.round(canvas.clientWidth * density)));
  const height = (canvas.height = Math.max(1, Math.round(canvas.clientHeight * density)));
  const opacity = colours * (lit.size ? 0.3 : 0.55), pen = canvas.getContext("2d"), scale = width / view.span;
  const left = width / 2 - view.x * scale, top = height / 2 - view.y * scale;
  if (picture.photo) {
    const box = [left, top, picture.width * scale, picture.height * scale];
    pen.drawImage(picture.photo, ...box);
    for (const [operation, tint] of panel.pale ? [["saturation", "#888"], ["source-over", "#fff9"]] : []) {
      Object.assign(pen, { globalCompositeOperation: operation, fillStyle: tint }).fillRect(...box);
    }
  }
  const source = (count, start) => Int32Array.from({ length: count }, (_, i) => Math.floor((i + 0.5 - start) / scale));
  const columns = source(width, left), cells = new Int32Array(width * height).fill(-1);
  source(height, top).forEach((row, y) => {
    if (row < 0 || row >= picture.height) return;
    for (let x = 0; x < width; x++) {
      if (columns[x] >= 0 && columns[x] < picture.width) cells[y * width + x] = picture.map[row * picture.width + columns[x]];
    }
  });
  const looks = looksOf(picture, panel, lit, opacity), layer = new OffscreenCanvas(width, height);
  layer.getContext("2d").putImageData(paint(cells, width, looks, Math.round(density)), 0, 0);
  pen.drawImage(layer, 0, 0);
  if (colours && labels) label(pen, cells, width, looks, density);
}

function looksOf(picture, panel, lit, opacity) {
  const rgba = ([r, g, b], alpha) => (Math.min(255, 255 * alpha) << 24 | b << 16 | g << 8 | r) >>> 0;
  const dashed = !panel.notes.some((note) => lit.has(note));
  return panel.notes.map((note, cell) => {
    const [colour, text, stripes, edge, strength] = picture.regions[panel.regions[cell]];
    const ghost = dashed && picture.panels.some((other) => lit.has(other.notes[cell]));
    const dim = lit.size && !lit.has(note), shade = (tint, part) => (dim && !ghost ? tint.map((channel) => channel * part) : tint);
    const alpha = !picture.photo ? 1 : dim ? (opacity && !ghost ? 0.45 : 0) : opacity * strength;
    return {
      area: note * picture.regions.length + panel.regions[cell],
      fill: rgba(shade(colour, 0.3), alpha),
      stripe: rgba(shade(stripes ?? colour, stripes ? 0.6 : 0.3), alpha),
      edge: strength && opacity && rgba(edge ?? colour.map((channel) => channel * (dim ? 0.9 : 0.55)), dim && picture.photo ? 0.55 : 1),
      lit: lit.has(note),
      ghost,
      text,
    };
  });
}

function paint(cells, width, looks, thick) {
  const image = new ImageData(width, cells.length / width), pixels = new Uint32Array(image.data.buffer);
  for (let y = 0, at = 0; at < cells.length; y++) {
    for (let x = 0; x < width; x++, at++) {
      const cell = cells[at];
      if (cell < 0) continue;
      const own = looks[cell], reach = own.lit ? 2 * thick : thick, rows = reach * width;
      pixels[at] = (x + y) % (9 * thick) < 3 * thick ? own.stripe : own.fill;
      const isInner = at >= rows && at + rows < cells.length && cells[at - rows] === cell && cells[at + rows] === cell;
      if (isInner && cells[at - reach] === cell && cells[at + reach] === cell) continue;
      for (let side = 0; side < 4; side++) {
        const step = side & 1 ? -reach : reach;
        const near = side < 2 ? (x + step < 0 || x + step >= width ? -1 : at + step) : at + step * width;
        if (near < 0 || near >= cells.length || cells[near] === cell || cells[near] < 0) continue;
        const other = looks[cells[near]], isEdge = other.area !== own.area;
        if (isEdge && own.lit) pixels[at] = WHITE;
        else if (own.ghost !== other.ghost) pixels[at] = (x / thick / 4 ^ y / thick / 4) & 1 ? WHITE : BLACK;
        else if (isEdge && other.lit) pixels[at] = BLACK;
        else {
          if (isEdge && step > 0) pixels[at] = own.edge || other.edge || pixels[at];
          continue;
        }
        break;
      }
    }
  }
  return image;
}

// Write each name where its segment is deepest, unless it would hide the segment or another name.
function label(pen, cells, width, looks, density) {
  const step = Math.round(4 * density), across = Math.floor(width / step), down = Math.floor(cells.length / width / step);
  const grid = Array.from({ length: across * down }, (_, i) => looks[cells[(Math.floor(i / across) * width + (i % across)) * step]]);
  const depth = new Float32Array(grid.length).fill(Infinity), spots = new Map();
  const from = (i, near, cost) => (grid[near]?.area === grid[i]?.area && near % across ? depth[near] : 0) + cost;
  for (let i = 0; i < grid.length; i++) depth[i] = Math.min(from(i, i - 1, 0.7) || 0, from(i, i - across, 1) || 0);
  for (let i = grid.length - 1; i >= 0; i--) {
    depth[i] = Math.min(depth[i], from(i, i + 1, 0.7) || 0, from(i, i + across, 1) || 0);
    if (!grid[i]?.text) continue;
    const spot = spots.get(grid[i].area) ?? { ...grid[i], size: 0, i };
    spots.set(spot.area, Object.assign(spot, { size: spot.size + step * step, i: depth[i] > depth[spot.i] ? i : spot.i }));
  }
  const tall = 16 * density, taken = [];
  pen.font = `${11.5 * density}px ${getComputedStyle(pen.canvas).fontFamily}`;
  pen.textBaseline = "middle";
  for (const { text, size, i } of [...spots.values()].sort((a, b) => b.lit - a.lit || b.size - a.size)) {
    if (depth[i] < 2) continue;
    const wide = pen.measureText(text).width + 8 * density;
    const x = Math.max(0, Math.min((i % across) * step - wide / 2, width - wide)), y = Math.floor(i / across) * step - tall / 2;
    const collides = taken.some(([left, top, right]) => x < right && left < x + wide && Math.abs(y - top) < tall);
    if (collides || wide > width || 3 * wide * tall > size) continue;
    taken.push([x, y, x + wide]);
    pen.fillStyle = "#14161ab8";
    pen.fillRect(x, y, wide, tall);
    pen.fillStyle = "#fff";
    pen.fillText(text, x + 4 * density, y + tall / 2 + density / 2);
  }
}
