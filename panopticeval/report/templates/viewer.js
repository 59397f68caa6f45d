// Pictures in the page, their tooltip, and the dialog in which they open large.
// An item has a `picture` and a `title`; an example also has `notes` to pick out, and `facts`.
// Its `tools`, if any, make buttons that go with it.
const tip = $("#tip"), viewer = $("#viewer"), stage = $("#stage"), segments = $("#segments");
const pointers = new Map();
let opened; // items, at, picture, view, chosen
let opener; // gets the focus back

function linesOf(picture, note) {
  const [title, lines] = picture.notes[note] ?? [];
  return title === undefined ? [] : [make("b", title), ...lines.map((line) => make("div", line))];
}

function showTip(event, picture, note) {
  tip.hidden = !note || event.pointerType === "touch";
  tip.replaceChildren(...linesOf(picture, note));
  (viewer.open ? viewer : document.body).append(tip);
  const left = Math.min(event.clientX + 14, document.documentElement.clientWidth - tip.offsetWidth - 6);
  const fitsBelow = event.clientY + 18 + tip.offsetHeight < innerHeight;
  tip.style.translate = `${Math.max(6, left)}px ${event.clientY + (fitsBelow ? 18 : -12 - tip.offsetHeight)}px`;
}

// Draw an item into the canvases of `button`, which opens it among `items`.
async function mount(button, items, at) {
  const { notes = [] } = items[at], picture = await load(items[at].picture), canvases = $$("canvas", button);
  if (!canvases[0].clientWidth) return;
  const view = viewOf(picture, canvases[0], notes);
  const show = (chosen) => canvases.forEach((canvas, panel) => draw(canvas, picture, panel, view, chosen, { labels: !notes.length }));
  let pointed = 0;
  const point = (event) => {
    const panel = event.type === "pointerleave" ? -1 : canvases.indexOf(event.target);
    const note = panel < 0 ? 0 : noteAt(picture, panel, pointOf(event.target, view, event));
    showTip(event, picture, note);
    if (note !== pointed && !notes.length && event.pointerType !== "touch") show(note ? [note] : []);
    pointed = note;
  };
  button.onpointermove = button.onpointerleave = point;
  button.onclick = () => enlarge(items, at, button);
  show(notes);
  button.dataset.drawn = "";
}

// Append a card for each of the items from `start` to `end`.
async function addCards(container, items, start, end) {
  const cards = items.slice(start, end).map((item) => {
    const holder = $("#card").content.firstElementChild.cloneNode(true), card = $(".card", holder);
    $("b", card).append(item.key ? make("i", "", `key ${item.key}`) : "", item.title);
    $(".facts", card).append(item.facts);
    container.appendChild(holder).append(item.tools?.() ?? "");
    return card;
  });
  for (const [at, card] of cards.entries()) {
    const picture = await load(items[start + at].picture), lit = withPartners(picture, items[start + at].notes);
    for (const [number, panel] of picture.panels.entries()) {
      const caption = picture.captions[number];
      if (!panel.pale) $(".panels", card).append(figure(caption && lit.size ? `${caption}: ${namesIn(picture, panel, lit)}` : caption));
    }
    await mount(card, items, start + at);
  }
}

function figure(caption) {
  const made = make("span", "", "figure");
  made.append(make("span", caption, "caption"), make("canvas"));
  return made;
}

async function enlarge(items, at, from = opener) {
  const item = items[at], picture = await load(item.picture);
  opened = { items, at, picture, chosen: item.notes ?? [] };
  tip.hidden = true;
  $("#viewed").replaceChildren(make("b", item.title), " ", make("span", item.facts, "quiet"), " ", item.tools?.() ?? "");
  $("#place").textContent = `${at + 1} of ${items.length}`;
  const listed = Object.entries(picture.notes).sort(([, a], [, b]) => b[3] - a[3]);
  segments.replaceChildren(new Option(`${listed.length} segments`, ""));
  for (const [note, [title, lines]] of listed) segments.add(new Option([title, ...lines].join(" · "), note));
  stage.replaceChildren(...picture.captions.map(figure));
  opener = from;
  if (!viewer.open) {
    history.replaceState(null, "");
    history.pushState({ viewer: true }, ""); // so that Back closes it
    viewer.showModal();
  }
  if (!viewer.contains(document.activeElement)) stage.focus();
  arrange();
  choose(opened.chosen);
}

// As many columns as show the picture largest.
function arrange() {
  const { picture } = opened, count = picture.captions.length;
  const shape = opened.chosen.length ? 1 : picture.width / picture.height;
  const size = (n) => Math.min(stage.clientWidth / n, (stage.clientHeight / Math.ceil(count / n)) * shape);
  stage.dataset.columns = [1, 2, 3].filter((n) => n <= count).reduce((a, b) => (size(b) > size(a) ? b : a));
  look(viewOf(picture, $("canvas", stage), opened.chosen));
}

function choose(notes) {
  opened.chosen = notes;
  segments.value = notes[0] ?? "";
  $("#details").replaceChildren(...linesOf(opened.picture, notes[0]));
  look(opened.view);
}

