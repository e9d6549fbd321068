const data = JSON.parse(document.getElementById("data").textContent);
const plotOptions = { responsive: true, displayModeBar: false };

// Plotly reads tags and entities in any text.
const literal = (text) => String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function layout(height, xaxis, yaxis, more = {}) {
  const axis = { automargin: true, gridcolor: "#edf1f6", zeroline: false, fixedrange: true };
  return {
    height,
    margin: { l: 8, r: 8, t: 8, b: 8 },
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#475569" },
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, ...yaxis },
    ...more,
  };
}

// The element keeps the height, since Plotly takes it from there when the window is resized.
function plot(element, traces, sized) {
  element.style.height = `${sized.height}px`;
  Plotly.react(element, traces, sized, plotOptions);
}

// Ticks stand at indices, so that names which look like numbers or dates stay names.
function namedAxis(title, names) {
  return {
    title: { text: literal(title), standoff: 8 },
    tickvals: names.map((_, index) => index),
    ticktext: names.map(literal),
    ticks: "",
    showgrid: false,
  };
}

function drawCurves(element, chart) {
  const scaled = (values) => values.map((value) => value === null ? null : value * (chart.percent ? 100 : 1));
  const traces = chart.series.flatMap((series, index) => {
    const color = data.palette[index % data.palette.length];
    const shared = { x: series.x, legendgroup: String(index), mode: "lines" };
    const band = { ...shared, line: { width: 0 }, showlegend: false, hoverinfo: "skip" };
    const line = {
      ...shared,
      y: scaled(series.y),
      name: literal(series.name),
      mode: series.x.length > 20 ? "lines" : "lines+markers",
      line: { color },
      yhoverformat: chart.percent ? ".1f" : ".3f",
    };
    if (!series.low.length) return [line];
    const upper = { ...band, y: scaled(series.high), fill: "tonexty", fillcolor: color + "24" };
    return [{ ...band, y: scaled(series.low) }, upper, line];
  });
  if (chart.floor !== null) {
    const y = scaled(chart.levels.map(() => chart.floor));
    const line = { color: "#94a3b8", dash: "dot", width: 1.5 };
    traces.push({ x: chart.levels, y, name: "Majority class", mode: "lines", line, yhoverformat: ".1f" });
  }
  const xaxis = { title: { text: literal(chart.x_label), standoff: 8 }, type: chart.logarithmic ? "log" : "linear" };
  const yaxis = { title: { text: literal(chart.y_label), standoff: 6 } };
  if (chart.levels.length) {
    xaxis.tickvals = chart.levels;
    yaxis.range = [0, 102];
  }
  const legend = { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", font: { size: 11 } };
  const more = { legend, hovermode: "x unified", hoverlabel: { namelength: -1 } };
  plot(element, traces, layout(300 + 8 * chart.series.length, xaxis, yaxis, more));
}

function drawHeatmap(element, chart) {
  const z = chart.values.map((row) => row.map((value) => value === null ? null : 100 * value));
  const trace = {
    type: "heatmap", z, zmin: 0, zmax: 100, colorscale: "Viridis", showscale: false,
    xgap: 2, ygap: 2, texttemplate: "%{z:.1f}", hoverinfo: "none",
  };
  const yaxis = { ...namedAxis(chart.y_label, chart.rows), autorange: "reversed" };
  const height = Math.max(200, 80 + 31 * chart.rows.length);
  plot(element, [trace], layout(height, namedAxis(chart.x_label, chart.columns), yaxis));
  if (chart.cells.length) {
    element.on("plotly_click", ({ points: [point] }) => {
      document.dispatchEvent(new CustomEvent("pickcell", { detail: chart.cells[point.y][point.x] }));
    });
  }
}

// Draws an element when it comes near the window, so that a long page opens at once.
function whenNear(elements, draw) {
  const observer = new IntersectionObserver((entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      observer.unobserve(target);
      draw(target);
    }
  }, { rootMargin: "600px" });
  elements.forEach((element) => observer.observe(element));
  addEventListener("beforeprint", () => elements.forEach(draw));
}

const chartElements = document.querySelectorAll(".chart");
chartElements.forEach((element) => { element.style.minHeight = "200px"; });
whenNear(chartElements, (element) => {
  const chart = JSON.parse(element.dataset.chart);
  (chart.kind === "curves" ? drawCurves : drawHeatmap)(element, chart);
});
