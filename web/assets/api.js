// Calls to greeting-service. Paths are relative, so the page works behind a proxy's prefix.

import { byId, setText } from "./dom.js";

/**
 * @typedef {object} Transition
 * @property {string} state
 * @property {string | null} from
 * @property {number} seq
 * @property {string} at
 * @property {string} reason
 *
 * @typedef {object} Calls
 * @property {number} in_flight
 * @property {number} asked
 * @property {number} sent
 * @property {number} spared
 * @property {Record<"success" | "failure" | "timeout" | "refused_open" | "refused_limit", number>} per_second
 * @property {{p99: number} | null} latency_ms
 * @property {{at: string, message: string}[]} errors
 *
 * @typedef {object} Replica All after `error` is there only if it is reachable.
 * @property {string} service
 * @property {string} name
 * @property {boolean} reachable
 * @property {boolean} ready
 * @property {string} [error]
 * @property {string} [state]
 * @property {string} [since]
 * @property {string} [reason]
 * @property {number} [uptime_seconds]
 * @property {Calls} [calls]
 * @property {{limit: number, entered: Transition}} [breaker]
 * @property {number | null} [next_probe_seconds]
 * @property {{rate: number, seconds_left: number}} [traffic]
 * @property {{fault: string, seconds_left: number | null, problem?: string}} [switch]
 *
 * @typedef {{unix_time: number, real: number, failed: number, refused: number, latency_ms_sum: number}} Second
 *
 * @typedef {object} Status
 * @property {Replica[]} replicas
 * @property {string} at
 * @property {string} answered_by
 * @property {Transition[]} transitions
 * @property {Second[]} history
 * @property {string} [problem]
 *
 * @typedef {{content: string, fallback: string | null, replica: string, milliseconds: number}} Greeting
 */

let token = "";

/**
 * @param {string} path
 * @param {RequestInit} [options]
 * @returns {Promise<Response>}
 */
function send(path, options) {
  return fetch(path, options).catch(() => Promise.reject(new Error("greeting-service is unreachable")));
}

/**
 * @param {Response} response
 * @returns {Promise<any>}
 */
async function bodyOf(response) {
  const body = await response.json().catch(() => null);
  if (!response.ok || !body) throw new Error(body?.error ?? `greeting-service answered ${response.status}`);
  return body;
}

/** @param {string} path */
const read = async (path) => bodyOf(await send(path, { signal: AbortSignal.timeout(3000) }));

/** @type {() => Promise<Status>} */
export const readStatus = () => read("api/status");

/** @type {(what: "state" | "cb-state") => Promise<{state: string}>} */
export const readState = (what) => read(`api/${what}`);

/** @returns {Promise<Greeting>} */
export async function greet() {
  const started = performance.now();
  const response = await send("api/greeting");
  return {
    content: (await bodyOf(response)).content,
    fallback: response.headers.get("Halfopen-Fallback"),
    replica: response.headers.get("Halfopen-Replica") ?? "",
    milliseconds: performance.now() - started,
  };
}

/**
 * Makes a change, and asks for the token if it turns out to need one.
 * @param {"state" | "traffic"} what
 * @param {Record<string, unknown>} fields
 * @returns {Promise<void>}
 */
export async function change(what, fields) {
  const put = () =>
    send(`api/${what}`, {
      method: "PUT",
      body: JSON.stringify(fields),
      headers: token ? { Authorization: `Bearer ${token}` } : {},
      signal: AbortSignal.timeout(10_000),
    });
  let response = await put();
  while (response.status === 401 && (await askForToken())) response = await put();
  await bodyOf(response);
}

/** @returns {Promise<boolean>} whether one was given */
async function askForToken() {
  const dialog = /** @type {HTMLDialogElement} */ (byId("token-dialog"));
  const input = /** @type {HTMLInputElement} */ (byId("token"));
  setText("token-reason", token ? "That was not this deployment's token." : "It is the HALFOPEN_TOKEN that the services were started with.");
  input.value = dialog.returnValue = "";
  dialog.showModal();
  await new Promise((closed) => dialog.addEventListener("close", closed, { once: true }));
  token = dialog.returnValue === "use" ? input.value.trim() : "";
  return token !== "";
}
