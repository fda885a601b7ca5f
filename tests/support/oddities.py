"""Well-formed JSON of the wrong shape."""

ODD_VALUES = (None, 7, "x", True, [None, "x", [1]], {"a": ["x"]})


def variants(node):
    """Copies of a document, each with one value replaced by one of another type."""
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            for value in (*ODD_VALUES, *variants(node[key])):
                copy = node.copy()
                copy[key] = value
                yield copy


def crashed(event):
    """Whether the engine raised an exception, as opposed to declining what it could not read."""
    return (event.unscanned_reason or "").startswith("the inspection failed with")
