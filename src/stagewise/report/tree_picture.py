"""One tree as a picture, with its root on the left."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from stagewise.runtime.extras import require
from stagewise.validation.inputs import check_integer

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

Node = dict[str, Any]

_MOST_TIPS = 256  # a picture with more cannot be read
_LONGEST = 28  # characters in a line
_FONT = 8  # points; the sizes below make room for a label in it
_STEP = 2.3  # inches for a level
_LINE = 0.42  # inches for a tip
_GAP = 0.14  # of a level, between a box and the bend of its branches


def _clipped(text: str, most: int = _LONGEST) -> str:
    text = " ".join(text.split())
    return text if len(text) <= most else text[: most - 1] + "…"


def _listed(levels: list[str]) -> str:
    shown = [_clipped(level, 12) for level in levels[:8]]
    while len(shown) > 1 and len(", ".join(shown)) > _LONGEST - 10:
        shown.pop()
    return (
        "{" + ", ".join(shown) + (f", +{len(levels) - len(shown)}" if len(shown) < len(levels) else "") + "}"
    )


def _condition(node: Node, kind: str | None) -> str:
    """What holds for the rows that go left. `kind` is that of the user's column, if the feature is one."""
    threshold = node["threshold"]
    or_missing = " or missing" * (node["missing"] == "left")
    if threshold is None:
        return f"in {_listed(node['levels'])}"
    if threshold == np.inf:
        return "is not missing"
    if kind == "boolean":
        return f"is false{or_missing}"
    if kind == "datetime":
        return f"≤ {str(np.datetime64(int(threshold), 's')).replace('T', ' ')}{or_missing}"
    digits = 12 if 1e4 <= abs(threshold) < 1e11 and threshold % 0.5 == 0 else 6  # ids and dates as numbers
    return f"≤ {threshold:.{digits}g}{' s' * (kind == 'duration')}{or_missing}"


@dataclass
class _Layout:
    """The height of each node that is shown. Those at which the picture ends are tips, one to a line."""

    nodes: list[Node]
    max_depth: int
    heights: dict[int, float] = field(default_factory=dict)
    tips: int = 0

    def opens(self, node: Node) -> bool:
        return node["leaf"] is None and node["depth"] < self.max_depth

    def place(self, number: int) -> float:
        node = self.nodes[number]
        if self.opens(node):
            self.heights[number] = (self.place(node["left"]) + self.place(node["right"])) / 2
        else:
            self.heights[number] = self.tips
            self.tips += 1
        return self.heights[number]


def _draw_branches(ax: Any, node: Node, heights: dict[int, float], font: float) -> None:
    x = node["depth"]
    y = heights[node["node"]]
    for side, answer, align in ("left", "yes", "bottom"), ("right", "no", "top"):
        bend = x + 1 - _GAP
        end = heights[node[side]]
        ax.plot([x, bend, bend, x + 1], [y, y, end, end], color="0.6", linewidth=0.8)
        ax.text(x + 1 - 0.025, end, answer, size=0.85 * font, color="0.35", ha="right", va=align)


def plot_tree(model: "BaseEstimator", tree: int = 0, *, max_depth: int = 4, ax: Any = None) -> Any:
    """One tree of a fitted model, down to `max_depth`. A tip shows its value and its share of the weight."""
    if not hasattr(model, "trees_table"):
        raise TypeError(f"{type(model).__name__} has no trees_table, so it has no tree to draw.")
    layout = _Layout(
        model.trees_table(check_integer("tree", tree, 0)).to_pylist(),
        check_integer("max_depth", max_depth, 1, 64),
    )
    layout.place(0)
    if layout.tips > _MOST_TIPS:
        raise ValueError(f"The picture would have {layout.tips:,} tips, past {_MOST_TIPS}. Lower max_depth.")
    shown = [layout.nodes[number] for number in layout.heights]
    width = max(node["depth"] for node in shown) + 0.7
    height = layout.tips + 0.4
    if ax is None:
        ax = (
            require("matplotlib.pyplot", "report")
            .figure(figsize=(_STEP * width, _LINE * height))
            .add_axes((0, 0, 1, 1))
        )
    inches = ax.get_position().size * ax.figure.get_size_inches()
    font = _FONT * min(1.3, inches[0] / width / _STEP, inches[1] / height / _LINE)
    kinds = {column.name: column.kind for column in model.schema_.special.values()}
    largest = max(abs(node["value"]) for node in shown) or 1
    colors = require("matplotlib", "report").colormaps["RdBu_r"]
    for node in shown:
        if layout.opens(node):
            _draw_branches(ax, node, layout.heights, font)
            text = f"{_clipped(node['feature'])}\n{_condition(node, kinds.get(node['feature']))}"
            color = "white"
        else:
            share = node["weight"] / (layout.nodes[0]["weight"] or 1)
            style = "+,.0f" if 100 <= abs(node["value"]) < 1e8 else "+z.3g"
            text = f"{node['value']:{style}}  ({share:.1%})" + " …" * (node["leaf"] is None)
            color = colors(0.5 + 0.25 * node["value"] / largest)
        box = {"boxstyle": "round,pad=0.3", "facecolor": color, "edgecolor": "0.6", "linewidth": 0.8}
        ax.text(
            node["depth"],
            layout.heights[node["node"]],
            text,
            size=font,
            va="center",
            bbox=box,
            parse_math=False,
        )
    ax.set(xlim=(-0.05, width - 0.05), ylim=(height - 0.7, -0.7))
    ax.set_axis_off()
    return ax
