"""The expressions in a formula, as checked syntax trees.

Trees are interpreted and never compiled, so a formula runs no code.
"""

from __future__ import annotations

import ast
import copy
from dataclasses import dataclass, field

from gpreg.formula.tokens import quote


@dataclass(frozen=True)
class Expression:
    """An expression over data columns and constants. Two are equal when their texts are."""

    text: str
    tree: ast.expr = field(compare=False, repr=False)
    names: tuple[str, ...] = field(compare=False, repr=False)  # columns and constants it reads
    functions: tuple[str, ...] = field(compare=False, repr=False, default=())

    @classmethod
    def of_column(cls, name: str) -> Expression:
        return cls(quote(name), ast.Name(name), (name,))

    @classmethod
    def of_tree(cls, tree: ast.expr, *, caret: bool = False) -> Expression:
        """Wrap a checked tree. With `caret`, its text shows powers as `^`."""
        if isinstance(tree, ast.Name):
            return cls.of_column(tree.id)
        shown = copy.deepcopy(tree)
        nodes = list(ast.walk(shown))
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        leaves = [node for node in nodes if isinstance(node, ast.Name)]
        names = dict.fromkeys(leaf.id for leaf in leaves if leaf not in called)
        functions = dict.fromkeys(leaf.id for leaf in leaves if leaf in called)
        for leaf in leaves:
            leaf.id = quote(leaf.id)
        text = ast.unparse(shown)
        return cls(text.replace(" ** ", " ^ ") if caret else text, tree, (*names,), (*functions,))

    @property
    def column(self) -> str | None:
        """The name, when the expression is nothing else."""
        return self.tree.id if isinstance(self.tree, ast.Name) else None

    @property
    def label(self) -> str:
        """The text, without the backticks round a lone name."""
        return self.column or self.text


def called_name(tree: ast.expr) -> str | None:
    """The function's name, when the tree is a call."""
    if isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name):
        return tree.func.id
    return None
