import assert from "node:assert/strict";
import http from "node:http";
import { test } from "node:test";
import { api, applyFault, demo, greetingService, holdAnswers, invoke, listen, nameService, open, press, settled, shows, start } from "./rig.js";

test("a dead, restarted or frozen service shows as unreachable, and the page mends itself", async (t) => {
  const names = await nameService(t);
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
  assert.match(await invoke(page), /No greeting.*greeting-service is unreachable/);
  await press(page, "Stop");
  await shows(page, "#traffic-error", "greeting-service is unreachable");
  greeter = await startGreeter(greeter.address);
  await shows(page, "#traffic-error:empty");
  await shows(page, "#state", "closed");
  assert.equal(await page.textContent("#toggle-label"), "unreachable");
  await page.click("#toggle");
  await shows(page, "#scenario-error", "name-service");
  await nameService(t, names.address);
  await shows(page, "#toggle-label", "OK");
  await shows(page, "#scenario-error:empty");

  await api(greeter, "traffic", { rate: 20 });
  greeter.signal("SIGSTOP");
  await applyFault(page, "hang");
  await shows(page, "#state", "unknown");
  await shows(page, "#fault-error", "may still take effect");
  greeter.signal("SIGCONT");
  await shows(page, "#traffic-problem", "cannot keep up");
  await shows(page, "#connection", "Live");
  await shows(page, "#fault-error:empty");
});

test("a change that a frozen name-service has yet to answer says that it may still apply, until it thaws", async (t) => {
  const names = await nameService(t);
  const page = await open(t, (await greetingService(t, names.url)).url);
  await shows(page, "#toggle-label", "OK");
  names.signal("SIGSTOP");
  await applyFault(page, "hang");
  await shows(page, "#fault-error", "may still take effect");
  names.signal("SIGCONT");
  await shows(page, "#fault-error:empty");
});

test("without its websocket the page says so, and still follows the breaker", async (t) => {
  const prepare = (page) => page.routeWebSocket(/cb-state/, (socket) => socket.close());
  const page = await open(t, (await demo(t)).url, { prepare });
  await shows(page, "#connection", "No websocket");
  await page.click("#toggle");
  await invoke(page);
  await shows(page, "#state", /^open$/);
});

test("a press shows at once, however late its answer and however full the list", async (t) => {
  const page = await open(t, (await demo(t)).url);
  await page.locator("#invoke").evaluate((button) => Array.from({ length: 55 }, () => button.click()));
  await settled(page);
  await page.locator("#replies li").last().scrollIntoViewIfNeeded();

  const release = await holdAnswers(page, /api\/(state|greeting)$/);
  await page.click("#toggle");
  await press(page, "Invoke");
  await shows(page, '#toggle[aria-busy="true"]');
  await shows(page, "#replies li:first-child", /Waiting.*No. 56/);
  assert.equal(await page.locator("#replies-log").evaluate((log) => log.scrollTop), 0);
  release();
  await shows(page, "#replies li:first-child", /Hello, Fallback!.*No. 56/);
  await settled(page);
});

test("a replica that dies keeps its row and its part of the chart, and a change that misses it says so", async (t) => {
  const names = await nameService(t);
  const peer = await greetingService(t, names.url);
  const page = await open(t, (await greetingService(t, names.url, "--peers", peer.url)).url);
  for (let greetings = 0; greetings < 5; greetings++) await api(peer, "greeting");
  await shows(page, "#chart-summary", "5 real");
  const rows = () => page.locator("#replicas th").evaluateAll((cells) => cells.map((cell) => cell.firstChild.textContent));
  const before = await rows();

  await peer.kill();
  await shows(page, "#replicas tr", /greeting-service.*unreachable/);
  assert.deepEqual(await rows(), before);
  assert.match(await page.textContent("#chart-summary"), /5 real/);
  await press(page, "Set");
  await shows(page, "#breaker-error", new RegExp(`did not reach .*${new URL(peer.url).port}`));
});

test("a name is shown as text, and an upstream that is not name-service is not called unreachable", async (t) => {
  const name = "<img src=x><b>Ada</b>";
  const port = await listen(t, http.createServer((_, response) => response.end(JSON.stringify({ name }))));
  const greeter = await greetingService(t, `127.0.0.1:${port}`);
  const page = await open(t, greeter.url);
  assert.ok((await invoke(page)).startsWith(`Hello, ${name}!`));
  await shows(page, "#name-note", "no report");
  await press(page, "Take the tour");
  await shows(page, "#tour-error", "needs a name-service");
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

test("behind a proxy that asks for a password, the token gets through too", async (t) => {
  const { url } = await demo(t, "--token", "t0ken");
  const proxy = http.createServer((request, response) => {
    const { method, headers } = request;
    if (headers.authorization !== `Basic ${btoa("u:pw")}`) return response.writeHead(401, { "WWW-Authenticate": "Basic" }).end();
    const onward = http.request(url + request.url, { method, headers }, (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers)));
    request.pipe(onward.on("error", () => response.destroy()));
  });
  const page = await open(t, `http://127.0.0.1:${await listen(t, proxy)}`, { httpCredentials: { username: "u", password: "pw" } });
  await applyFault(page, "hang");
  await page.fill("#token", "t0ken");
  await press(page, "Use token");
  await shows(page, "#toggle-label", "Hang");
});

test("a replica of either service that is not following its ConfigMap says why", async (t) => {
  const greeter = await demo(t);
  const status = await api(greeter, "status");
  for (const replica of status.replicas) (replica.breaker ?? replica.switch).problem = "cannot watch configmaps";
  const page = await open(t, greeter.url, { prepare: (page) => page.route(/api\/status/, (route) => route.fulfill({ json: status })) });
  await shows(page, "#replicas tr", /name-service.*cannot watch configmaps/);
  await shows(page, "#replicas tr", /greeting-service.*cannot watch configmaps/);
});
