// Probably wrong labels, and the reader's marks, which the browser keeps.
// A mark belongs to the segment and not to the page, so a report on one category shares it.
const unstored = new Map();
const markKey = (row) => `panopticeval ${JSON.stringify([row.image.id, row.image.file_name, row.id, row.category_name, row.area, row.labelled_name])}`;

function markOf(row) {
  try {
    return unstored.get(row) ?? localStorage.getItem(markKey(row)) ?? "";
  } catch {
    return "";
  }
}

function setMark(row, mark) {
  try {
    if (mark) localStorage.setItem(markKey(row), mark);
    else localStorage.removeItem(markKey(row));
  } catch {
    unstored.set(row, mark);
    $("#unstored").hidden = false;
  }
  for (const button of $$(`[data-suspect="${row.at}"]`)) button.ariaPressed = button.value === mark;
}

function markButtons(row) {
  const group = Object.assign(make("span", "", "marks"), { role: "group", ariaLabel: "The label is" });
  for (const [value, text] of [["wrong", "Wrong"], ["fine", "Fine"]]) {
    const button = Object.assign(make("button", text), { value, title: `The label is ${value} (${value[0]}, in the large view)` });
    Object.assign(button.dataset, { suspect: row.at, hotkey: value[0] });
    button.ariaPressed = markOf(row) === value;
    button.onclick = () => setMark(row, markOf(row) === value ? "" : value);
    group.append(button);
  }
  return group;
}

const passesCut = (row, { cut, slivers }) => (row.confidence ?? 0) >= +cut && (row.solid || slivers);

function hiddenByCut(rows, kept, values) {
  $("#cut").textContent = `${values.cut}%`;
  const hidden = rows.filter((row) => !passesCut(row, values)).length, all = make("button", "Remove the cuts");
  all.onclick = () => {
    $("[name=cut]").value = 0;
    $("[name=slivers]").value = "too";
    remember();
    focusOn($("#suspects .found"));
  };
  return hidden ? [` The cuts on score and size hide ${hidden.toLocaleString("en")} more. `, all] : [];
}

if ($("#suspects .controls")) {
  listing($("#suspects"), {
    noun: "suspect",
    choose: (rows, values) => rows.filter((row) => passesCut(row, values))
      .filter((row) => (!values.suspicion || row.suspicion_name === values.suspicion) && (!values.mark || (markOf(row) || "none") === values.mark)),
    remark: hiddenByCut,
    describe: (row) => {
      const truth = { other_name: `labelled ${row.labelled_name}`, unlabelled: "not labelled", on_void: "on void" }[row.suspicion_name];
      const facts = [row.score === null ? "no score" : `score ${row.score.toFixed(2)}`, count(row.area, "pixel")];
      if (row.labelled >= 0) facts.push(`IoU ${belowOne(row.iou)}`, `truth id ${row.labelled_id}`);
      return { title: `${row.category_name}, ${truth}`, facts: facts.join(" · "), tools: () => markButtons(row) };
    },
    record: (row) => ({
      image_id: row.image.id, file_name: row.image.file_name, mark: markOf(row), suspicion: row.suspicion_name,
      segment_id: row.id, category: row.category_name, score: row.score, area: row.area,
      ...(row.labelled < 0 ? { partner_id: null, partner_category: null } : { partner_id: row.labelled_id, partner_category: row.labelled_name }),
    }),
  });
}
