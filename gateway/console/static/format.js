// Numbers and times, as people read them.

export const count = (n) => (n ?? 0).toLocaleString("en");

export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

export const score = (value) => (value == null ? "–" : value.toFixed(2));

export function percent(part, whole) {
  if (!whole || !part) return "0%";
  const share = (100 * part) / whole;
  return share < 0.1 ? "<0.1%" : `${Number(share.toFixed(share < 10 ? 1 : 0))}%`;
}

export function milliseconds(ms) {
  if (ms == null) return "–";
  return ms >= 1000 ? `${(ms / 1000).toFixed(1)} s` : `${Number(ms.toFixed(ms < 10 ? 1 : 0))} ms`;
}

export function duration(seconds) {
  if (seconds == null) return "–";
  if (seconds < 90) return `${Math.round(seconds)} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} d`;
}

export const day = (time) =>
  new Date(time).toLocaleDateString("en", { month: "short", day: "numeric" });

export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");

/** With its day, unless that is today. */
export function moment(time) {
  const today = new Date(time).toDateString() === new Date().toDateString();
  return today ? clock(time) : `${day(time)} ${clock(time)}`;
}

export const ago = (time) => `${duration(Math.max(0, Date.now() - new Date(time)) / 1000)} ago`;
