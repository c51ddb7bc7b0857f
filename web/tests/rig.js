// Real executables and a real browser.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { chromium } from "playwright-core";

export const programs = process.env.HALFOPEN_PROGRAMS ?? new URL("../../target/debug", import.meta.url).pathname;
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium || command -v chromium-browser || command -v google-chrome"], { encoding: "utf8" }).trim(),
  args: ["--disable-quic", "--host-resolver-rules=MAP *.example 127.0.0.1"],
});
after(() => browser.close());

/** Starts a program for the length of a test, and gives the address of greeting-service or its own. */
export async function start(t, program, ...args) {
  const child = spawn(`${programs}/${program}`, args, { stdio: ["ignore", "ignore", "pipe"] });
  const exited = once(child, "exit");
  const kill = () => (child.kill("SIGKILL"), exited);
  t.after(kill);
  const service = program === "halfopen" ? "greeting-service" : program;
  for await (const line of createInterface(child.stderr)) {
    const url = line.match(`${service} is listening on (\\S+)`)?.[1];
    if (url) {
      child.stderr.resume();
      return { url, address: new URL(url).host, kill, signal: (name) => child.kill(name) };
    }
  }
  throw new Error(`${program} did not start`);
}

export async function listen(t, server) {
  t.after(() => server.close());
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

export const demo = (t, ...args) => start(t, "halfopen", "demo", "--port", "0", ...args);

/** Fails the test on a script error, a breach of the Content-Security-Policy or a request to elsewhere. */
export async function open(t, url, options = {}) {
  const context = await browser.newContext({ ignoreHTTPSErrors: true, ...options });
  const page = await context.newPage();
  page.setDefaultTimeout(20_000);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => /Content.Security.Policy/.test(message.text()) && faults.push(message.text()));
  page.on("request", (request) => options.mayLeave || request.url().startsWith(new URL(url).origin) || faults.push(request.url()));
  t.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(url);
  return page;
}

export const shows = (page, selector, hasText) => page.locator(selector, { hasText }).first().waitFor({ state: "attached" });

export async function invoke(page) {
  const before = await page.locator("#replies li").count();
  await page.getByRole("button", { name: "Invoke" }).click();
  await page.locator("#replies li").nth(before).waitFor({ state: "attached" });
  return page.locator("#replies li").first().textContent();
}

export async function applyFault(page, state, fields = {}) {
  await page.selectOption("#fault", state);
  for (const [name, value] of Object.entries(fields)) await page.fill(`#fault-form [name="${name}"]`, value);
  await page.getByRole("button", { name: "Apply" }).click();
}

export async function accessibilityViolations(page) {
  await page.evaluate(createRequire(import.meta.url)("axe-core").source);
  const { violations } = await page.evaluate(() => window.axe.run());
  return violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`));
}
