import fc from "fast-check";
import { runFederated } from "torch-distributor/federated";
import { describe, expect, test, vi } from "vitest";
import { ConfigSource, toYaml } from "#lib/federated/config/source.js";
import line from "./helpers/line.js";
import { CONFIG, useRank } from "./helpers/runs.js";

const rank = useRank();

const TEXT = `strategy: FedAvg
server_config:
  max_iteration: 1
  initial_lr_client: 0.1
  optimizer_config:
    type: sgd
client_config:
  type: optimization
`;

const runText = (text, options = {}) => rank.run({}, { config: rank.write("c.yaml", text), ...options });
const server = (lines) => TEXT.replace("  optimizer_config", `  ${lines}\n  optimizer_config`);

describe("a bad config is refused, with the key and its line, before any process starts", () => {
  test.each([
    [server("val_freq: 0"), /c\.yaml:5: Expected server_config\.val_freq to be an integer of at least 1/],
    [server("initial_val: maybe"), /c\.yaml:5: .*initial_val to be true or false/],
    [server("num_clients_per_iteration: 2.5"), /c\.yaml:5: .*server_config\.num_clients_per_iteration/],
    [server("lr_decay_factor: .nan"), /c\.yaml:5: .*lr_decay_factor/],
    [server("wantRL: true"), /c\.yaml:5: server_config\.wantRL asks for .* not supported/],
    [server("type: personalization"), /c\.yaml:5: .*type to be one of model_optimization/],
    [server("best_model_criterion: acc"), /c\.yaml:5: .*one of loss/],
    [server("annealing_config: { type: step_lr }"), /c\.yaml:5: .*annealing_config\.step_size is required/],
    [server("annealing_config: { type: val_loss, factor: 1 }"), /c\.yaml:5: .*factor to be .* below 1/],
    [
      server("data_config: { val: { val_data: no.json } }"),
      /c\.yaml:5: .*val_data names .*no\.json, which does/,
    ],
    [server("max_iteration: 2"), /c\.yaml:5: This is not valid YAML/],
    [
      TEXT.replace("sgd", "sgd\n    momentun: 0.9"),
      /c\.yaml:7: .*not an option of sgd. Did you mean "momentum"/,
    ],
    [TEXT.replace("FedAvg", "FedLabels"), /c\.yaml:1: .*one of FedAvg, FedProx, DGA/],
    [
      TEXT.replace("  initial_lr_client: 0.1\n", ""),
      /c\.yaml:2: server_config\.initial_lr_client is required/,
    ],
    [
      `${TEXT}dp_config:\n  enable_global_dp: true`,
      /c\.yaml:10: dp_config\.enable_global_dp needs enable_local/,
    ],
    [`${TEXT}privacy_metrics_config:\n  apply_metrics: true`, /c\.yaml:10: .*not supported/],
    [`${TEXT}extra: &loop { again: *loop }`, /c\.yaml: Its aliases cannot be expanded/],
    [`${TEXT}extra: ${"[".repeat(20_000)}`, /c\.yaml:9: This is not valid YAML/],
    [TEXT + "#".repeat(2 ** 20), /c\.yaml is over a config's limit of 1 MiB/],
    ["", /mapping of sections/],
  ])("%#", async (text, message) => {
    vi.unstubAllEnvs();
    // A process that did start would fail otherwise.
    await expect(runText(text, { distributor: { nodePath: rank.path("absent") } })).rejects.toThrow(message);
  });

  test("and so is a bad override", async () => {
    await expect(rank.run({ "server_config.val_freq": "x" })).rejects.toThrow(/^overrides: .*val_freq/);
  });
});

test("every key that has no effect is named", async () => {
  expect((await runText(TEXT)).warnings).toEqual([]);
  const text =
    server("val_frq: 2\n  softmax_beta: 3\n  do_profiling: true") + "  optimizer_config: { lr: 5 }";
  const { warnings } = await runText(text);
  expect(
    warnings.map((warning) => warning.replace(rank.path("c.yaml"), "")).sort((a, b) => a.localeCompare(b)),
  ).toEqual([
    ":12: client_config.optimizer_config.lr is replaced by server_config.initial_lr_client.",
    ':5: Ignoring the unknown key "val_frq" in server_config. Did you mean "val_freq"?',
    ":6: No effect on this run, in server_config: softmax_beta.",
    ":7: server_config.do_profiling has no effect. Use Node's --cpu-prof.",
  ]);
});

test("a config reads alike however it was saved or spelt", async () => {
  const lossWith = async (text) => {
    const { history, warnings } = await runText(text);
    return [history[1]["val/loss"], warnings];
  };
  const expected = await lossWith(TEXT);
  for (const text of [
    `\uFEFF${TEXT.replaceAll("\n", "\r\n\r\n")}`,
    Buffer.from(`\uFEFF${TEXT}`, "utf16le"),
    TEXT.replace("FedAvg", "fedavg").replace("0.1", "1e-1"),
    server("wantRL: no\n  val_freq:"),
    TEXT.replace("max_iteration: 1", "<<: { max_iteration: 1 }"),
  ]) {
    expect(await lossWith(text)).toEqual(expected);
  }
});

test("a task reads its own keys, which are checked like the others", async () => {
  const widths = [];
  const task = ({ model }) => (widths.push(model.integer("width", { min: 1 })), line);
  expect((await runText(`${TEXT}model_config: { width: 3 }`, { task })).warnings).toEqual([]);
  expect(widths).toEqual([3]);
  await expect(runText(`${TEXT}model_config: { width: 0 }`, { task })).rejects.toThrow(/:9: .*config\.width/);
});

test("a config that is given as an object reaches the ranks unchanged", () => {
  const key = fc.stringMatching(/^[a-zA-Z][\w ]*$/);
  const scalar = fc.oneof(fc.string(), fc.constantFrom("no", "1e3", "1:30"), fc.boolean(), fc.double());
  fc.assert(
    fc.property(fc.dictionary(key, fc.dictionary(key, scalar)), (values) => {
      expect(new ConfigSource({ text: toYaml(values), overrides: {} }).values).toEqual(values);
    }),
    { seed: 1 },
  );
});

test.each([
  [{ task: "nlg_gur" }, /one of classif_cnn, ecg_cnn, mlm_bert, nlg_gru, or the path/],
  [{ task: { ...line, metric() {} } }, /Did you mean "metrics"/],
  [{ task: { ...line, loss: undefined } }, /the task's loss/],
  [{ task: { ...line, users: {} } }, /list_of_train_data is required/],
  [{ config: "absent.yaml" }, /There is no file at absent\.yaml/],
  [{ backend: "mpi" }, /backend/],
  [{ outputpath: "x" }, /Did you mean "outputPath"/],
  [{ distributor: { storagePath: "x" } }, /takes outputPath/],
  [{ distributor: { numProcesses: 2 } }, /uses that job's ranks/],
])("bad options are refused: %j", async (options, message) => {
  await expect(runFederated({ config: CONFIG, task: line, ...options })).rejects.toThrow(message);
});
