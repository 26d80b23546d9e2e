/** The page's style and script. It is complete without the script, which only sorts and highlights. */

export const STYLE = `
:root { color-scheme: light dark; --faint: #8883; --muted: color-mix(in srgb, CanvasText 65%, Canvas); }
body { font: 14px/1.5 system-ui, sans-serif; max-width: 1280px; margin: 0 auto; padding: 24px; }
h1 { font-size: 24px; margin: 0; overflow-wrap: anywhere; }
h2 { font-size: 17px; margin: 32px 0 12px; }
p { margin: 4px 0; color: var(--muted); overflow-wrap: anywhere; }
pre { white-space: pre-wrap; overflow-wrap: anywhere; }
[data-trial] { --colour: hsl(var(--hue) 65% 48%); }
.charts { display: grid; gap: 16px; grid-template-columns: repeat(auto-fill, minmax(min(100%, 380px), 1fr)); }
figure { margin: 0; padding: 12px; border: 1px solid var(--faint); border-radius: 8px; }
figcaption { font-weight: 600; overflow-wrap: anywhere; }
figcaption small { font-weight: 400; color: var(--muted); }
figure label { float: right; color: var(--muted); cursor: pointer; }
figure:has(:checked) .linear, figure:not(:has(:checked)) .log { display: none; }
svg text { font-size: 13px; fill: var(--muted); text-anchor: middle; }
svg text.y { text-anchor: end; dominant-baseline: middle; }
svg line { stroke: var(--faint); }
polyline { fill: none; stroke: var(--colour); stroke-width: 1.5; stroke-linejoin: round; }
circle { fill: var(--colour); }
.best polyline, .picked polyline { stroke-width: 3.5; }
.best circle { stroke: CanvasText; stroke-width: 1.5; }
.stopped polyline { stroke-dasharray: 5 4; }
.stopped circle { fill: Canvas; stroke: var(--colour); stroke-width: 1.5; }
.picking g:not(.picked) { opacity: 0.15; }
.scroller { overflow-x: auto; }
table { border-collapse: collapse; min-width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: 6px 10px; border-bottom: 1px solid var(--faint); text-align: left; white-space: nowrap; }
td { max-width: 40ch; overflow: hidden; text-overflow: ellipsis; }
.number { text-align: right; }
th button { all: unset; cursor: pointer; outline: revert; }
th[aria-sort="ascending"] button::after { content: " ▲"; }
th[aria-sort="descending"] button::after { content: " ▼"; }
td:first-child::before { content: "● "; color: var(--colour); }
tr.stopped td:first-child::before { content: "○ "; }
tr.best { font-weight: 700; }
tr.picked { background: var(--faint); }
`;

export const SCRIPT = `
const collator = new Intl.Collator(undefined, { numeric: true });
const keyOf = ({ dataset, textContent }) => ("number" in dataset ? Number(dataset.number) : textContent);
const isBlank = (key) => key === "" || Number.isNaN(key);

function sortBy(header) {
  const sign = header.ariaSort === "ascending" ? -1 : 1;
  for (const other of header.parentElement.cells) other.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  const body = document.querySelector("tbody");
  const rows = Array.from(body.rows, (row) => ({ row, key: keyOf(row.cells[header.cellIndex]) }));
  rows.sort(({ key: a }, { key: b }) => {
    if (isBlank(a) || isBlank(b)) return isBlank(a) - isBlank(b);
    return sign * (typeof a === "number" && typeof b === "number" ? a - b || 0 : collator.compare(a, b));
  });
  for (const { row } of rows) body.append(row);
}

document.querySelector("thead").addEventListener("click", ({ target }) => sortBy(target.closest("th")));
document.addEventListener("pointerover", ({ target }) => {
  const trial = target.closest("[data-trial]")?.dataset.trial;
  document.body.classList.toggle("picking", trial !== undefined);
  for (const mark of document.querySelectorAll(".picked")) mark.classList.remove("picked");
  for (const mark of document.querySelectorAll('[data-trial="' + trial + '"]')) mark.classList.add("picked");
});
`;
