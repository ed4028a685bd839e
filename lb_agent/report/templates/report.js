// Sorts and searches the tables, and opens every section for printing. The report reads whole without it.

const collator = new Intl.Collator("en", { numeric: true });

/** A cell's leading number, as in "+1,204.5 (…)", "under 0.3%" or "4e-24"; NaN if it starts with none. */
const leadingNumber = (cell) => parseFloat(cell.textContent.replace(/^(under|over) /, "").replaceAll(",", ""));

function sortBy(table, heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const compare = (first, second) => {
    const cells = [first, second].map((row) => row.cells[heading.cellIndex]);
    const [a, b] = heading.matches(".number") ? cells.map(leadingNumber) : [NaN, NaN];
    // Cells without a number go last, in either order.
    return isNaN(a) - isNaN(b) || sign * (a - b || collator.compare(cells[0].textContent, cells[1].textContent));
  };
  table.tBodies[0].append(...[...table.tBodies[0].rows].sort(compare));
}

function addSearch(table, rows) {
  const box = Object.assign(document.createElement("input"), { type: "search", placeholder: "Search this table" });
  const count = Object.assign(document.createElement("output"), { className: "small" });
  const plain = (text) => text.toLowerCase().replaceAll(",", "");
  box.ariaLabel = box.placeholder;
  box.addEventListener("input", () => {
    const wanted = plain(box.value.trim());
    for (const row of rows) row.hidden = ![...row.cells].some((cell) => plain(cell.textContent).includes(wanted));
    count.value = wanted && `${rows.filter((row) => !row.hidden).length} of the ${rows.length} rows here`;
  });
  table.parentElement.before(box, count);
}

for (const table of document.querySelectorAll("table")) {
  const rows = [...table.tBodies[0].rows];
  if (rows.length > 12) addSearch(table, rows);
  for (const heading of rows.length > 2 ? table.tHead.rows[0].cells : []) {
    const button = Object.assign(document.createElement("button"), { textContent: heading.textContent });
    button.addEventListener("click", () => sortBy(table, heading));
    heading.replaceChildren(button);
  }
}

const openAll = () => document.querySelectorAll("details").forEach((details) => (details.open = true));
const opener = Object.assign(document.createElement("button"), { textContent: "Open all", onclick: openAll });
document.querySelector(".contents")?.append(opener);
addEventListener("beforeprint", openAll);
