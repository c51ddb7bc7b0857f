// The greetings, the transitions and the replicas.

import { badge, byId, count, html, setChildren, setText, span } from "./dom.js";

/** @import { Greeting, Replica, Status, Transition } from "./api.js" */

const ROWS_KEPT = 50;

/** @type {Record<string, [tone: string, reach: string, why: string]>} */
const FALLBACKS = {
  error: ["fault", "Sent, failed", "The call to name-service failed"],
  timeout: ["fault", "Sent, timed out", "name-service did not answer in time"],
  open: ["half-open", "Not sent", "The breaker was open, so name-service was spared"],
  limit: ["half-open", "Not sent", "As many calls as allowed were in flight"],
};

/** @param {Greeting} greeting */
export function addReply({ content, fallback, replica, milliseconds }) {
  const [tone, reach, why] = fallback ? (FALLBACKS[fallback] ?? ["fault", "Fell back", fallback]) : ["ok", "Reached name-service", "A real name"];
  const headline = html("div", {}, html("strong", {}, content), badge(tone, reach));
  byId("replies").prepend(html("li", { title: `Answered by ${replica}` }, headline, html("small", {}, `${why} · ${count(milliseconds)} ms`)));
  byId("replies").children[ROWS_KEPT]?.remove();
}

/** @param {Transition[]} transitions oldest first */
export function drawTransitions(transitions) {
  const item = (/** @type {Transition} */ { from, state, at, reason }) => {
    const change = html("span", {}, from ? `${from} to ` : "", badge(state, state));
    return html("li", {}, html("div", {}, change, html("small", {}, new Date(at).toLocaleTimeString())), html("small", {}, reason));
  };
  setChildren("transitions", transitions.slice(-ROWS_KEPT).reverse().map(item));
}

/**
 * @param {Replica} replica
 * @param {Status} status
 */
function replicaRow(replica, status) {
  const { service, name, calls, breaker, state = "" } = replica;
  const age = (/** @type {string} */ time) => (Date.parse(status.at) - Date.parse(time)) / 1000;
  const notes = [service, breaker && name === status.answered_by && "this page", calls && !replica.ready && "not ready", calls && `up ${span(replica.uptime_seconds ?? 0)}`];
  const heading = html("th", { scope: "row" }, name, html("small", {}, notes.filter(Boolean).join(" · ")));
  if (!calls) return html("tr", {}, heading, html("td", { colspan: 6 }, badge("fault", "unreachable"), html("small", {}, replica.error ?? "")));

  const error = breaker && calls.errors.find(({ at }) => age(at) < 10);
  const rates = calls.per_second;
  const figures = [
    count(calls.in_flight) + (breaker ? ` of ${count(breaker.limit)}` : ""),
    count(rates.success),
    count(rates.failure + rates.timeout),
    count(rates.refused_open + rates.refused_limit),
    calls.latency_ms ? `${count(calls.latency_ms.p99)} ms` : "–",
  ];
  const condition = html(
    "td",
    {},
    badge(breaker || state === "ok" ? state : "fault", replica.switch?.fault ?? state),
    html("small", {}, `${span(age(replica.since ?? status.at))} ago: ${replica.switch?.problem ?? replica.reason}`),
    error ? html("small", {}, `Latest error: ${error.message}`) : "",
  );
  return html("tr", {}, heading, condition, ...figures.map((figure) => html("td", { class: "number" }, figure)));
}

/** @param {Status | null} status */
export function drawReplicas(status) {
  setChildren("replicas", status?.replicas.map((replica) => replicaRow(replica, status)) ?? []);
  setText("status-problem", status?.problem ? `Replicas may be missing: ${status.problem}` : "");
  const total = (/** @type {"asked" | "sent" | "spared"} */ figure) =>
    count(status?.replicas.reduce((sum, { breaker, calls }) => sum + (breaker && calls ? calls[figure] : 0), 0) ?? 0);
  const spared = `Greetings asked for: ${total("asked")}. Sent on to name-service: ${total("sent")}. Spared it: ${total("spared")}. Rates cover 10 s.`;
  setText("spared", status ? spared : "No replica can be reached.");
}
