// The list of people. Only one page of it is ever in the document, and all of it as text.
"use strict";
(() => {
  const PAGE = 20;
  const element = (id) => document.getElementById(id);
  const people = JSON.parse(element("people-data").textContent);
  const at = (column, row) => column.texts[column.codes[row]];
  const everyone = people.id.codes.map((_, row) => row);
  const named = { ...people.verdict, texts: people.verdict.texts.map((kind) => people.names[kind]) };
  const searched = [people.id, ...people.groups, named, people.verdict, people.detail, people.note];
  const lowered = searched.map((column) => column.texts.map((text) => text.toLowerCase()));
  let matches = everyone;
  let first = 0;

  function search() {
    const query = element("search").value.trim().toLowerCase();
    const kind = element("filter").value;
    matches = kind ? everyone.filter((row) => at(people.verdict, row) === kind) : everyone;
    for (const word of query.split(/\s+/).filter(Boolean)) {
      const hits = lowered.map((texts) => texts.map((text) => text.includes(word)));
      matches = matches.filter((row) => searched.some((column, k) => hits[k][column.codes[row]]));
    }
    // Someone looking for row 7 wants it before 17 and 70.
    const exact = (row) => lowered[0][people.id.codes[row]] === query;
    matches = matches.filter(exact).concat(matches.filter((row) => !exact(row)));
    turn(0);
  }

  function add(parent, tag, text, className = "") {
    const child = Object.assign(document.createElement(tag), { textContent: text, className });
    return parent.appendChild(child);
  }

  function turn(to) {
    first = to;
    const list = element("list");
    list.replaceChildren();
    for (const row of matches.slice(first, first + PAGE)) {
      const line = add(list, "tr", "");
      add(line, "th", at(people.id, row));
      for (const group of people.groups) add(line, "td", at(group, row));
      add(add(line, "td", ""), "span", at(named, row), "tag " + at(people.verdict, row));
      const detail = add(line, "td", at(people.detail, row), "detail");
      if (at(people.note, row)) add(detail, "small", at(people.note, row));
      add(line, "td", at(people.cost, row), "n");
    }
    const last = Math.min(first + PAGE, matches.length);
    const [from, until, all] = [first + 1, last, matches.length].map((n) => n.toLocaleString("en"));
    element("shown").textContent = last ? `Showing ${from} to ${until} of ${all}` : "Nobody matches";
    element("previous").disabled = first === 0;
    element("next").disabled = last === matches.length;
  }

  element("search").addEventListener("input", search);
  element("filter").addEventListener("change", search);
  element("previous").addEventListener("click", () => turn(first - PAGE));
  element("next").addEventListener("click", () => turn(first + PAGE));
  turn(0);
})();
