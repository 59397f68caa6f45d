listing($("#examples"), {
  noun: "segment",
  choose: (rows, { category, band, only, sort, split }) => {
    const isSized = band || sort; // crowds are left out of sizes
    const kept = rows.filter((row) => (!category || row.category === +category) && (!split || row.image.split === split))
      .filter((row) => (!band || row.band === +band) && (only ? row[only] : !(isSized && row.crowd)));
    return sort ? kept.sort((a, b) => (a.area - b.area) * (sort === "smallest" ? 1 : -1)) : kept;
  },
  describe: (row) => ({
    title: row.category_name + (row.crowd ? " (crowd)" : ""),
    facts: count(row.area, "pixel") + (row.outlier ? ", an outlier" : ""),
  }),
  record: (row) => ({
    split: row.image.split, image_id: row.image.id, file_name: row.image.file_name, segment_id: row.id,
    category: row.category_name, area: row.area, iscrowd: row.crowd, outlier: row.outlier,
  }),
});
