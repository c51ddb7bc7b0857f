// The diagram, and the sentence under it.

import { byId, count, setText } from "./dom.js";

/** @import { Live } from "./live.js" */
/** @import { Transition } from "./api.js" */

/**
 * @param {Transition | undefined} present
 * @param {Live} live
 */
function explain(present, { own, lost }) {
  if (!present) return lost ? "greeting-service is unreachable; the page will pick up again as soon as it is back." : "";
  // The status may be a transition or two behind the websocket.
  const details = own?.state === present.state ? own : undefined;
  if (present.state === "open") {
    const wait = details?.next_probe_seconds ?? 0;
    const next = wait > 0 ? `greetings fall back at once, and in ${wait.toFixed(1)} s one` : "the next greeting";
    return `It opened because ${present.reason}; ${next} goes through as a probe.`;
  }
  if (present.state === "half-open") {
    const limit = details?.breaker?.limit ?? 1;
    const calls = limit === 1 ? "one call at a time goes" : `up to ${count(limit)} calls at a time go`;
    return `name-service is ${present.reason}; ${calls} through, until it copes with them all or fails again.`;
  }
  const opening = present.from ? `It closed because ${present.reason}; every` : "Every";
  return `${opening} greeting calls name-service, and if those calls fail, the breaker opens.`;
}

/** @param {Live} live */
export function drawCircuit(live) {
  const present = live.transitions.at(-1);
  const state = present?.state ?? "unknown";
  byId("circuit").dataset.state = state;
  setText("state", state);
  setText("why", explain(present, live));
  for (const item of byId("states").children) item.ariaCurrent = String(item.getAttribute("data-state") === state);

  const rate = live.status?.replicas.reduce((sum, replica) => sum + (replica.traffic?.rate ?? 0), 0);
  setText("caller-note", rate ? `${count(rate)} a second` : "you");
  // Under traffic an outage makes several transitions a second, too many to read out.
  if (!rate) setText("announcement", `The breaker is ${state}`);

  const names = live.names;
  const missing = live.status || live.lost ? "unreachable" : "…";
  const tone = names?.state === "ok" ? "ok" : live.status ? "fault" : "unknown";
  byId("name-node").dataset.state = byId("toggle-label").dataset.state = tone;
  setText("name-note", names?.switch?.fault ?? (live.status ? missing : "unknown"));
  setText("toggle-label", names ? (names.state === "ok" ? "OK" : "Fail") : missing);

  const connected = live.heard.length > 0;
  byId("connection").dataset.state = live.lost ? "fault" : connected ? "ok" : "unknown";
  setText("connection", live.lost ? "greeting-service is unreachable" : connected ? "Live" : "Connecting");
}
