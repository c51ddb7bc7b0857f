import { drawChart } from "./chart.js";
import { drawCircuit } from "./circuit.js";
import { drawControls, wireControls } from "./controls.js";
import { drawReplicas, drawTransitions } from "./lists.js";
import { Live } from "./live.js";

const live = new Live(drawSoon);
let frame = 0;

// Once a frame, however fast transitions come.
function drawSoon() {
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    drawCircuit(live);
    drawControls(live);
    drawReplicas(live.status);
    drawTransitions(live.transitions);
    drawChart(live.status, live.transitions);
  });
}

wireControls(live);
addEventListener("resize", drawSoon);
live.run();
