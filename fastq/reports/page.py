"""Self-contained HTML pages."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import jinja2
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from fastq.reports.numbers import estimate, number
from fastq.version import __version__

DOTS_AN_INCH = 150


def render(packages: str | Sequence[str], template: str, **context: Any) -> str:
    """Fill a package's template, which may extend base.html and import the macros of parts.html."""
    own = [packages] if isinstance(packages, str) else packages
    loaders = [jinja2.PackageLoader(each, "") for each in (*own, "fastq.reports")]
    templates = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders), autoescape=True, undefined=jinja2.StrictUndefined
    )
    templates.globals.update(version=__version__, number=number, estimate=estimate)
    templates.filters.update(embedded=embedded, thousands="{:,}".format)
    return templates.get_template(template).render(context)


def embedded(figure: Figure) -> str:
    return "data:image/png;base64," + base64.b64encode(as_png(figure, DOTS_AN_INCH)).decode()


def as_png(figure: Figure, dots_an_inch: int) -> bytes:
    figure.set_dpi(dots_an_inch)
    # `savefig` would draw it twice.
    FigureCanvasAgg(figure).print_png(image := io.BytesIO(), pil_kwargs={"compress_level": 3})
    return image.getvalue()
