import { chromium } from "playwright-core";
import { spawn } from "node:child_process";
const b = await chromium.launch({ executablePath: "/usr/bin/chromium" });
const sizes = JSON.parse(process.argv[2]);
await Promise.all(sizes.map(async ([w, h], i) => {
  const port = 19100 + 2 * i;
  const d = spawn("../target/debug/halfopen", ["demo", "--port", port, "--name-replicas", "3", "--replicas", i == 1 ? "2" : "1"], { stdio: "ignore" });
  await new Promise(r => setTimeout(r, 700));
  const p = await (await b.newContext({ viewport: { width: w, height: h } })).newPage();
  await p.goto(`http://127.0.0.1:${port}`); await p.waitForTimeout(1200);
  await p.click("#start-tour");
  for (let s = 0; s < 6; s++) { await p.waitForTimeout([500, 5000, 7000, 9000, 9000, 5000][s]); await p.screenshot({ path: `/tmp/shots/${w}-${s}.png` }); if (s < 5) await p.click("#tour-next"); }
  await p.click("#toggle"); await p.evaluate(() => scrollTo(0, 0)); await p.waitForTimeout(2500); await p.screenshot({ path: `/tmp/shots/${w}-6.png` });
  await p.click("#leave-tour"); await p.waitForTimeout(800); await p.selectOption("#policy", "failure-rate"); await p.screenshot({ path: `/tmp/shots/${w}-full.png`, fullPage: true });
  d.kill();
}));
await b.close();
