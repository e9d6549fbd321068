"""Rendering a template into one offline HTML file."""

from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from pcbench.reporting.charts import PALETTE
from pcbench.runs.files import write_text


def write_page(path: Path, template: str, data: dict[str, Any], **context: Any) -> Path:
    """`context` fills the template, with every value escaped; `data` goes to its scripts."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pcbench.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # Charts are dataclasses, which `vars` turns into objects.
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "default": vars}
    plotly = (files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8")
    page = environment.get_template(template)
    write_text(path, page.render(context, data=data | {"palette": PALETTE}, plotly=Markup(plotly)))
    return path
