"""One HTML page that holds its own pictures and needs nothing else."""

from base64 import b64encode
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple

from imstats.recipes.tables import Table

HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>imstats report</title>
<style>
body { font: 16px/1.5 system-ui, sans-serif; max-width: 75em; margin: 2em auto; padding: 0 1em;
       color: #111; background: white; overflow-wrap: anywhere }
nav a { margin-right: 1em; display: inline-block }
h2 { border-bottom: 1px solid #ccc; margin-top: 2em; break-after: avoid }
figure { margin: 2em 0; overflow-x: auto; break-inside: avoid }
figcaption { margin-bottom: 0.5em }
img { max-width: 100%; height: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { padding: 0.2em 0.8em; text-align: right; border-bottom: 1px solid #ddd }
th:first-child, td:first-child { text-align: left; padding-left: 0 }
.warning { color: #a00; font-weight: bold }
</style>
<h1>Natural image statistics by noise-contrastive estimation</h1>
"""


class Picture(NamedTuple):
    section: str
    caption: str
    png: Path


def report_page(about: str, tables: Sequence[Table], pictures: Sequence[Picture]) -> str:
    sections = {"Results": [_table(table) for table in tables]}
    for picture in pictures:
        sections.setdefault(picture.section, []).append(_picture(picture))
    titles = [escape(title) for title in sections]
    links = "".join(f'<a href="#s{index}">{title}</a>' for index, title in enumerate(titles))
    parts = [HEAD, f"<p>{escape(about)}</p>", f"<nav>{links}</nav>"]
    for index, (title, items) in enumerate(zip(titles, sections.values(), strict=True)):
        parts += [f'<h2 id="s{index}">{title}</h2>', *items]
    return "\n".join([*parts, "</html>\n"])


def _table(table: Table) -> str:
    rows = [
        "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
        for row, tag in zip(table.rows, ["th"] + ["td"] * len(table.rows), strict=False)
    ]
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    warnings = "".join(f'<p class="warning">{escape(text)}</p>' for text in table.warnings)
    return _captioned(table.caption, f"<table>{body}</table>{warnings}")


def _picture(picture: Picture) -> str:
    source = f"data:image/png;base64,{b64encode(picture.png.read_bytes()).decode()}"
    return _captioned(picture.caption, f'<img src="{source}" alt="{escape(picture.png.stem)}">')


def _captioned(caption: str, content: str) -> str:
    return f"<figure><figcaption>{escape(caption)}</figcaption>{content}</figure>"
