// The forms for the breaker, the fault and the traffic.

import { CallFailed, change } from "./api.js";
import { byId, count, html, lasting, setChildren, setText } from "./dom.js";
import { isSingledOut, nameReplicas, switchRow } from "./live.js";

/** @import { Actions } from "./actions.js" */
/** @import { BreakerSetting, Fields, Status } from "./api.js" */
/** @import { Live } from "./live.js" */

/** @type {Record<string, Record<string, string>>} the fields that each fault takes, with their first values */
const FAULT_FIELDS = {
  ok: {},
  fail: { for: "" },
  flaky: { rate: "30%", for: "" },
  slow: { delay: "600ms", rate: "100%", for: "" },
  hang: { rate: "100%", for: "" },
  overload: { capacity: "100", queue: "in-turn", for: "" },
  crash: { for: "" },
};

/** @type {Record<string, string[]>} */
const POLICY_FIELDS = {
  classic: ["failures", "wait", "probes"],
  "failure-rate": ["failure-rate", "window", "min-calls", "slow-call", "wait", "probes"],
};

const formById = (/** @type {string} */ id) => /** @type {HTMLFormElement} */ (byId(id));
const selectById = (/** @type {string} */ id) => /** @type {HTMLSelectElement} */ (byId(id));

/**
 * The fields that would bring this setting about.
 * @param {BreakerSetting} setting
 * @returns {Fields}
 */
export function changeableIn(setting) {
  return Object.fromEntries(["mode", "policy", ...(POLICY_FIELDS[setting.policy] ?? [])].map((name) => [name, setting[name]]));
}

/**
 * @param {HTMLInputElement | HTMLSelectElement} field
 * @param {boolean} offered
 */
function offer(field, offered) {
  field.disabled = !offered;
  field.parentElement?.toggleAttribute("hidden", !offered);
}

function showFaultFields() {
  const fault = selectById("fault").value;
  const fields = FAULT_FIELDS[fault] ?? {};
  for (const input of /** @type {NodeListOf<HTMLInputElement>} */ (byId("fault-form").querySelectorAll("input, [name=queue]"))) {
    input.value = fields[input.name] ?? "";
    offer(input, input.name in fields);
    // Elsewhere a crash ends with the restart.
    if (input.name === "for") input.placeholder = fault === "crash" ? "only in a cluster" : "no limit";
  }
  offerReplicas();
}

function offerReplicas() {
  const replica = selectById("fault-replica");
  offer(replica, replica.length > 2 && selectById("fault").value !== "ok");
}

/** @param {BreakerSetting | null} setting in force */
function showPolicyFields(setting) {
  const policy = selectById("policy").value;
  for (const input of byId("breaker-form").querySelectorAll("input")) {
    if (input.name === "for") continue;
    input.value = setting?.policy === policy ? String(setting[input.name] ?? "") : "";
    input.placeholder = input.value || "default";
    offer(input, POLICY_FIELDS[policy]?.includes(input.name) ?? false);
  }
}

/**
 * The service's message starts with the field's name in JSON. This marks that field, and puts its label there.
 * @param {HTMLFormElement} form
 * @param {Error} error
 */
function blameField(form, error) {
  const name = error.message.split(" ", 1)[0] ?? "";
  const field = form.elements.namedItem(name);
  if (!(error instanceof CallFailed && error.status === 400 && field instanceof HTMLElement)) return error;
  field.ariaInvalid = "true";
  field.focus();
  return new Error(`“${field.parentElement?.firstChild?.textContent?.trim()}”${error.message.slice(name.length)}`);
}

/**
 * @param {Live} live
 * @param {Actions} actions
 */
export function wireForms(live, actions) {
  /** @type {(id: string, what: Parameters<typeof change>[0], ifBlank?: Fields) => void} */
  const onSubmit = (id, what, ifBlank) => {
    const form = formById(`${id}-form`);
    const unmark = () => form.querySelector("[aria-invalid]")?.removeAttribute("aria-invalid");
    form.addEventListener("input", unmark);
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      unmark();
      const filledIn = Object.fromEntries([...new FormData(form)].filter(([, value]) => String(value).trim()));
      actions.change(event.submitter ?? form, `${id}-error`, () => change(what, { ...ifBlank, ...filledIn }).catch((error) => Promise.reject(blameField(form, error))));
    });
  };
  onSubmit("breaker", "breaker", { for: "none" });
  onSubmit("fault", "state");
  onSubmit("traffic", "traffic");

  const [reset, stop] = [byId("reset-breaker"), byId("stop-traffic")];
  reset.addEventListener("click", () =>
    actions.change(reset, "breaker-error", () => {
      filledFrom = "";
      return change("breaker", null);
    }),
  );
  stop.addEventListener("click", () => actions.change(stop, "traffic-error", () => change("traffic", { rate: 0 })));

  byId("policy").addEventListener("change", () => showPolicyFields(live.setting));
  byId("fault").addEventListener("change", showFaultFields);
  showPolicyFields(null);
  showFaultFields();
}

/** The setting that the breaker's form was last filled from. It is left to the user until that changes. */
let filledFrom = "";

/** @param {BreakerSetting | null} setting */
function drawBreakerForm(setting) {
  if (!setting) return setText("breaker-now", "");
  const forced = setting.mode === "auto" ? "" : `, forced ${setting.mode}`;
  setText("breaker-now", `Now: ${setting.policy}${forced}${setting.changed ? lasting(setting.seconds_left) || ", until reset" : ", as started"}`);

  const inForce = JSON.stringify(changeableIn(setting));
  if (inForce === filledFrom) return;
  filledFrom = inForce;
  selectById("policy").value = setting.policy;
  selectById("mode").value = setting.mode;
  showPolicyFields(setting);
}

/** @param {Status | null} status */
function describeFault(status) {
  const row = switchRow(status);
  if (!row?.switch) return "";
  const { fault, seconds_left } = row.switch;
  const only = isSingledOut(row) ? ` on ${row.name}` : "";
  const end = row.state === "crash" && seconds_left === null ? ". It exits at the next call, and its restart ends the fault" : lasting(seconds_left);
  return `Now: ${fault}${only}${end}`;
}

/** @param {Live} live */
export function drawForms({ status, setting }) {
  drawBreakerForm(setting);

  setText("fault-now", describeFault(status));
  if (status) {
    const options = nameReplicas(status).map(({ name }) => html("option", { value: name }, name));
    setChildren(byId("fault-replica"), [html("option", { value: "" }, "all"), ...options]);
    offerReplicas();
  }

  const traffic = status?.traffic;
  const sending = traffic?.rate && `Sending ${count(traffic.rate)} a second${lasting(traffic.seconds_left)}`;
  setText("traffic-now", sending || (traffic ? "Off. Overload shows only under traffic." : ""));
  setText("traffic-problem", traffic?.problem ?? "");
}
