// Tables that show their first rows, and more on request.

const MORE_ROWS = 50;

/**
 * `columns` are [heading, cell of a row]. `plain` gives a row's values for the saved table, which has every row.
 * With `choose`, a row can be clicked.
 */
function table(place, rows, columns, { first = 10, plain = (row) => row, choose, chosen } = {}) {
  const body = html("tbody"),
    more = html("button", { class: "more" });
  function line(row) {
    const node = html(
      "tr",
      {},
      columns.map(([heading, cell]) => html("td", { "data-label": heading }, cell(row))),
    );
    node.row = row;
    node.classList.toggle("chosen", row === chosen);
    return choose ? clickable(node, () => choose(row)) : node;
  }
  function extend(count) {
    body.append(...rows.slice(body.children.length, body.children.length + count).map(line));
    more.hidden = body.children.length === rows.length;
    more.textContent = `Show more (${(rows.length - body.children.length).toLocaleString("en")} left)`;
  }
  more.addEventListener("click", () => extend(MORE_ROWS));
  extend(first);
  const head = html(
    "thead",
    {},
    html(
      "tr",
      {},
      columns.map(([heading]) => html("th", {}, heading)),
    ),
  );
  const none = !rows.length && html("p", { class: "caption" }, "No rows.");
  place.replaceChildren(html("div", { class: "rows" }, html("table", {}, head, body), none, more));
  savedTables.set(place, () => plainTable(rows.map(plain)));
}

function markRow(place, row) {
  for (const line of place.querySelectorAll("tbody tr")) line.classList.toggle("chosen", line.row === row);
}

/** A row about a population, with the name that it now has. */
const withName = (row) => ({ method: row.method, cluster: row.cluster, ...row, name: populationOf(row).name });
const POPULATION = ["Population", (row) => populationTag(populationOf(row))];