function look(view) {
  const canvases = $$("canvas", stage), shown = opened;
  shown.view = held(shown.picture, canvases[0], view);
  cancelAnimationFrame(look.frame);
  look.frame = requestAnimationFrame(() => {
    const colours = $("#colours").checked;
    canvases.forEach((canvas, panel) => draw(canvas, shown.picture, panel, shown.view, shown.chosen, { colours }));
  });
}

function zoom(factor, { x, y } = opened.view) {
  const { view } = opened, span = Math.max(8, view.span / factor), kept = span / view.span;
  look({ x: x + (view.x - x) * kept, y: y + (view.y - y) * kept, span });
}

function pan(right, down) {
  const { x, y, span } = opened.view, scale = span / $("canvas", stage).clientWidth;
  look({ x: x + right * scale, y: y + down * scale, span });
}

function noteUnder(event) {
  const panel = $$("canvas", stage).indexOf(event.target);
  return panel < 0 ? 0 : noteAt(opened.picture, panel, pointOf(event.target, opened.view, event));
}

function goToSegment(index) {
  segments.selectedIndex = (index + segments.length) % segments.length;
  choose(segments.value ? [+segments.value] : []);
  look(viewOf(opened.picture, $("canvas", stage), opened.chosen));
}

const turn = (step) => enlarge(opened.items, (opened.at + step + opened.items.length) % opened.items.length);
const actions = {
  "+": () => zoom(1.6), "=": () => zoom(1.6), "-": () => zoom(1 / 1.6), "0": () => zoom(1e-6),
  ArrowLeft: () => pan(-60, 0), ArrowRight: () => pan(60, 0), ArrowUp: () => pan(0, -60), ArrowDown: () => pan(0, 60),
  ",": () => goToSegment(segments.selectedIndex - 1), ".": () => goToSegment(segments.selectedIndex + 1),
  p: () => turn(-1), n: () => turn(1),
  w: () => $("[data-hotkey=w]", viewer)?.click(), f: () => $("[data-hotkey=f]", viewer)?.click(),
};
for (const button of $$("[data-key]", viewer)) button.onclick = actions[button.dataset.key];
viewer.onkeydown = (event) => {
  if (event.target === segments || event.ctrlKey || event.metaKey || event.altKey || !actions[event.key]) return;
  event.preventDefault();
  actions[event.key]();
};
segments.onchange = () => goToSegment(segments.selectedIndex);
$("#colours").onchange = () => look(opened.view);
$("#close").onclick = () => viewer.close();
stage.onpointerleave = () => (tip.hidden = true);
viewer.onclose = () => {
  tip.hidden = true;
  if (history.state?.viewer) history.back();
  opener.focus({ preventScroll: true });
};

stage.onwheel = (event) => {
  event.preventDefault();
  const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
  if (event.target.matches("canvas")) zoom(Math.exp(-pixels / (event.ctrlKey ? 100 : 350)), pointOf(event.target, opened.view, event));
};
stage.onpointerdown = (event) => {
  if (!event.target.matches("canvas")) return;
  event.target.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, { x: event.clientX, y: event.clientY, moved: 0 });
  if (pointers.size > 1) pointers.forEach((pointer) => (pointer.moved = Infinity));
};
stage.onpointermove = (event) => {
  const own = pointers.get(event.pointerId), other = [...pointers.values()].find((pointer) => pointer !== own);
  showTip(event, opened.picture, own ? 0 : noteUnder(event));
  if (!own) return;
  const { clientX: x, clientY: y } = event;
  pan((own.x - x) / pointers.size, (own.y - y) / pointers.size);
  if (other) {
    const middle = pointOf(event.target, opened.view, { clientX: (x + other.x) / 2, clientY: (y + other.y) / 2 });
    zoom(Math.hypot(x - other.x, y - other.y) / Math.hypot(own.x - other.x, own.y - other.y) || 1, middle);
  }
  Object.assign(own, { x, y, moved: own.moved + Math.hypot(x - own.x, y - own.y) });
};
stage.onpointerup = stage.onpointercancel = (event) => {
  if (pointers.get(event.pointerId)?.moved < 6 && event.type === "pointerup") {
    const note = noteUnder(event);
    choose(note && note !== opened.chosen[0] ? [note] : []);
  }
  pointers.delete(event.pointerId);
};

addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || tip.hidden) return;
  tip.hidden = true;
  event.preventDefault(); // the dialog stays
});
addEventListener("scroll", () => (tip.hidden = true));
addEventListener("resize", () => viewer.open && arrange());
addEventListener("popstate", () => viewer.close());

(async () => {
  const buttons = $$("[data-picture]");
  const items = buttons.map(({ dataset }) => ({ picture: +dataset.picture, title: dataset.title }));
  for (const at of items.keys()) {
    await new Promise((done) => (window.requestIdleCallback ?? setTimeout)(done)); // what lies above them comes first
    await mount(buttons[at], items, at);
  }
})();
