// The list of people. Only one page of it is ever in the document, and all of it as text.
"use strict";
(() => {
  const PAGE = 20;
  const MOST_PRINTED = 200;
  const element = (id) => document.getElementById(id);
  const people = JSON.parse(element("people-data").textContent);
  const at = (column, row) => column.texts[column.codes[row]];
  const everyone = people.id.codes.map((_, row) => row);
  const named = { ...people.verdict, texts: people.verdict.texts.map((kind) => people.names[kind]) };
  const remarks = [people.why, people.closest, people.note];
  const menus = [...document.querySelectorAll(".controls select")];
  const filtered = [people.verdict, ...people.groups];
  let matches = everyone;
  let first = 0;

  function where(rows, columns, test) {
    const hits = columns.map((column) => column.texts.map((text) => test(text.toLowerCase())));
    return rows.filter((row) => columns.some((column, k) => hits[k][column.codes[row]]));
  }

  function found(rows, query) {
    const isQuery = (text) => text === query;
    const kinds = [named, ...filtered];
    // A group's or a verdict's whole name means just that: "under 25" is not "25 to under 40".
    if (kinds.some((column) => column.texts.some((text) => isQuery(text.toLowerCase())))) {
      return where(rows, [people.id, ...kinds], isQuery);
    }
    const searched = [people.id, ...people.groups, named, people.detail, ...remarks];
    for (const word of query.split(/\s+/)) rows = where(rows, searched, (text) => text.includes(word));
    return rows;
  }

  function search() {
    const typed = element("search").value.trim();
    const query = typed.toLowerCase();
    const chosen = [];
    matches = everyone;
    menus.forEach((menu, k) => {
      if (!menu.selectedIndex) return;
      matches = matches.filter((row) => at(filtered[k], row) === menu.value);
      chosen.push(k ? `${menu.getAttribute("aria-label")} “${menu.value}”` : people.names[menu.value]);
    });
    if (query) {
      matches = found(matches, query);
      // Someone looking for row 7 wants it before 17 and 70.
      matches = [...new Set([...where(matches, [people.id], (text) => text === query), ...matches])];
      chosen.push(`search “${typed}”`);
    }
    element("chosen").textContent = chosen.length ? `, filtered by: ${chosen.join("; ")}` : "";
    first = 0;
    show(first, PAGE);
  }

  function add(parent, tag, text, className = "") {
    const child = Object.assign(document.createElement(tag), { textContent: text, className });
    return parent.appendChild(child);
  }

  function show(start, count) {
    const list = element("list");
    list.replaceChildren();
    for (const row of matches.slice(start, start + count)) {
      const line = add(list, "tr", "");
      add(line, "th", at(people.id, row));
      for (const group of people.groups) add(line, "td", at(group, row));
      add(add(line, "td", ""), "span", at(named, row), "tag " + at(people.verdict, row));
      const detail = add(line, "td", at(people.detail, row), "detail");
      for (const column of remarks) if (at(column, row)) add(detail, "small", at(column, row));
      add(line, "td", at(people.cost, row), "n");
    }
    const last = Math.min(start + count, matches.length);
    const [from, until, all] = [start + 1, last, matches.length].map((n) => n.toLocaleString("en"));
    element("shown").textContent = last ? `Showing ${from} to ${until} of ${all}` : "Nobody matches";
    // A button that is truly disabled would drop the keyboard's focus.
    element("previous").setAttribute("aria-disabled", start === 0);
    element("next").setAttribute("aria-disabled", last === matches.length);
  }

  function turn(by) {
    if (first + by < 0 || first + by >= matches.length) return;
    first += by;
    show(first, PAGE);
    if (element("shown").getBoundingClientRect().top < 0) element("people").scrollIntoView();
  }

  element("search").addEventListener("input", search);
  for (const menu of menus) menu.addEventListener("change", search);
  element("previous").addEventListener("click", () => turn(-PAGE));
  element("next").addEventListener("click", () => turn(PAGE));
  addEventListener("beforeprint", () => element("chosen").textContent && show(0, MOST_PRINTED));
  addEventListener("afterprint", () => show(first, PAGE));
  search();
})();
