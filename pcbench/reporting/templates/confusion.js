const picker = document.getElementById("cell");

function showConfusion() {
  const { classes } = data;
  const counts = classes.map(() => classes.map(() => 0));
  const packed = data.matrices[picker.selectedOptions[0].dataset.key];
  for (let at = 0; at < packed.length; at += 2) {
    counts[Math.floor(packed[at] / classes.length)][packed[at] % classes.length] = packed[at + 1];
  }
  const shares = counts.map((row) => {
    const total = row.reduce((sum, count) => sum + count);
    return row.map((count) => 100 * count / (total || 1));
  });
  drawMatrix(counts, shares);
  listPairs(counts, shares);
}

function drawMatrix(counts, shares) {
  const { classes } = data;
  const element = document.getElementById("matrix");
  const trace = {
    type: "heatmap", z: shares, zmin: 0, zmax: 100, xgap: 1, ygap: 1, showscale: false,
    colorscale: [[0, "#f6f8fb"], [0.001, "#e3edfd"], [0.2, "#93bbfb"], [0.6, "#2563eb"], [1, "#172f7c"]],
    hovertext: counts.map((row, truth) => row.map((count, said) =>
      `${literal(classes[truth])} → ${literal(classes[said])}<br>${count} (${shares[truth][said].toFixed(1)}%)`)),
    hoverinfo: "text",
  };
  if (classes.length <= 14) {
    trace.text = counts.map((row) => row.map((count) => count ? String(count) : ""));
    trace.texttemplate = "%{text}";
  }
  const side = Math.min(Math.max(420, 140 + 15 * classes.length), 2400);
  const tickfont = { size: classes.length > 20 ? 10 : 12 };
  const xaxis = { ...namedAxis("predicted", classes), tickangle: classes.length > 12 ? -90 : "auto", tickfont };
  const yaxis = { ...namedAxis("true", classes), autorange: "reversed", tickfont };
  element.style.minWidth = `${120 + 12 * classes.length}px`;
  plot(element, [trace], layout(side, xaxis, yaxis));
}

function listPairs(counts, shares) {
  const pairs = counts
    .flatMap((row, truth) => row.map((count, said) => ({ truth, said, count })))
    .filter(({ truth, said, count }) => count && truth !== said)
    .sort((first, second) => second.count - first.count)
    .slice(0, data.classes.length > 20 ? 18 : 10);
  const body = document.getElementById("pairs");
  body.replaceChildren();
  for (const { truth, said, count } of pairs) {
    const row = body.insertRow();
    const texts = [data.classes[truth], data.classes[said], count, `${shares[truth][said].toFixed(0)}%`];
    texts.forEach((text, column) => Object.assign(row.insertCell(), { textContent: text, className: column > 1 ? "number" : "" }));
  }
  if (!pairs.length) Object.assign(body.insertRow().insertCell(), { textContent: "No mistakes in this cell.", colSpan: 4 });
}

if (picker) {
  picker.addEventListener("change", showConfusion);
  document.addEventListener("pickcell", ({ detail }) => {
    if (![...picker.options].some((option) => option.value === detail && !option.disabled)) return;
    picker.value = detail;
    showConfusion();
    document.getElementById("confusion").scrollIntoView({ behavior: "smooth" });
  });
  whenNear([picker], showConfusion);
}
