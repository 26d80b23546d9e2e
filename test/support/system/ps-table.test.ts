import fc from "fast-check";
import { expect, test } from "vitest";
import { parseRows } from "#lib/support/system/ps-table.js";

test("rows of ps are read whatever their padding and command, and zombies are left out", () => {
  const id = fc.nat(99_999);
  const row = fc.record({
    entry: fc.record({ pid: id, parent: id, group: id, startTime: fc.nat(2e9) }),
    command: fc.string({ minLength: 1 }).map((text) => `/bin/${text}`),
  });
  const states = fc.constantFrom("S", "Ss", "R+", "U", "T", "Z", "Z+");
  const lineOf = ({ entry: { pid, parent, group, startTime }, command }, state: string) => {
    const [weekday, day, month, year, time] = new Date(startTime * 1000).toUTCString().split(/,? /);
    const ids = [pid, parent, group].map((each) => String(each).padStart(5)).join(" ");
    return `${ids} ${state.padEnd(4)} ${weekday} ${month} ${day.replace(/^0/, " ")} ${time} ${year}     ${command}\n`;
  };
  const property = fc.property(fc.array(fc.tuple(row, states)), (rows) => {
    const living = rows.filter(([, state]) => !state.startsWith("Z")).map(([each]) => each);
    expect(parseRows(rows.map((each) => lineOf(...each)).join(""))).toEqual(living);
  });
  fc.assert(property, { seed: 1 });
});
