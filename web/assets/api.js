// Calls to greeting-service. Paths are relative, so the page works behind a proxy's prefix.

import { askForToken, authorization } from "./token.js";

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
 * @typedef {object} Breaker
 * @property {Transition} entered
 * @property {Transition | null} opened
 * @property {string} mode
 * @property {number} limit
 * @property {number} written_off
 * @property {number} failures_in_a_row
 * @property {string} [problem]
 *
 * @typedef {object} Replica All after `balancing` is there only if it gave a report.
 * @property {string} service
 * @property {string} name
 * @property {boolean} reachable
 * @property {boolean} ready
 * @property {string} [error]
 * @property {{share: number, set_aside_by: number, callers: number, reason?: string}} [balancing]
 * @property {string} [state]
 * @property {string} [since]
 * @property {string} [reason]
 * @property {number} [uptime_seconds]
 * @property {Calls} [calls]
 * @property {Breaker} [breaker]
 * @property {number | null} [next_probe_seconds]
 * @property {{fault: string, line: string, seconds_left: number | null, problem?: string}} [switch]
 *
 * @typedef {{unix_time: number, real: number, failed: number, refused: number, latency_ms_sum: number}} Second
 * @typedef {Record<"unix_time" | "closed" | "open" | "half_open", number>} StateShares
 * @typedef {{at: string, kind: "policy" | "fault", text: string}} Mark
 *
 * @typedef {object} Status
 * @property {Replica[]} replicas
 * @property {string} at
 * @property {string} answered_by
 * @property {Transition[]} transitions
 * @property {Second[]} history
 * @property {StateShares[]} band
 * @property {Mark[]} changes
 * @property {{rate: number, seconds_left: number, problem?: string}} traffic
 * @property {string} [problem]
 *
 * @typedef {Record<string, unknown>} Fields
 * @typedef {Fields & {mode: string, policy: string, timeout: string, changed: boolean, seconds_left: number | null}} BreakerSetting
 * @typedef {{replica: string, error: string}} NotReached
 * @typedef {{content: string, fallback: string | null, probe: boolean, replica: string, milliseconds: number}} Greeting
 */

const READ_TIMEOUT_MS = 3000;
const CHANGE_TIMEOUT_MS = 10_000;
/** How the services, too, end the message for a call that timed out. */
const TIMED_OUT = "no answer in time";

export class CallFailed extends Error {
  /**
   * @param {string} message
   * @param {number} [status] none if no answer came
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/**
 * @param {string} path
 * @param {RequestInit} [options]
 * @returns {Promise<Response>}
 */
function send(path, options) {
  return fetch(path, options).catch((/** @type {Error} */ error) => {
    throw new CallFailed(`greeting-service is unreachable${error.name === "TimeoutError" ? `: ${TIMED_OUT}` : ""}`);
  });
}

/**
 * @param {Response} response
 * @returns {Promise<any>}
 */
async function bodyOf(response) {
  const body = await response.json().catch(() => null);
  if (!response.ok || !body) throw new CallFailed(body?.error ?? `greeting-service answered ${response.status}`, response.status);
  return body;
}

/** @param {string} path */
const read = async (path) => bodyOf(await send(path, { signal: AbortSignal.timeout(READ_TIMEOUT_MS) }));

/** @type {() => Promise<[Status, BreakerSetting]>} */
export const readDeployment = () => Promise.all([read("api/status"), read("api/breaker")]);

/** @type {(what: "state" | "cb-state") => Promise<{state: string}>} */
export const readState = (what) => read(`api/${what}`);

/** @returns {Promise<Greeting>} */
export async function greet() {
  const started = performance.now();
  const response = await send("api/greeting");
  return {
    content: (await bodyOf(response)).content,
    fallback: response.headers.get("Halfopen-Fallback"),
    probe: response.headers.has("Halfopen-Probe"),
    replica: response.headers.get("Halfopen-Replica") ?? "",
    milliseconds: performance.now() - started,
  };
}

/**
 * A change that timed out may yet be waiting in somebody's socket.
 * @param {string} message
 */
const withDoubt = (message) => (message.endsWith(TIMED_OUT) ? `${message}; the change may still take effect` : message);

/**
 * Makes a change, and asks for the token if it turns out to need one.
 * @param {"state" | "traffic" | "breaker"} what
 * @param {Fields | null} fields null goes back to the start-up settings
 * @returns {Promise<NotReached[]>}
 */
export async function change(what, fields) {
  const request = () =>
    send(`api/${what}`, {
      method: fields ? "PUT" : "DELETE",
      body: fields && JSON.stringify(fields),
      headers: authorization(),
      signal: AbortSignal.timeout(CHANGE_TIMEOUT_MS),
      // The tour puts things back while its tab closes.
      keepalive: true,
    });
  try {
    let response = await request();
    for (let tries = 0; response.status === 401 && (await askForToken(tries)); tries++) response = await request();
    /** @type {NotReached[]} */
    const missed = (await bodyOf(response)).not_reached ?? [];
    return missed.map(({ replica, error }) => ({ replica, error: withDoubt(error) }));
  } catch (error) {
    throw error instanceof CallFailed ? new CallFailed(withDoubt(error.message), error.status) : error;
  }
}
