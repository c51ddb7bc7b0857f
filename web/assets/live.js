// What is known right now, from the websocket and from /api/status. What cannot be confirmed is
// forgotten, so the page never shows a stale state.

import { readStatus } from "./api.js";

/** @import { Status, Transition } from "./api.js" */

const POLL_MS = 500;
const TRANSITIONS_KEPT = 256;

export class Live {
  /** @type {Status | null} */
  status = null;
  /** @type {Transition[]} from the open websocket, oldest first */
  heard = [];
  /** Whether the last try to reach the service failed. */
  lost = false;
  /** @type {WebSocket | null} */
  #socket = null;
  #latestRequest = 0;
  #onChange;

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
  }

  async run() {
    for (;;) {
      if (!this.#socket) this.#connect();
      if (!document.hidden) await this.refresh();
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    }
  }

  async refresh() {
    const request = ++this.#latestRequest;
    const status = await readStatus().catch(() => null);
    // An answer that was overtaken may be from before the user's last change.
    if (request !== this.#latestRequest) return;
    this.status = status;
    this.lost = !status;
    // A websocket to a frozen server stays open and says nothing.
    if (!status) this.#disconnect();
    this.#onChange();
  }

  /** @returns {Transition[]} oldest first; the last is the present state */
  get transitions() {
    const known = this.status?.transitions ?? [];
    const latest = known.at(-1);
    const isNews = (/** @type {Transition} */ heard) => !latest || (heard.seq > latest.seq && Date.parse(heard.at) >= Date.parse(latest.at));
    return [...known, ...this.heard.filter(isNews)];
  }

  /** The row of the replica that serves this page. */
  get own() {
    return this.status?.replicas.find((replica) => replica.breaker && replica.name === this.status?.answered_by);
  }

  /** The row that speaks for name-service: one with a fault, if any has. */
  get names() {
    const reached = this.status?.replicas.filter((replica) => replica.switch) ?? [];
    return reached.find((replica) => replica.state !== "ok") ?? reached[0];
  }

  #connect() {
    const url = new URL("api/cb-state", location.href);
    url.protocol = url.protocol.replace("http", "ws");
    this.#socket = new WebSocket(url);
    this.#socket.onmessage = (message) => {
      this.heard = [...this.heard.slice(1 - TRANSITIONS_KEPT), JSON.parse(message.data)];
      this.#onChange();
    };
    this.#socket.onclose = () => {
      this.#disconnect();
      this.#onChange();
    };
  }

  #disconnect() {
    if (this.#socket) this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket?.close();
    this.#socket = null;
    this.heard = [];
  }
}
