// Bar charts, drawn as SVG that stretches to its box. Their labels are ordinary text beside them.

import { svg } from "./dom.js";

const HEIGHT = 100;
const LEAST_HEIGHT = 3;

/** A bar is {value, title, onclick}. Any value above zero stays visible. */
export function bars(list, label, kind = "") {
  const top = Math.max(0, ...list.map((bar) => bar.value));
  const column = (bar, x) => {
    const height = bar.value ? Math.max(LEAST_HEIGHT, (HEIGHT * bar.value) / top) : 0;
    return svg(
      `g${bar.onclick ? ".leads" : ""}`,
      { onclick: bar.onclick },
      bar.title && svg("title", bar.title),
      svg("rect.slot", { x, y: 0, width: 1, height: HEIGHT }),
      svg("rect.bar", { x: x + 0.12, y: HEIGHT - height, width: 0.76, height }),
    );
  };
  const box = { viewBox: `0 0 ${list.length} ${HEIGHT}`, preserveAspectRatio: "none" };
  return svg(`svg.bars${kind}`, { ...box, role: "img", "aria-label": label }, list.map(column));
}

export function upright(kind, x) {
  return svg(`line.${kind}`, { x1: x, x2: x, y1: 0, y2: HEIGHT });
}
