/** HTML and SVG in which users' text stays text: whatever is not `Markup` already is escaped. */
export class Markup {
  constructor(readonly source: string) {}
}

type Part = Markup | string | number | false | undefined | readonly Part[];

function render(part: Part): string {
  if (part instanceof Markup) return part.source;
  if (typeof part === "object") return part.map(render).join("");
  if (part === undefined || part === false) return "";
  return String(part).replaceAll(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** An element. Attributes that are `undefined` or `false` are left out. */
export function element(name: string, attributes: Record<string, Part>, ...children: Part[]): Markup {
  const present = Object.entries(attributes).filter(([, value]) => value !== undefined && value !== false);
  const start = [name, ...present.map(([key, value]) => `${key}="${render(value)}"`)].join(" ");
  return new Markup(
    ["meta", "input"].includes(name) ? `<${start}>` : `<${start}>${render(children)}</${name}>`,
  );
}
