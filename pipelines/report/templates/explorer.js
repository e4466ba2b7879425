"use strict";
// The shop's text reaches the page only through textContent.
const data = JSON.parse(document.getElementById("explorer-data").textContent);
const explorer = document.getElementById("explorer");
const [query, matches, found, selected, notHeld] = ["query", "matches", "found", "selected", "not-held"].map(
  (id) => document.getElementById(id),
);
const MOST_MATCHES = 30;
const soldOut = new Set(data.sold_out);
let index; // made at the first search

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function line(className, text) {
  return text ? Object.assign(element("span", className), { textContent: text, dir: "auto" }) : "";
}

const hasLists = (product) => product < data.lists.next.length;
const name = (product) => data.titles[product] ?? data.ids[product];

function photo(product) {
  if (!data.photos[product]) return element("span", "photo");
  return Object.assign(element("img", "photo"), { src: `data:image/webp;base64,${data.photos[product]}`, alt: "" });
}

function described(product, ...more) {
  const facts = [
    line("name", name(product)),
    line("detail", data.details[product]),
    line("price", data.prices[product]),
    line("detail", soldOut.has(product) && "Out of stock"),
  ];
  return [photo(product), element("span", "facts", ...facts, ...more)];
}

function fill(placement, entries) {
  const shelf = explorer.querySelector(`[data-placement=${placement}]`);
  const cards = (entries ?? []).map(([product, reason]) => {
    const card = element("button", "card", ...described(product, line("why", data.reasons[reason])));
    card.title = data.ids[product];
    card.onclick = () => {
      select(product);
      selected.focus({ preventScroll: true });
      explorer.querySelector(".panel").scrollIntoView();
    };
    return element("li", "", card);
  });
  shelf.hidden = !entries;
  shelf.querySelector("ol").replaceChildren(...(cards.length ? cards : [element("li", "detail", "Nothing to offer.")]));
}

function forShell(id) {
  const word = /^[\w.:/-]+$/.test(id) ? id : `'${id.replaceAll("'", "'\\''")}'`;
  return id.startsWith("-") ? `-- ${word}` : word;
}

function select(product) {
  const id = data.ids[product];
  selected.replaceChildren(...described(product, line("detail", `ID ${id}`)));
  for (const [placement, lists] of Object.entries(data.lists)) fill(placement, lists[product]);
  const commands = Object.keys(data.lists).map((one) => `${explorer.dataset.command} --placement ${one} ${forShell(id)}`);
  notHeld.querySelector("pre").textContent = commands.join("\n");
  notHeld.hidden = hasLists(product);
}

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const idsOf = (product) => [data.ids[product], ...(data.aliases[product] ?? [])];

// An exact ID comes first, then those whose titles match, and within each the best sellers.
function search(text) {
  index ??= data.ids.map((_, product) => ({
    product,
    ids: idsOf(product).map(folded),
    title: folded(name(product)),
    all: folded([name(product), data.details[product], ...idsOf(product)].join(" ")),
  }));
  const words = text.split(/\s+/);
  const holdsAll = (own) => words.every((word) => own.includes(word));
  const rank = (one) => (one.ids.includes(text) ? 0 : holdsAll(one.title) ? 1 : 2);
  const hits = index.filter((one) => holdsAll(one.all));
  return [0, 1, 2].flatMap((wanted) => hits.filter((one) => rank(one) === wanted).map((one) => one.product));
}

function option(product) {
  const made = element("li", "", ...described(product, line("detail", !hasLists(product) && "No lists on this page")));
  made.id = `match-${product}`;
  made.setAttribute("role", "option");
  made.onclick = () => {
    select(product);
    close();
  };
  return made;
}

function activate(active) {
  for (const one of matches.children) one.setAttribute("aria-selected", one === active);
  query.setAttribute("aria-activedescendant", active?.id ?? "");
  active?.scrollIntoView({ block: "nearest" });
}

function show(products, status) {
  matches.replaceChildren(...products.map(option));
  matches.hidden = !products.length;
  query.setAttribute("aria-expanded", !matches.hidden);
  found.textContent = status;
  activate(matches.firstElementChild);
}

function close() {
  show([], "");
}

function suggest() {
  const products = search(folded(query.value).trim());
  const count = products.length.toLocaleString("en");
  show(products.slice(0, MOST_MATCHES), products.length ? `${count} found` : "No product matches.");
}

query.oninput = query.onclick = suggest;
query.onblur = close;
matches.onmousedown = (event) => event.preventDefault(); // or the field would lose the focus before the click
query.onkeydown = (event) => {
  const options = [...matches.children];
  const active = options.findIndex((one) => one.getAttribute("aria-selected") === "true");
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step && !options.length) suggest();
  else if (step) activate(options.at((active + step) % options.length));
  else if (event.key === "Enter" && !event.isComposing) options[active]?.click();
  else if (event.key === "Escape") close();
  else return;
  event.preventDefault();
};

explorer.querySelector(".panel").hidden = !data.ids.length;
explorer.classList.toggle("no-photos", !Object.keys(data.photos).length);
fill("trending", data.trending);
if (data.ids.length) select(0);
