import { expect, test } from "vitest";
import { findPythonError } from "#lib/jobs/agent/python-traceback.js";

const traceback = (summary, heading = "Traceback (most recent call last):") => [
  heading,
  '  File "train.py", line 4, in <module>',
  "    step()",
  summary,
];

test("the last of chained exceptions is the error, without PyTorch's prefix and shutdown warnings", () => {
  const lines = [
    ...traceback("KeyError: 'a'"),
    "",
    "During handling…",
    "",
    ...traceback("pkg.Bad: two"),
    "lines",
  ];
  const stderr = [
    ...lines.map((line) => `[rank3]: ${line}`),
    "[rank3]:[W101 12:00:00 ProcessGroup.cpp:1] Warning",
  ];
  expect(findPythonError(stderr)).toEqual({
    name: "pkg.Bad",
    message: "two\nlines",
    stack: [...traceback("pkg.Bad: two"), "lines"].join("\n"),
  });
});

test.each([
  [traceback("KeyboardInterrupt"), "KeyboardInterrupt"],
  [['  File "train.py", line 1', "    x =", "       ^", "SyntaxError: invalid syntax"], "SyntaxError"],
  [
    [...traceback("ValueError: x"), "Exception ignored in: <function>", ...traceback("OSError: y")],
    "ValueError",
  ],
  [[...traceback("ValueError: handled"), ...Array(30).fill("step")], undefined],
  [["Error: no frames"], undefined],
  [[], undefined],
])("case %# gives the right exception", (stderr, name) => {
  expect(findPythonError(stderr)?.name).toBe(name);
});

test.each([0, 1])(
  "@record's failure to write its file is not the error (%i more from closing it)",
  (more) => {
    const chained = ["", "During handling of the above exception, another exception occurred:", ""];
    const full = "OSError: [Errno 28] No space left on device";
    const stderr = [
      ...traceback("ValueError: mine"),
      ...(more ? [...chained, full] : []),
      ...chained,
      ...traceback('  File "/lib/torch/errors/error_handler.py", line 77, in record_exception'),
      full,
    ];
    expect(findPythonError(stderr)).toMatchObject({ name: "ValueError", message: "mine" });
  },
);
