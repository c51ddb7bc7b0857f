import assert from "node:assert/strict";
import http from "node:http";
import { test } from "node:test";
import { demo, invoke, listen, open, shows, start } from "./rig.js";

test("a dead, restarted or frozen service shows as unreachable, and the page mends itself", async (t) => {
  const names = await start(t, "name-service", "--listen", "127.0.0.1:0");
  const startGreeter = (address) => start(t, "greeting-service", "--listen", address, "--name-url", names.url);
  let greeter = await startGreeter("127.0.0.1:0");
  const page = await open(t, greeter.url);
  await shows(page, "#toggle-label", "OK");

  await names.kill();
  await shows(page, "#toggle-label", "unreachable");
  await shows(page, "#replicas tr", /name-service.*unreachable/);
  await invoke(page);
  await shows(page, "#state", /^open$/);

  await greeter.kill();
  await shows(page, "#connection", "unreachable");
  await shows(page, "#state", "unknown");
  greeter = await startGreeter(greeter.address);
  await shows(page, "#state", "closed");
  assert.equal(await page.textContent("#toggle-label"), "unreachable");
  await start(t, "name-service", "--listen", names.address);
  await shows(page, "#toggle-label", "OK");

  greeter.signal("SIGSTOP");
  await shows(page, "#state", "unknown");
  greeter.signal("SIGCONT");
  await shows(page, "#connection", "Live");
});

test("a name is shown as text", async (t) => {
  const name = "<img src=x><b>Ada</b>";
  const port = await listen(t, http.createServer((_, response) => response.end(JSON.stringify({ name }))));
  const greeter = await start(t, "greeting-service", "--listen", "127.0.0.1:0", "--name-url", `127.0.0.1:${port}`);
  const page = await open(t, greeter.url);
  assert.ok((await invoke(page)).startsWith(`Hello, ${name}!`));
});

test("a page from another site can neither move the switch nor read the websocket", async (t) => {
  const { url } = await demo(t, "--allowed-hosts", "demo.example");
  const port = await listen(t, http.createServer((_, response) => response.setHeader("Referrer-Policy", "no-referrer").end()));
  const page = await open(t, `http://other.example:${port}`, { mayLeave: true });
  // Browsers send different headers to localhost and to a plain host name.
  const byName = url.replace("127.0.0.1", "demo.example");
  for (const target of [url, byName]) {
    const heard = await page.evaluate(async (target) => {
      await fetch(`${target}/api/state?state=fail`, { mode: "no-cors" }).catch(() => {});
      await new Promise((done) => Object.assign(new Image(), { onerror: done, src: `${target}/api/state?state=fail` }));
      const socket = new WebSocket(`${target.replace("http", "ws")}/api/cb-state`);
      return new Promise((done) => Object.assign(socket, { onmessage: () => done(true), onclose: () => done(false) }));
    }, target);
    assert.equal(heard, false);
  }
  assert.deepEqual(await (await fetch(`${url}/api/state`)).json(), { state: "ok" });

  const ours = await open(t, byName);
  await ours.getByRole("button", { name: "Toggle OK" }).click();
  await shows(ours, "#toggle-label", "Fail");
  await shows(ours, "#connection", "Live");
});
