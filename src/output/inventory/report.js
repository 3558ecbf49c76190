// Sorts and filters the volumes. Only one page of them is in the document, and only ever as text.
"use strict";
(() => {
  const PAGE_SIZE = 100;
  const NUMBERS = ["gib", "cost"];
  const byId = (id) => document.getElementById(id);
  const headers = [...document.querySelectorAll(".volumes th")];
  const fields = headers.map((header) => header.dataset.field);
  const money = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
  const number = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
  const alphabet = new Intl.Collator("en", { numeric: true });

  const volumes = JSON.parse(byId("data").textContent);
  for (const volume of volumes) {
    const texts = fields.filter((field) => !NUMBERS.includes(field)).flatMap((field) => volume[field] ?? []);
    volume.searched = texts.join("\n").toLowerCase();
  }
  let order = { field: "cost", descending: true };
  let matches = volumes;
  let first = 0;

  function element(name, text, className = "") {
    return Object.assign(document.createElement(name), { textContent: text, className });
  }

  function tagList(tags) {
    const list = element("details", "");
    list.append(element("summary", tags.length), ...tags.map((tag) => element("div", tag)));
    return list;
  }

  function content(field, value) {
    if (value === null) {
      const missing = { cost: "no price", tags: "unknown" };
      return element("span", missing[field] ?? "–", "aside");
    }
    switch (field) {
      case "cost":
        return money.format(value);
      case "gib":
        return number.format(value);
      case "state":
        return element("span", value, `state ${value}`);
      case "tags":
        return value.length > 0 ? tagList(value) : element("span", "none", "aside");
      default:
        return value;
    }
  }

  function tableRow(volume) {
    const row = element("tr", "");
    for (const field of fields) {
      const cell = row.insertCell();
      cell.dataset.field = field;
      cell.append(content(field, volume[field]));
    }
    return row;
  }

  function showPage(start) {
    first = start;
    const shown = matches.slice(first, first + PAGE_SIZE);
    const end = first + shown.length;
    document.querySelector(".volumes tbody").replaceChildren(...shown.map(tableRow));
    const range = `${number.format(first + 1)}–${number.format(end)} of ${number.format(matches.length)}`;
    byId("range").textContent = shown.length > 0 ? range : "No volume matches.";
    byId("previous").disabled = first === 0;
    byId("next").disabled = end === matches.length;
  }

  function showSum() {
    const priced = matches.filter((volume) => volume.cost !== null);
    const cents = priced.reduce((sum, volume) => sum + Math.round(volume.cost * 100), 0);
    const gib = matches.reduce((sum, volume) => sum + (volume.gib ?? 0), 0);
    const unit = headers[fields.indexOf("cost")].textContent;
    const parts = [`${number.format(matches.length)} ${matches.length === 1 ? "volume" : "volumes"}`];
    parts.push(`${number.format(gib)} GiB`);
    if (priced.length > 0) parts.push(`${money.format(cents / 100)} ${unit}`);
    if (priced.length < matches.length) parts.push(`${number.format(matches.length - priced.length)} without a price`);
    byId("sum").textContent = parts.join(" · ");
  }

  function filter() {
    const words = byId("filter").value.toLowerCase().split(/\s+/);
    const state = byId("state").value;
    matches = volumes.filter(
      (volume) => (state === "" || volume.state === state) && words.every((word) => volume.searched.includes(word)),
    );
    showSum();
    showPage(0);
  }

  // What has no value comes last, in either direction.
  function compare(one, other) {
    const [a, b] = [one[order.field], other[order.field]];
    if (a === null || b === null) return (a === null) - (b === null);
    const rank = (value) => (Array.isArray(value) ? value.length : value);
    const difference = typeof a === "string" ? alphabet.compare(a, b) : rank(a) - rank(b);
    return order.descending ? -difference : difference;
  }

  function sort() {
    volumes.sort(compare);
    for (const header of headers) header.removeAttribute("aria-sort");
    headers[fields.indexOf(order.field)].setAttribute("aria-sort", order.descending ? "descending" : "ascending");
    filter();
  }

  function turnPage(start) {
    showPage(start);
    document.querySelector(".volumes").scrollIntoView();
  }

  for (const header of headers) {
    header.addEventListener("click", () => {
      const field = header.dataset.field;
      order = { field, descending: field === order.field ? !order.descending : NUMBERS.includes(field) };
      sort();
    });
  }
  byId("filter").addEventListener("input", filter);
  byId("state").addEventListener("change", filter);
  byId("previous").addEventListener("click", () => turnPage(first - PAGE_SIZE));
  byId("next").addEventListener("click", () => turnPage(first + PAGE_SIZE));
  sort();
})();
