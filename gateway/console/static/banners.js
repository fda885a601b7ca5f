// Trouble that the operator should see on every view.

import { el } from "./dom.js";
import { count } from "./format.js";

export const tally = (counts) =>
  Object.entries(counts)
    .filter(([, n]) => n)
    .map(([name, n]) => `${name}: ${count(n)}`)
    .join(", ");

/** Each is a kind, a headline and its details. */
export function warnings(status) {
  const found = [];
  for (const error of new Set(status.policy_errors.map((entry) => entry.error))) {
    found.push([
      "error",
      "The policy file is broken, so the last good one is still in force.",
      error,
    ]);
  }
  for (const file of new Set(status.processes.map((process) => process.unloaded_policy))) {
    if (!file) continue;
    found.push([
      "warning",
      "A new policy file is not in force. A restart will load it.",
      `${file} was written after the gateway started with the built-in policy.`,
    ]);
  }
  if (status.processes.some((process) => process.key_mismatch)) {
    const keys = status.processes
      .filter((process) => process.key_fingerprint)
      .map((process) => `${process.process} has ${process.key_fingerprint}`);
    found.push([
      "error",
      "Proxies disagree on the hash key, so they share no lockouts or conversations.",
      `Give them all the same SCOREGATE_HASH_KEY. By fingerprint, ${keys.join(", ")}.`,
    ]);
  }
  const redis = Object.assign({}, ...status.processes.map((process) => process.redis_problems));
  if (redis.eviction) found.push(["warning", "Redis may evict Scoregate's data.", redis.eviction]);
  if (status.bus_error || status.processes.some((process) => process.spooling)) {
    found.push([
      "warning",
      "The bus is away, so events and judges' scores are delayed.",
      status.bus_error ?? redis.scripts_disabled ?? redis.unavailable ?? "Redis is not answering.",
    ]);
  }
  const damaged = new Set(status.processes.flatMap((process) => process.damaged_files ?? []));
  if (damaged.size) {
    found.push([
      "error",
      "A damaged file was set aside, so older data may be missing.",
      `A new file is in use. Salvage ${[...damaged].join(", ")}, or move it out of the data folder.`,
    ]);
  }
  if (status.split_from.length) {
    found.push([
      "error",
      "Consoles on this bus do not share a store, so each gets only some of the events.",
      `Give them all the same store_url, or run one. The others: ${status.split_from.join(", ")}.`,
    ]);
  }
  if (status.store_error) {
    found.push([
      "error",
      "The event store is away, so new events wait on the bus.",
      status.store_error,
    ]);
  }
  if (tally(status.dropped))
    found.push(["warning", "Events or jobs were dropped.", tally(status.dropped)]);
  if (status.alerts.last_error)
    found.push(["warning", "An alert could not be delivered.", status.alerts.last_error]);
  return found;
}

export function banner([kind, headline, details]) {
  return el("p.banner", { "data-kind": kind }, el("strong", headline), " ", details);
}
