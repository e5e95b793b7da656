"""The inverse links in ONNX operators."""

from stagewise.export.graph import Graph, Value


def inverse_link(graph: Graph, raw: Value, link: str, outputs: int) -> Value:
    """What `losses.links.INVERSE` gives, for scores of shape (rows, outputs)."""
    match link:
        case "identity":
            return raw
        case "sorted":
            return graph.node("TopK", [raw, [outputs]], outputs=2, largest=0).output[0]
        case "log":
            return graph("Exp", raw)
        case "logit":  # not Sigmoid, which runtimes approximate
            return graph("Reciprocal", graph("Add", graph("Exp", graph("Neg", raw)), 1.0))
        case "softmax":
            return graph("Softmax", raw)
    raise ValueError(f"The link {link!r} cannot be exported to ONNX.")
