import { nearest } from "../../support/validation/options.js";
import type { Section } from "./section.js";

/** FLUTE's keys that tune its Python loaders, that it never reads, or that only another strategy or task reads. */
const FLUTE_KEYS = new Set(
  `model_type model_folder loader_type tokenizer_type tokenizer_type_fast use_fast_tokenizer prepend_datapath
  pin_memory num_workers num_frames max_batch_size unsorted_batch cache_dir task mask_token past_index seed
  prediction_loss_only batch_size max_seq_length max_num_words vocab_dict max_grad_norm desired_max_samples
  train_data preencoded meta_learning meta_optimizer_config annealing_config num_skips_threshold RL
  copying_train_data fast_aggregation dump_norm_stats aggregate_median softmax_beta weight_train_loss stale_prob
  stats_on_smooth_grad mu quant_bits quant_anneal eps delta global_sigma max_grad max_weight min_weight
  weight_scaler apply_indices_extraction allowed_word_rank apply_leakage_metric max_leakage max_allowed_leakage
  adaptive_leakage_threshold is_leakage_weighted attacker_optimizer_config`.split(/\s+/),
);

function suggestion(section: Section, key: string): string {
  const meant = nearest(key, [...section.asked]);
  return meant === undefined ? "" : ` Did you mean "${meant}"?`;
}

/** A warning for every key that nobody read, so that none is ignored in silence. */
export function unreadKeys(section: Section): string[] {
  const unread = section.unread();
  const idle = unread.filter((key) => FLUTE_KEYS.has(key));
  const name = section.keys.join(".") || "the config";
  return [
    ...(idle[0]
      ? [`${section.locate(idle[0])}: No effect on this run, in ${name}: ${idle.join(", ")}.`]
      : []),
    ...unread
      .filter((key) => !FLUTE_KEYS.has(key))
      .map(
        (key) =>
          `${section.locate(key)}: Ignoring the unknown key "${key}" in ${name}.${suggestion(section, key)}`,
      ),
    ...[...section.children.values()].flatMap(unreadKeys),
  ];
}

/** For the sections whose every key FLUTE hands to a constructor. */
export function refuseUnread(section: Section, owner: string): void {
  const [key] = section.unread();
  if (key !== undefined) section.fail(key, `is not an option of ${owner}.${suggestion(section, key)}`);
}
