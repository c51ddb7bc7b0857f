// The scenario's three buttons, the fault picker and the traffic form.

import { change, greet, readState } from "./api.js";
import { byId, count, setText, span } from "./dom.js";
import { addReply } from "./lists.js";

/** @import { Live } from "./live.js" */

/** @type {Record<string, Record<string, string>>} the fields that each fault takes, with their first values */
const FAULT_FIELDS = {
  ok: {},
  fail: { for: "" },
  flaky: { rate: "30%", for: "" },
  slow: { delay: "600ms", rate: "100%", for: "" },
  hang: { rate: "100%", for: "" },
  overload: { capacity: "100", for: "" },
  crash: { for: "30s" },
};

/** @param {string} id */
function filledIn(id) {
  const entries = [...new FormData(/** @type {HTMLFormElement} */ (byId(id)))];
  return Object.fromEntries(entries.filter(([, value]) => String(value).trim()));
}

function showFaultFields() {
  const fields = FAULT_FIELDS[/** @type {HTMLSelectElement} */ (byId("fault")).value] ?? {};
  for (const input of byId("fault-form").querySelectorAll("input")) {
    input.value = fields[input.name] ?? "";
    input.disabled = !(input.name in fields);
    input.parentElement?.toggleAttribute("hidden", input.disabled);
  }
}

/** @param {Live} live */
export function wireControls(live) {
  /**
   * @param {string} id
   * @param {"click" | "submit"} type
   * @param {string} errorId where a failure is shown
   * @param {() => Promise<void>} act
   */
  const on = (id, type, errorId, act) =>
    byId(id).addEventListener(type, async (event) => {
      event.preventDefault();
      setText(errorId, "");
      await act().catch((/** @type {Error} */ error) => setText(errorId, error.message));
      await live.refresh();
    });

  // A press that follows a toggle waits for it, however quick the fingers.
  let toggling = Promise.resolve();
  on("toggle", "click", "scenario-error", () => {
    const toggled = toggling.then(async () => change("state", { state: (await readState("state")).state === "ok" ? "fail" : "ok" }));
    toggling = toggled.catch(() => {});
    return toggled;
  });
  on("invoke", "click", "scenario-error", () => toggling.then(greet).then(addReply));
  on("cb-state", "click", "scenario-error", async () => {
    setText("cb-state-answer", "Ask the breaker");
    setText("cb-state-answer", `It last answered ${JSON.stringify(await readState("cb-state"))}`);
  });

  byId("fault").addEventListener("change", showFaultFields);
  showFaultFields();
  on("fault-form", "submit", "fault-error", () => change("state", filledIn("fault-form")));
  on("traffic-form", "submit", "traffic-error", () => change("traffic", filledIn("traffic-form")));
  on("stop-traffic", "click", "traffic-error", () => change("traffic", { rate: 0 }));
}

/** @param {Live} live */
export function drawControls({ status, names, own }) {
  const left = names?.switch?.seconds_left;
  const lasting = left ? `, for another ${span(left)}` : "";
  setText("fault-now", names?.switch ? `Now: ${names.switch.fault}${lasting}` : status ? "name-service is unreachable" : "");

  const traffic = own?.traffic;
  const sending = traffic?.rate && `Sending ${count(traffic.rate)} a second, for another ${span(traffic.seconds_left)}`;
  setText("traffic-now", sending || (traffic ? "Off. Overload shows only under traffic." : ""));
}
