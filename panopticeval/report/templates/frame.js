// What every page has: controls whose values live in the address, and a table to sort and filter.
const $ = (selector, within = document) => within.querySelector(selector);
const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];

function make(tag, textContent = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent, className });
}

const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").trim().toLowerCase();

function focusOn(element, options) {
  if (element.tabIndex < 0) element.tabIndex = -1;
  element.focus(options);
}

// The address holds each named control, so Back and a reload keep them.
const controls = $$(".controls [name]"), defaults = new Map(controls.map((control) => [control, control.value]));
const listeners = [];

function address(kept = controls) {
  const changed = kept.filter((control) => control.value !== defaults.get(control));
  return `#${new URLSearchParams(changed.map((control) => [control.name, control.value]))}`;
}

function restore() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const control of controls) {
    control.value = given.get(control.name) ?? defaults.get(control);
    if (control.selectedIndex < 0) control.value = defaults.get(control);
  }
  listeners.forEach((listener) => listener());
}

function remember() {
  history.replaceState(null, "", address());
  listeners.forEach((listener) => listener());
}

for (const control of controls) control.addEventListener("input", remember);
addEventListener("hashchange", restore);
addEventListener("DOMContentLoaded", restore);
for (const link of $$("a[data-jump]")) {
  link.onclick = (event) => {
    event.preventDefault(); // following it would empty the address
    ($(link.hash).closest("section") ?? $(link.hash)).scrollIntoView();
    focusOn($(link.hash), { preventScroll: true });
  };
}
for (const button of $$(".clear")) {
  button.onclick = () => {
    for (const control of $$("[name]", button.parentNode)) control.value = defaults.get(control);
    remember();
    focusOn($(".found", button.closest("section")));
  };
}

// Any other link sets the filters of the examples. Back returns to it.
const filters = $$("#examples .controls [name]"), links = $$("a[href^='#']:not([data-jump])");
links.forEach((link, at) => {
  link.onclick = (event) => {
    event.preventDefault();
    const others = address(controls.filter((control) => !filters.includes(control)));
    history.replaceState({ link: at }, "");
    history.pushState(null, "", others + (others === "#" ? "" : "&") + link.hash.slice(1));
    restore();
    $("#examples").scrollIntoView();
    focusOn($("#examples .found"), { preventScroll: true });
  };
});
addEventListener("popstate", ({ state }) => setTimeout(() => links[state?.link]?.focus({ preventScroll: true })));

const classes = $("#classes"), classRows = $$("#classes tbody tr");
const [search, kind, least, order] = ["search", "kind", "least", "order"].map((name) => $(`[name=${name}]`));

function filterClasses() {
  for (const row of classRows) {
    const isNamed = plain(row.cells[0].textContent).includes(plain(search.value));
    row.hidden = !(isNamed && row.dataset.kinds.split(" ").includes(kind.value) && row.dataset.segments >= +least.value);
  }
  const said = [`${classRows.filter((row) => !row.hidden).length} of ${classRows.length} categories`];
  if (kind.selectedIndex) said.push(kind.selectedOptions[0].text.toLowerCase());
  if (search.value.trim()) said.push(`named “${search.value.trim()}”`);
  if (+least.value) said.push(`with ${least.value} or more segments`);
  $("#shown").textContent = said.join(", ");
}

// `order` is a column's number from 1, and negative for descending.
function sortClasses() {
  if (classes.dataset.order === order.value) return;
  const sign = Math.sign(order.value), column = Math.abs(order.value) - 1;
  for (const header of classes.tHead.rows[classes.tHead.rows.length - 1].cells) {
    header.ariaSort = header.cellIndex === column ? (sign > 0 ? "ascending" : "descending") : null;
  }
  const compare = (first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[column]);
    if (!a || !("value" in a.dataset)) return a ? sign * a.textContent.localeCompare(b.textContent) : 0;
    const [x, y] = [a, b].map((cell) => parseFloat(cell.dataset.value));
    return isNaN(x) - isNaN(y) || sign * (x - y) || 0; // undefined scores stay last
  };
  classes.tBodies[0].append(...[...classRows].sort(compare));
  classes.dataset.order = order.value;
}

if (classes) {
  listeners.push(filterClasses, sortClasses);
  for (const button of $$("thead button", classes)) {
    button.onclick = () => {
      const number = button.parentNode.cellIndex + 1;
      order.value = +order.value === number ? -number : number;
      remember();
    };
  }
}
