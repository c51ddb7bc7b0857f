import { drawChart } from "./chart.js";
import { drawCircuit } from "./circuit.js";
import { drawForms } from "./forms.js";
import { follow, live } from "./live.js";
import { drawPool } from "./pool.js";
import { drawReplicas } from "./replicas.js";
import { drawScenario } from "./scenario.js";
import { drawTour } from "./tour.js";

let frame = 0;

// Once a frame, however fast transitions come.
live.onChange = () => {
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    for (const draw of [drawScenario, drawCircuit, drawPool, drawTour, drawForms, drawReplicas]) draw();
    drawChart(live.status);
  });
};

addEventListener("resize", live.onChange);
follow();
