// A list of listing.py: its filters, cards for the rows that are pictured, a table of all, and a CSV.
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const belowOne = (iou) => (iou < 1 ? Math.min(iou, 0.99) : iou).toFixed(2);
const stemOf = (name) => name.replace(/\.\w+$/, "");
const imageLabel = ({ id, file_name }) => ([file_name, stemOf(file_name).replace(/^0+\B/, "")].includes(id) ? file_name : `${file_name} (image ${id})`);

// Show `items` a page at a time. `add` appends those from a start to an end.
function paged(container, more, items, nouns, first, step, add) {
  const show = (end) => {
    add(container, items, container.children.length, end);
    more.hidden = end >= items.length;
    more.textContent = `Show more ${nouns} (${(items.length - end).toLocaleString("en")} left)`;
  };
  more.onclick = () => {
    const start = container.children.length;
    show(start + step);
    focusOn($("button", container.children[start]) ?? container.children[start]);
  };
  container.replaceChildren();
  show(first);
}

function showCards(section, items) {
  paged($(".cards", section), $(".cards + .more", section), items, "pictures", +section.dataset.first, 24, addCards);
}

// The images with exactly this id or name; or else those whose name or id holds it.
function imagesNamed(images, text) {
  const word = plain(text).replace(/\.(jpe?g|png|tiff?|bmp|webp)$/, ""); // some formats know only the stem
  const isExact = ({ id, file_name }) => [id, file_name, stemOf(file_name)].map(plain).includes(word);
  const near = images.filter((image) => (image.words ??= plain(`${image.id}\n${image.file_name}`)).includes(word));
  const exact = near.filter(isExact);
  return new Set(exact.length ? exact : near);
}

// As in spreadsheet.py, text that a spreadsheet would run gets a leading '.
function saveCsv(name, records) {
  const cell = (value) => {
    if (typeof value !== "string") return value ?? "";
    const text = /^\s*[=+\-@]|^[\t\r]/.test(value) ? `'${value}` : value;
    return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  const lines = [Object.keys(records[0]), ...records.map(Object.values)].map((line) => `${line.map(cell).join(",")}\r\n`);
  const href = URL.createObjectURL(new Blob(lines, { type: "text/csv" }));
  Object.assign(make("a"), { href, download: name }).click();
}

async function readListing(section) {
  const [data, pictured] = await Promise.all($$("script", section).map((script) => unpack(script.textContent)));
  const images = data.images.map(([id, file_name, split]) => ({ id, file_name, split }));
  // A row reads its values from the columns, since copying them would slow the page's opening.
  const columns = {}, define = (name, read) => Object.defineProperty(columns, name, { get() { return read(this.at); } });
  for (const [name, column] of Object.entries(data.rows)) {
    define(name, name === "image" ? (at) => images[column[at]] : (at) => column[at]);
    if (name in data.lookups) define(`${name}_name`, (at) => data.lookups[name][column[at]]);
  }
  const rows = data.rows.image.map((_, at) => Object.assign(Object.create(columns), { at }));
  for (const [at, [picture, notes]] of Object.entries(pictured)) Object.assign(rows[at] ?? {}, { picture, notes });
  return { rows, images, complete: data.complete };
}

// A page says what a row is called (`noun`), how it reads (`describe`) and is saved (`record`).
// It may also `choose` rows by its own controls, add a `remark`, and give other `cards`.
async function listing(section, { noun, describe, record, choose = (rows) => rows, remark, cards }) {
  const { rows, images, complete } = await readListing(section), own = $$(".controls [name]", section);
  const search = $("[type=search]", section), isPictured = (row) => row.picture !== undefined;
  const hasSplits = new Set(images.map((image) => image.split)).size > 1;
  const place = ({ image }) => imageLabel(image) + (hasSplits ? `, ${image.split}` : "");
  const itemOf = (row) => {
    const item = describe(row);
    return { ...item, picture: row.picture, notes: row.notes, facts: [item.facts, place(row)].filter(Boolean).join(" · ") };
  };
  let shown;
  listeners.push(() => {
    if (shown === (shown = address(own))) return;
    const values = Object.fromEntries(own.map((control) => [control.name, control.value]));
    const found = search.value.trim() ? imagesNamed(images, search.value) : null;
    const searched = rows.filter((row) => !found || found.has(row.image)), kept = choose(searched, values);
    const pictured = kept.filter(isPictured), items = pictured.map(itemOf);
    const said = [make("b", `${count(kept.length, noun)}.`)];
    if (found?.size === 0) said.push(complete ? " No image has that id or file name." : " No image in this list has that id or file name.");
    if (kept.length) said.push(pictured.length === kept.length ? " All are pictured." : ` Pictured ${cards ? "whole" : "here"}: ${pictured.length.toLocaleString("en")}.`);
    $(".found", section).replaceChildren(...said, ...(remark?.(searched, kept, values) ?? []));
    $(".further", section).hidden = pictured.length === kept.length;
    $(".clear", section).hidden = shown === "#";
    $(".save", section).hidden = $(".rows", section).hidden = !kept.length;
    $(".save", section).onclick = () => saveCsv(`${noun}s.csv`, kept.map(record));
    showCards(section, cards?.(items, found) ?? items);
    paged($("tbody", section), $(".rows + .more", section), kept, "rows", 10, 100, (body, _, start, end) => {
      for (const row of kept.slice(start, end)) {
        const { title, facts, key, tools } = describe(row), line = body.insertRow();
        const name = make(isPictured(row) ? "button" : "span", title, "opener");
        if (isPictured(row)) name.onclick = () => enlarge(items, pictured.indexOf(row), name);
        line.insertCell().append(key ? make("i", "", `key ${key}`) : "", name);
        line.append(make("td", facts, "quiet wide"), make("td", place(row)));
        if (tools) line.insertCell().append(tools());
      }
    });
  });
  restore();
}
