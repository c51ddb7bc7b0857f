import assert from "node:assert/strict";
import { test } from "node:test";
import { accessibilityViolations, applyFault, demo, invoke, open, shows } from "./rig.js";

test("the scenario holds by clicking", async (t) => {
  const page = await open(t, (await demo(t)).url);
  const ask = async (state) => {
    await page.getByRole("button", { name: "cb-state" }).click();
    await shows(page, "#cb-state-answer", `{"state":"${state}"}`);
    await shows(page, "#state", new RegExp(`^${state}$`));
    await shows(page, '#states [aria-current="true"]', new RegExp(`^${state}`, "i"));
  };
  await ask("closed");
  assert.match(await invoke(page), /Hello, World!Reached name-service/);
  await page.getByRole("button", { name: "Toggle OK" }).click();
  assert.match(await invoke(page), /Hello, Fallback!Sent, failed/);
  await ask("open");
  await shows(page, "#why", /It opened because a call failed/);
  await page.getByRole("button", { name: "Toggle Fail" }).click();
  assert.match(await invoke(page), /Hello, World!/);
  await ask("closed");
  await shows(page, "#transitions li", "half-open to closed");
});

test("it works by keyboard alone, the three buttons first", async (t) => {
  const page = await open(t, (await demo(t)).url);
  for (const key of ["Tab", "Tab", "Enter", "Shift+Tab", "Enter", "Tab", "Tab"]) await page.keyboard.press(key);
  await shows(page, "#replies li", "Hello, Fallback!");
  await page.keyboard.press("Space");
  await shows(page, "#cb-state-answer", '"open"');
  for (const key of ["Tab", "Tab", "ArrowDown", "Tab", "Enter"]) await page.keyboard.press(key);
  await shows(page, "#fault-now", "slow delay=600ms");
});

test("every fault can be picked, and a bad value is explained", async (t) => {
  const page = await open(t, (await demo(t)).url);
  for (const [state, fields, shown] of [
    ["flaky", { rate: "10 %" }, "flaky rate=0.1"],
    ["slow", { delay: "2s", for: "90s" }, /slow delay=2s rate=1, for another \d+\ss/],
    ["overload", {}, "overload capacity=100"],
    ["fail", {}, "Now: fail"],
    ["hang", {}, "hang rate=1"],
  ]) {
    await applyFault(page, state, fields);
    await shows(page, "#fault-now", shown);
  }
  assert.match(await invoke(page), /Sent, timed out/);
  await applyFault(page, "slow", { delay: "soon" });
  await shows(page, "#fault-error", "delay must be a duration");

  await applyFault(page, "crash");
  await shows(page, "#name-note", "crash");
  await invoke(page);
  await shows(page, "#name-note", "unreachable");
  await shows(page, "#toggle-label", "OK");
});

test("traffic under overload spreads over the replicas and fills the chart", async (t) => {
  const page = await open(t, (await demo(t, "--replicas", "3")).url);
  await applyFault(page, "overload");
  await page.getByRole("button", { name: "Start" }).click();
  await shows(page, "#traffic-now", "Sending 200 a second");
  await shows(page, "#why", /on trial .* up to \d+ calls at a time/);
  for (const mark of [".real", ".refused", ".band-half-open", '.latency[d*="L"]']) await shows(page, `#chart ${mark}`);
  await page.locator("#replicas tr", { hasText: /greeting-service.*half-open/ }).nth(2).waitFor();
  await page.getByRole("button", { name: "Stop" }).click();
  await shows(page, "#traffic-now", "Off");
});

test("it asks for the token when one is needed, and again if it is wrong", async (t) => {
  const page = await open(t, (await demo(t, "--token", "s3cret")).url);
  await page.getByRole("button", { name: "Toggle OK" }).click();
  await shows(page, "#toggle-label", "Fail");
  await applyFault(page, "hang");
  await page.getByLabel("Token", { exact: true }).fill("guess");
  assert.deepEqual(await accessibilityViolations(page), []);
  await page.keyboard.press("Enter");
  await shows(page, "#token-reason", "not this deployment's token");
  await page.getByLabel("Token", { exact: true }).fill("s3cret");
  await page.keyboard.press("Enter");
  await shows(page, "#fault-now", "hang");
});

for (const colorScheme of ["light", "dark"]) {
  for (const width of [320, 1920]) {
    test(`axe finds nothing in any state, ${colorScheme}, ${width} px wide`, async (t) => {
      const service = await demo(t, "--policy", "classic", "--failures", "1", "--wait", "1ms", "--probes", "2");
      const page = await open(t, service.url, { colorScheme, viewport: { width, height: 900 }, reducedMotion: "reduce" });
      const check = async (state) => {
        await shows(page, "#state", new RegExp(`^${state}$`));
        assert.deepEqual(await accessibilityViolations(page), [], state);
        assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width);
      };
      await check("closed");
      for (const state of ["open", "half-open"]) {
        await page.click("#toggle");
        await invoke(page);
        await check(state);
      }
      await service.kill();
      await check("unknown");
    });
  }
}
