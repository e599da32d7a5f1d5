// Sorts the batch's table by a click on a heading, and filters it by a field under each heading.

const MOST_CHOICES = 12;
const table = document.querySelector("table");
const body = table.tBodies[0];
const rows = [...body.rows];
const headings = [...table.tHead.rows[0].cells];
const collator = new Intl.Collator("en", { numeric: true });
const COMPARISONS = {
  "<": (value, limit) => value < limit,
  "<=": (value, limit) => value <= limit,
  ">": (value, limit) => value > limit,
  ">=": (value, limit) => value >= limit,
  "=": (value, limit) => value === limit,
};

const textOf = (row, column) => row.cells[column].textContent;
const numberOf = (text) => Number.parseFloat(text.replaceAll(",", ""));
const isNumeric = (column) => headings[column].classList.contains("number");

function sortBy(column) {
  const sign = headings[column].ariaSort === "ascending" ? -1 : 1;
  for (const heading of headings) heading.ariaSort = null;
  headings[column].ariaSort = sign > 0 ? "ascending" : "descending";
  const compare = isNumeric(column) ? (a, b) => numberOf(a) - numberOf(b) : collator.compare;
  rows.sort((first, second) => {
    const [a, b] = [textOf(first, column), textOf(second, column)];
    // Empty cells go last, whichever way it is sorted.
    return a && b ? sign * compare(a, b) : !a - !b;
  });
  body.append(...rows);
}

function matches(text, field, column) {
  const wanted = field.value.trim();
  if (!wanted) return true;
  if (field.tagName === "SELECT") return text === field.value;
  if (!isNumeric(column)) return text.toLowerCase().includes(wanted.toLowerCase());
  const [, sign, limit] = wanted.match(/^([<>]=?|=)?(.*)$/);
  return COMPARISONS[sign ?? "="](numberOf(text), Number.parseFloat(limit.replace(",", ".")));
}

function fieldFor(column) {
  const choices = [...new Set(rows.map((row) => textOf(row, column)))].filter(Boolean).sort(collator.compare);
  const hasFew = !isNumeric(column) && choices.length <= MOST_CHOICES;
  const field = document.createElement(hasFew ? "select" : "input");
  if (hasFew) field.append(new Option("All", ""), ...choices.map((choice) => new Option(choice, choice)));
  else field.placeholder = isNumeric(column) ? ">= 1" : "Find";
  field.ariaLabel = `Filter by ${headings[column].textContent}`;
  return field;
}

const fields = headings.map((_, column) => fieldFor(column));
const count = document.createElement("p");
count.role = "status";
table.parentElement.before(count);

function applyFilters() {
  for (const row of rows) {
    row.hidden = !fields.every((field, column) => matches(textOf(row, column), field, column));
  }
  count.textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length} rows`;
}

const filterRow = table.tHead.insertRow();
headings.forEach((heading, column) => {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  button.addEventListener("click", () => sortBy(column));
  heading.append(button);
  filterRow.insertCell().append(fields[column]);
});
filterRow.addEventListener("input", applyFilters);
applyFilters();
