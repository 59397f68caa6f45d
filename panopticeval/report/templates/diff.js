const labelOf = (row, side) => (row[side] < 0 ? null : row[`${side}_name`] + (row[`${side}_crowd`] ? " (crowd)" : ""));

listing($("#examples"), {
  noun: "change",
  choose: (rows, { change, category, old, new: later }) => {
    const is = (wanted, ...values) => !wanted || values.includes(+wanted);
    return rows.filter((row) => (!change || row.change_name === change) && is(category, row.old, row.new) && is(old, row.old) && is(later, row.new));
  },
  describe: (row) => {
    const change = row.change_name, before = labelOf(row, "old"), after = labelOf(row, "new");
    if (!before && !after) return { title: `${change} ${row.detail}`.trim(), facts: "" };
    const areas = new Set([before && row.old_area, after && row.new_area].filter((area) => area !== null));
    const facts = `${[...areas].map((area) => area.toLocaleString("en")).join(" to ")} pixels`, iou = `IoU ${belowOne(row.iou)}`;
    if (change === "relabelled") return { key: change, title: `relabelled, ${before} to ${after}`, facts: `${iou} · ${facts}` };
    return { key: change, title: `${before ?? after}: ${change}${change === "reshaped" ? `, ${iou}` : ""}`, facts };
  },
  record: (row) => ({
    split: row.image.split, image_id: row.image.id, file_name: row.image.file_name, change: row.change_name,
    old_id: row.old < 0 ? null : row.old_id, old_label: labelOf(row, "old"),
    new_id: row.new < 0 ? null : row.new_id, new_label: labelOf(row, "new"),
    iou: row.iou || null, detail: row.detail,
  }),
});
