import { spawnSync } from "node:child_process";
import { after, test } from "node:test";
import { firefox } from "playwright-core";
import { assertSeen, demo, open } from "./rig.js";
import { walkTheScenario, walkTheTour } from "./walks.js";

const executablePath = process.env.FIREFOX ?? spawnSync("sh", ["-c", "command -v firefox || command -v firefox-esr"], { encoding: "utf8" }).stdout.trim();
const skip = !executablePath && "Firefox is not installed";
// That channel drives a stock Firefox, over WebDriver BiDi. Playwright 1.65 needs a command that Firefox 153 lacks.
const browser = skip ? undefined : await firefox.launch({ channel: "moz-firefox", executablePath });
after(() => browser?.close());

test("the scenario holds in Firefox", { skip }, async (t) => {
  await walkTheScenario(await open(t, (await demo(t)).url, { browser }));
});

test("the tour holds in Firefox, in a narrow window", { skip }, async (t) => {
  const page = await open(t, (await demo(t, "--name-replicas", "3")).url, { browser, viewport: { width: 500, height: 800 } });
  await walkTheTour(page, () => assertSeen(page, "#tour", "#circuit"));
});
