"""A bar chart of speed ratios, as SVG."""

from dataclasses import dataclass
from xml.sax.saxutils import escape

LEFT, TOP, ROW, PLOT = 190, 44, 24, 400


@dataclass
class Bar:
    label: str
    ratio: float
    peer: str


def chart(title: str, bars: list[Bar]) -> str:
    scale = PLOT / max(1.0, *(bar.ratio for bar in bars))
    width, bottom = LEFT + PLOT + 190, TOP + ROW * len(bars)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 28}"'
        ' font-family="sans-serif" font-size="13" fill="#1f2328">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="12" y="24" font-weight="bold">{escape(title)}</text>',
    ]
    for row, bar in enumerate(bars):
        y, length = TOP + ROW * row, bar.ratio * scale
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 14}" text-anchor="end">{escape(bar.label)}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{length:.1f}" height="{ROW - 6}" fill="#2f81b7"/>',
            f'<text x="{LEFT + max(length, scale) + 6:.1f}" y="{y + 14}">{bar.ratio:.2f}×'
            f' <tspan fill="#656d76">{escape(bar.peer)}</tspan></text>',
        ]
    parts += [
        f'<path d="M{LEFT + scale:.1f} {TOP - 6}V{bottom + 2}" stroke="#1f2328" stroke-dasharray="3 3"/>',
        f'<text x="{LEFT + scale:.1f}" y="{bottom + 18}" text-anchor="middle">as fast as the peer</text>',
        "</svg>",
    ]
    return "\n".join(parts) + "\n"
