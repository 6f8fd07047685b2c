"""One run as an SVG: a panel of bars for each figure, each from zero."""

from collections.abc import Iterator
from html import escape

from tests.benchmarks.race.figures import FIGURES, Figure, Results

COLUMNS = 2
MARGIN, PANEL_WIDTH, NAME_WIDTH, BAR_WIDTH_MAX, LINE_HEIGHT = 20, 400, 105, 215, 24
INK, FAINT, OURS, THEIRS = "#1f2328", "#59636e", "#0969da", "#afb8c1"


def _text(x: float, y: float, words: str, colour: str = INK) -> str:
    return f'<text x="{x:.0f}" y="{y}" fill="{colour}">{escape(words)}</text>'


def _panel(figure: Figure, results: Results, ours: str) -> Iterator[str]:
    better = "more" if figure.more_is_better else "less"
    yield (
        f'<text fill="{FAINT}"><tspan fill="{INK}" font-weight="600">{escape(figure.title)}</tspan>'
        f" ({better} is better)</text>"
    )
    largest = max((figures.get(figure.key, 0) for figures in results.values()), default=0)
    for line, name in enumerate(sorted(results, key=lambda name: name != ours), start=1):
        y, value = line * LINE_HEIGHT, results[name].get(figure.key)
        yield _text(0, y, name)
        if value is None:
            yield _text(NAME_WIDTH, y, "not reached in time", FAINT)
            continue
        width, colour = BAR_WIDTH_MAX * value / largest, OURS if name == ours else THEIRS
        yield f'<rect x="{NAME_WIDTH}" y="{y - 13}" width="{width:.1f}" height="17" rx="2" fill="{colour}"/>'
        yield _text(NAME_WIDTH + width + 6, y, figure.format(value))


def draw(results: Results, ours: str, caption: str) -> str:
    panel_height = (len(results) + 1) * LINE_HEIGHT + MARGIN
    width = COLUMNS * PANEL_WIDTH + MARGIN
    height = len(FIGURES) // COLUMNS * panel_height + 2 * MARGIN + 10
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img" font-family="system-ui, sans-serif" font-size="13">',
        f"<title>{escape(caption)}</title>",
        '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
    ]
    for index, figure in enumerate(FIGURES):
        row, column = divmod(index, COLUMNS)
        x, y = MARGIN + column * PANEL_WIDTH, MARGIN + 12 + row * panel_height
        lines += [f'<g transform="translate({x} {y})">', *_panel(figure, results, ours), "</g>"]
    return "\n".join([*lines, _text(MARGIN, height - 16, caption, FAINT), "</svg>\n"])
