// From a number to its examples. Each filter is named after a column of cards.py's cells.
function showFaults({ cells, faults }) {
  if (showFaults.shown === (showFaults.shown = address(filters))) return;
  const chosen = filters.filter((filter) => filter.value).map((filter) => [filter.name, filter.selectedOptions[0]]);
  const allowed = chosen.map(([name, option]) => [cells[name], new Set((option.dataset.any ?? option.value).split(","))]);
  const fits = cells.cost.map((_, cell) => allowed.every(([column, values]) => values.has(column[cell])));
  const sum = (column, counts = () => true) => column.reduce((summed, value, cell) => summed + (fits[cell] && counts(cell)) * value, 0);
  const items = faults.filter((fault) => fault.cells.some((cell) => fits[cell]));
  const total = sum(cells.segments), pictured = items.flatMap((fault) => fault.cells).filter((cell) => fits[cell]).length;
  const points = 100 * sum(cells.cost), cost = points >= 0.1 ? points.toFixed(2) : points.toPrecision(2);
  const kinds = Object.entries({ fp: "false positive", fn: "false negative", tp: "inexact outline" }).flatMap(([outcome, noun]) => {
    const own = sum(cells.segments, (cell) => cells.outcome[cell] === outcome);
    return own ? count(own, noun) : [];
  });
  const found = `${new Intl.ListFormat("en-GB").format(kinds)}, at a cost of ${cost} PQ.`;
  const rest = pictured < total ? ` Pictured here: ${pictured.toLocaleString("en")}.` : "";
  const title = chosen.map(([, option]) => option.text).join(" · ") || "All faults";
  $("#found").replaceChildren(make("b", `${title}: `), total ? found + rest : "none.");
  const category = $("[name=category]").selectedOptions[0];
  $("#further").hidden = pictured === total || !category.dataset.word;
  $("#further code").textContent = `--category ${category.dataset.word}`;
  $("#examples .clear").hidden = address(filters) === "#";
  showCards($("#examples"), items);
}

unpack($("#index").textContent).then((index) => {
  listeners.push(() => showFaults(index));
  listing($("#images"), {
    noun: "image",
    describe: (row) => ({ title: row.effect, facts: row.cause_name ? `main cause: ${row.cause_name}` : "" }),
    record: (row) => ({ image_id: row.image.id, file_name: row.image.file_name, [row.cause === undefined ? "delta" : "cost"]: row.value }),
    // A search shows all that the page has of those images.
    cards: (wholes, found) => {
      const ids = new Set([...(found ?? [])].map((image) => image.id));
      const whose = (fault) => ($("[name=model]") ? `${index.cells.model[fault.cells[0]].at(-1)}, ` : "");
      const faults = index.faults.filter((fault) => ids.has(fault.image));
      return found ? [...wholes, ...faults.map((fault) => ({ ...fault, title: whose(fault) + fault.title }))] : [];
    },
  });
});
