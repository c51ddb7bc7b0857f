// Holds the Grafana dashboard to Grafana's published schema, which comes as TypeScript types.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";

const dashboard = readFileSync("../k8s/monitoring/grafana/halfopen.json", "utf8");
const types = "../@grafana/schema/dist/types";

function schemaErrors(json) {
  const panels = JSON.parse(json).panels.map(({ type, options, fieldConfig }) => {
    const kind = type.replace("-", "");
    return `(${JSON.stringify(options)}) satisfies Json<Partial<${kind}.Options>>;
      (${JSON.stringify(fieldConfig.defaults.custom ?? {})}) satisfies Json<${kind}.FieldConfig>;`;
  });
  const source = `
    import type { Dashboard } from "${types}/raw/dashboard/x/dashboard_types.gen";
    import type * as timeseries from "${types}/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen";
    import type * as statetimeline from "${types}/raw/composable/statetimeline/panelcfg/x/StateTimelinePanelCfg_types.gen";
    // JSON holds an enum's value, not its member.
    type Json<T> = T extends string ? \`\${T}\` : T extends object ? { [K in keyof T]: Json<T[K]> } : T;
    (${json}) satisfies Json<Dashboard>;
    ${panels.join("\n")}`;
  mkdirSync("node_modules/.cache", { recursive: true });
  writeFileSync("node_modules/.cache/dashboard.ts", source);
  const flags = "--ignoreConfig --noEmit --strict --skipLibCheck --module es2022 --moduleResolution bundler";
  const { status, stdout } = spawnSync("node_modules/.bin/tsc", [...flags.split(" "), "node_modules/.cache/dashboard.ts"], { encoding: "utf8" });
  return status === 0 ? "" : stdout || "tsc did not run";
}

test("the dashboard fits Grafana's schema", () => {
  assert.equal(schemaErrors(dashboard), "");
});

test("the check would notice a wrong field or value", () => {
  assert.match(schemaErrors(dashboard.replace("gridPos", "gridPosition")), /gridPosition/);
  assert.match(schemaErrors(dashboard.replace('"bars"', '"bar"')), /"bar"/);
});
