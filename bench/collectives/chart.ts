const [width, height] = [720, 340];
const plot = { left: 70, right: 690, top: 40, bottom: 305 };
const colours = ["#0b7a53", "#7a5fc0", "#2d6fb3", "#c2541b"];
const decades = ["0.1 µs", "1 µs", "10 µs", "100 µs", "1 ms", "10 ms", "100 ms"];

/** An SVG of microseconds against size, both on log scales. */
export function chart(
  title: string,
  sizes: number[],
  labels: string[],
  series: Record<string, number[]>,
): string {
  const x = (size: number) => {
    const along = Math.log(size / sizes[0]!) / Math.log(sizes.at(-1)! / sizes[0]!);
    return Math.round(plot.left + along * (plot.right - plot.left));
  };
  const y = (microseconds: number) => {
    const up = (Math.log10(microseconds) + 1) / (decades.length - 1);
    return Math.round(plot.bottom - up * (plot.bottom - plot.top));
  };
  const text = (atX: number, atY: number, anchor: string, words: string, fill = "#333") =>
    `<text x="${atX}" y="${atY}" text-anchor="${anchor}" fill="${fill}">${words}</text>`;

  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" font-family="sans-serif" font-size="12">`,
    `<rect width="${width}" height="${height}" fill="#fff"/>`,
    text(plot.left, 22, "start", title),
    ...decades.flatMap((label, index) => {
      const level = y(10 ** (index - 1));
      return [
        `<path d="M${plot.left} ${level}H${plot.right}" stroke="#e2e2e2"/>`,
        text(plot.left - 8, level + 4, "end", label),
      ];
    }),
    ...sizes.map((size, index) => text(x(size), plot.bottom + 20, "middle", labels[index]!)),
    ...Object.entries(series).flatMap(([name, times], index) => {
      const points = times.map((time, at) => `${x(sizes[at]!)},${y(time)}`).join(" ");
      return [
        `<polyline points="${points}" fill="none" stroke="${colours[index]}" stroke-width="2"/>`,
        text(plot.right - 110, plot.bottom - 12 - 18 * index, "start", name, colours[index]),
      ];
    }),
    "</svg>\n",
  ].join("\n");
}
