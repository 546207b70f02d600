"""The English texts of the therapist's window, as its source has them."""

import ast
from pathlib import Path

import bci_stream.display


def marked_texts():
    """The first argument of each call of `tr`."""
    texts = []
    for path in sorted(Path(bci_stream.display.__file__).parent.glob("*.py")):
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        calls = [node for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "tr"]
        calls.sort(key=lambda call: (call.lineno, call.col_offset))
        texts += [call.args[0].value for call in calls if isinstance(call.args[0], ast.Constant)]
    return list(dict.fromkeys(texts))
