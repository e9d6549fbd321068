const [RIGHT, WRONG, MISSED, PLAIN, FAINT] = ["#059669", "#dc2626", "#ea580c", "#475569", "#cbd5e1"];
const classColor = (label) => label < 0 ? FAINT : data.palette[label % data.palette.length];

function decode(text, Type) {
  return new Type(Uint8Array.from(atob(text), (character) => character.charCodeAt(0)).buffer);
}

function example(number) {
  const cloud = data.clouds[number];
  const [truth, prediction] = [cloud.truth, cloud.prediction].map((text) => decode(text, Int16Array));
  return { ...cloud, positions: decode(cloud.positions, Int8Array), truth, prediction };
}

// The colour of a point, from its truth, its prediction and the class of the table's row.
const PAINTS = {
  truth: (truth) => classColor(truth),
  prediction: (_, said) => classColor(said),
  errors: (truth, said) => truth >= 0 && truth !== said ? WRONG : FAINT,
  verdict: (truth, said) => truth === said ? RIGHT : WRONG,
  train: (truth, _, label) => truth === label ? PLAIN : FAINT,
  true_positive: (truth, said, label) => truth === label && said === label ? RIGHT : FAINT,
  false_positive: (truth, said, label) => truth >= 0 && truth !== label && said === label ? WRONG : FAINT,
  false_negative: (truth, said, label) => truth === label && said !== label ? MISSED : FAINT,
};

function pointsOf(button) {
  const { positions, truth, prediction } = example(button.dataset.cloud);
  const [paint, label] = [PAINTS[button.dataset.paint], Number(button.dataset.label)];
  return Array.from({ length: positions.length / 3 }, (_, index) => {
    const [x, y, z] = positions.subarray(3 * index, 3 * index + 3);
    const [is, said] = [truth[index % truth.length], prediction[index % prediction.length]];
    return { x, y, z, is, said, color: paint(is, said, label) };
  });
}

// Pictures are flat canvases: a browser allows only a few WebGL views at once.
function drawPicture(button) {
  const canvas = button.querySelector("canvas");
  const side = canvas.width = canvas.height = Math.ceil(canvas.clientWidth * Math.max(devicePixelRatio, 2));
  const [turn, tilt] = [0.6, 0.4];
  const seen = pointsOf(button).map(({ x, y, z, color }) => {
    const ahead = x * Math.sin(turn) + y * Math.cos(turn);
    return {
      right: x * Math.cos(turn) - y * Math.sin(turn),
      up: z * Math.cos(tilt) + ahead * Math.sin(tilt),
      depth: ahead * Math.cos(tilt) - z * Math.sin(tilt),
      color,
    };
  }).sort((first, second) => second.depth - first.depth);
  const context = canvas.getContext("2d");
  const dot = side * (seen.length < 200 ? 0.03 : 0.016);
  for (const { right, up, depth, color } of seen) {
    context.globalAlpha = Math.min(1, 0.7 - depth / 260);
    context.fillStyle = color;
    context.fillRect(side * (0.5 + right / 256) - dot / 2, side * (0.5 - up / 256) - dot / 2, dot, dot);
  }
}

function openViewer(button) {
  const points = pointsOf(button);
  const { name, view } = data.clouds[button.dataset.cloud];
  const nameOf = (label) => literal(data.classes[label] ?? "none");
  const trace = {
    type: "scatter3d", mode: "markers", hoverinfo: "text",
    x: points.map((point) => point.x), y: points.map((point) => point.y), z: points.map((point) => point.z),
    text: points.map(({ is, said }) => `true: ${nameOf(is)}` + (said === undefined ? "" : `<br>predicted: ${nameOf(said)}`)),
    marker: { size: points.length < 200 ? 4.5 : 2.5, color: points.map((point) => point.color) },
  };
  const axis = { visible: false, range: [-128, 128] };
  const camera = { eye: { x: -0.6, y: -0.9, z: 0.45 } };
  const scene = { xaxis: axis, yaxis: axis, zaxis: axis, aspectmode: "cube", dragmode: "turntable", camera };
  const viewer = document.getElementById("viewer");
  viewer.querySelector("h3").textContent = `${name} (${view})`;
  viewer.showModal();
  Plotly.newPlot("scene", [trace], { scene, margin: { l: 0, r: 0, t: 0, b: 0 } }, plotOptions);
}

const buttons = document.querySelectorAll(".cloud:has(canvas)");
whenNear(buttons, drawPicture);
buttons.forEach((button) => button.addEventListener("click", () => openViewer(button)));

for (const button of document.querySelectorAll('.cloud[data-paint="verdict"]')) {
  const { truth: [is], prediction: [said], score } = example(button.dataset.cloud);
  const verdict = button.appendChild(document.createElement("b"));
  verdict.textContent = `${is === said ? "✓" : "✗"} ${data.classes[said]} ${(100 * score).toFixed(0)}%`;
  verdict.style.color = is === said ? "var(--right)" : "var(--wrong)";
}

for (const legend of document.querySelectorAll(".legend")) {
  const clouds = legend.dataset.clouds.split(",").map(example);
  const labels = new Set(clouds.flatMap(({ truth, prediction }) => [...truth, ...prediction]));
  for (const label of [...labels].filter((found) => found >= 0).sort((first, second) => first - second)) {
    const entry = legend.appendChild(document.createElement("span"));
    entry.textContent = data.classes[label];
    entry.style.borderColor = classColor(label);
  }
}
