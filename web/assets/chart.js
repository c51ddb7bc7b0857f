// The last minute: greetings by how they ended, their latency, and a band of the breaker's state.

import { byId, count, setText, svg } from "./dom.js";

/** @import { Second, Status, Transition } from "./api.js" */

/**
 * One strip of the chart.
 * @typedef {object} Strip
 * @property {(unixTime: number) => number} x
 * @property {number} left
 * @property {number} right
 * @property {number} top
 * @property {number} height
 * @property {number} em the height of a line of text
 */

const SECONDS = 60;
const ENDINGS = /** @type {const} */ (["real", "failed", "refused"]);
/** @type {Record<string, number>} thickness tells the states apart without colour */
const THICKNESS = { closed: 0.25, "half-open": 0.6, open: 1 };

/** @param {number} value */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * ([1.2, 2, 3, 4, 6, 8].find((step) => step * power >= Math.max(value, 2)) ?? 10);
}

/**
 * @param {Strip} strip
 * @param {string} title
 * @param {number[]} ticks ending with the top of the scale
 */
function frame({ left, right, top, height, em }, title, ticks) {
  const lines = ticks.flatMap((tick) => {
    const y = top + height * (1 - tick / Math.max(...ticks));
    return [svg("path", { class: "grid", d: `M${left} ${y}H${right}` }), svg("text", { x: left - em / 2, y: y + em / 3, "text-anchor": "end" }, count(tick))];
  });
  return [svg("text", { x: left, y: top - em / 2 }, title), ...lines];
}

/**
 * @param {Strip} strip
 * @param {Second[]} seconds
 */
function bars(strip, seconds) {
  const most = roundUp(Math.max(0, ...seconds.map(({ real, failed, refused }) => real + failed + refused)));
  const width = (0.82 * (strip.right - strip.left)) / SECONDS;
  const stacks = seconds.flatMap((second) => {
    let y = strip.top + strip.height;
    return ENDINGS.filter((ending) => second[ending]).map((ending) => {
      const height = Math.max(1.5, (strip.height * second[ending]) / most);
      y -= height;
      return svg("rect", { class: ending, x: strip.x(second.unix_time), y, width, height });
    });
  });
  return [...frame(strip, "Greetings a second, all replicas", [0, most / 2, most]), ...stacks];
}

/**
 * @param {Strip} strip
 * @param {Second[]} seconds
 */
function latency(strip, seconds) {
  const means = seconds.filter(({ real, failed }) => real + failed).map((second) => ({ time: second.unix_time, mean: second.latency_ms_sum / (second.real + second.failed) }));
  const most = roundUp(Math.max(10, ...means.map(({ mean }) => mean)));
  const steps = means.map(({ time, mean }, index) => {
    const joins = means[index - 1]?.time === time - 1;
    return `${joins ? "L" : "M"}${strip.x(time + 0.4)} ${strip.top + strip.height * (1 - mean / most)}h0.01`;
  });
  return [...frame(strip, "Mean time of a call, ms", [0, most]), svg("path", { class: "latency", d: steps.join("") })];
}

/**
 * @param {Strip} strip
 * @param {Transition[]} transitions
 * @param {number} now
 */
function band({ x, left, right, top, height, em }, transitions, now) {
  const spans = transitions.flatMap(({ state, at }, index) => {
    const next = transitions[index + 1];
    const [start, end] = [Math.max(left, x(Date.parse(at) / 1000)), x(next ? Date.parse(next.at) / 1000 : now)];
    const thickness = height * (THICKNESS[state] ?? 0);
    return end > left ? [svg("rect", { class: `band-${state}`, x: start, y: top + (height - thickness) / 2, width: Math.max(1.5, end - start), height: thickness })] : [];
  });
  const y = top + height + em * 1.2;
  return [
    svg("text", { x: left, y: top - em / 3 }, "This replica's breaker"),
    ...spans,
    svg("text", { x: left, y }, "60 s ago"),
    svg("text", { x: (left + right) / 2, y, "text-anchor": "middle" }, "30 s"),
    svg("text", { x: right, y, "text-anchor": "end" }, "now"),
  ];
}

/**
 * @param {Status | null} status
 * @param {Transition[]} transitions
 */
export function drawChart(status, transitions) {
  const chart = byId("chart");
  const { width, height } = chart.getBoundingClientRect();
  const em = parseFloat(getComputedStyle(chart).fontSize);
  // The service's clock, since the browser's may differ.
  const now = (status ? Date.parse(status.at) : Date.now()) / 1000;
  const first = Math.floor(now) + 1 - SECONDS;
  const seconds = status?.history.filter(({ unix_time }) => unix_time >= first && unix_time <= now) ?? [];

  const [left, right, room] = [em * 3.6, width - 2, height - em * 9.5];
  const x = (/** @type {number} */ unixTime) => left + ((unixTime - first) / SECONDS) * (right - left);
  const across = { x, left, right, em };
  chart.replaceChildren(
    ...bars({ ...across, top: em * 1.6, height: room * 0.74 }, seconds),
    ...latency({ ...across, top: em * 4 + room * 0.74, height: room * 0.26 }, seconds),
    ...band({ ...across, top: em * 6.3 + room, height: em * 1.6 }, transitions, now),
  );

  const [real, failed, refused] = ENDINGS.map((ending) => count(seconds.reduce((sum, second) => sum + second[ending], 0)));
  const quiet = status ? "No greetings in the last minute." : "No figures while greeting-service is unreachable.";
  setText("chart-summary", seconds.length ? `In the last minute: ${real} real, ${failed} failed, ${refused} refused.` : quiet);
}
