// Tables that show their first rows until asked for more, and that can be sorted and searched.

// Accents and case do not count in a search.
const plain = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

function compareCells(a, b) {
  if ("value" in a.dataset) return a.dataset.value - b.dataset.value;
  return a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
}

function sortBy(table, heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const cellOf = (row) => row.cells[heading.cellIndex];
  const body = table.tBodies[0];
  body.append(...[...body.rows].sort((a, b) => sign * compareCells(cellOf(a), cellOf(b))));
}

for (const table of document.querySelectorAll("table[data-rows]")) {
  const search = document.querySelector(`[data-searches="${table.id}"]`);
  const more = Object.assign(document.createElement("button"), { className: "more" });
  const none = Object.assign(document.createElement("p"), { textContent: "None of these matches." });
  table.after(none, more);
  let isOpen = false;

  const refresh = () => {
    const wanted = plain(search?.value.trim() ?? "");
    const firstRows = Number(table.dataset.rows);
    let found = 0;
    for (const row of table.tBodies[0].rows) {
      const isFound = plain(row.cells[0].textContent).includes(wanted);
      found += isFound;
      row.hidden = !isFound || (!isOpen && found > firstRows);
    }
    none.hidden = found > 0;
    more.hidden = found <= firstRows;
    more.textContent = isOpen ? "Show fewer" : `Show all ${found}`;
  };

  search?.addEventListener("input", refresh);
  more.addEventListener("click", () => {
    isOpen = !isOpen;
    refresh();
    if (!isOpen) more.scrollIntoView({ block: "nearest" });
  });
  for (const button of table.tHead.querySelectorAll("button")) {
    button.addEventListener("click", () => {
      sortBy(table, button.parentElement);
      refresh();
    });
  }
  refresh();
}

for (const button of document.querySelectorAll("[data-copies]")) {
  button.addEventListener("click", async () => {
    const coordinates = button.previousElementSibling;
    try {
      await navigator.clipboard.writeText(coordinates.textContent);
      button.textContent = "Copied";
    } catch {
      // A page that is served over plain HTTP has no clipboard.
      getSelection().selectAllChildren(coordinates);
      button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
}
