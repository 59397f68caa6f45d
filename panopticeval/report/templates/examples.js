// From a number to its examples. Each filter is named after a column of cards.py's cells.
const filters = $$("#examples .controls select"), PAGE = 12;

// Show `items` as cards, a page at a time.
function list(section, items) {
  const cards = $(".cards", section), more = $(".more", section);
  more.onclick = () => {
    const start = cards.children.length, end = start + (start ? 2 * PAGE : +section.dataset.first);
    addCards(cards, items, start, end);
    more.hidden = end >= items.length;
    more.textContent = `Show more (${items.length - end} left)`;
  };
  cards.replaceChildren();
  more.onclick();
}

function showFaults({ cells, faults }) {
  if (showFaults.shown === (showFaults.shown = address(filters))) return;
  const chosen = filters.filter((filter) => filter.value).map((filter) => [filter.name, filter.selectedOptions[0]]);
  const allowed = chosen.map(([name, option]) => [cells[name], new Set((option.dataset.any ?? option.value).split(","))]);
  const fits = cells.cost.map((_, cell) => allowed.every(([column, values]) => values.has(column[cell])));
  const sum = (column, counts = () => true) => column.reduce((total, value, cell) => total + (fits[cell] && counts(cell)) * value, 0);
  const items = faults.filter((fault) => fault.cells.some((cell) => fits[cell]));
  const count = sum(cells.segments), pictured = items.flatMap((fault) => fault.cells).filter((cell) => fits[cell]).length;
  const points = 100 * sum(cells.cost), cost = points >= 0.1 ? points.toFixed(2) : points.toPrecision(2);
  const kinds = Object.entries({ fp: "false positive", fn: "false negative", tp: "inexact outline" }).flatMap(([outcome, noun]) => {
    const own = sum(cells.segments, (cell) => cells.outcome[cell] === outcome);
    return own ? `${own.toLocaleString("en")} ${noun}${own > 1 ? "s" : ""}` : [];
  });
  const found = `${new Intl.ListFormat("en-GB").format(kinds)}, at a cost of ${cost} PQ.`;
  const rest = pictured < count ? ` Pictured here: ${pictured.toLocaleString("en")}.` : "";
  const title = chosen.map(([, option]) => option.text).join(" · ") || "All faults";
  $("#found").replaceChildren(make("b", `${title}: `), count ? found + rest : "none.");
  const category = $("[name=category]").selectedOptions[0];
  $("#further").hidden = pictured === count || !category.dataset.word;
  $("#further code").textContent = `--category ${category.dataset.word}`;
  $("#clear").hidden = address(filters) === "#";
  list($("#examples"), items);
}

$("#clear").onclick = () => {
  for (const filter of filters) filter.value = defaults.get(filter);
  remember();
};
for (const link of $$("a[href^='#']:not([data-jump])")) {
  link.onclick = (event) => {
    event.preventDefault();
    const others = address(controls.filter((control) => !filters.includes(control)));
    history.pushState(null, "", others + (others === "#" ? "" : "&") + link.hash.slice(1));
    restore();
    $("#examples").scrollIntoView();
    $("#found").focus({ preventScroll: true });
  };
}

unpack($("#index").textContent).then((index) => {
  listeners.push(() => showFaults(index));
  restore();
  if ($("#suspects .cards")) list($("#suspects"), index.suspects);
});
