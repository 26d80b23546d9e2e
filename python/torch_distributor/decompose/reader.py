"""Reads a `forward` that torch.fx printed back into the graph that it came from.

Tracing would give another graph: it turns `+=` into `+`, and folds away each call that takes no argument
of the model, such as `torch.arange`. Positions would then count other operations than GraphNet's do.
"""

import ast
import builtins
import operator
from dataclasses import dataclass
from typing import Any, NoReturn

import torch
from torch.fx import Graph, Node, map_arg

from . import DecomposeError
from .source import MODULE_NAME
from .values import Leaf, unwrapping

OPERATORS: dict[type[ast.AST], str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv"},
    **{ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift", ast.RShift: "rshift"},
    **{ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor", ast.USub: "neg", ast.UAdd: "pos"},
    **{ast.Invert: "invert", ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt"},
    ast.GtE: "ge",
}
# A call of one of these spells a constant.
LITERAL_TYPES = (torch.device, torch.Size, float, complex)


@dataclass(frozen=True)
class Program:
    graph: Graph
    arguments: list[Node]
    operations: list[Node]
    results: list[Leaf]


def _operator(symbol: ast.AST, prefix: str = "") -> Any:
    return getattr(operator, f"__{prefix}{OPERATORS[type(symbol)]}__")


def _has_node(*values: Any) -> bool:
    found: list[Node] = []
    map_arg(values, found.append)
    return bool(found)


def _refuse(code: ast.stmt | ast.expr, problem: str) -> NoReturn:
    text = ast.unparse(code).split("\n")[0][:80]
    raise DecomposeError(f"model.py, line {code.lineno}: `{text}` {problem}.")


class _Reader:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self.graph = Graph()
        self.names = {**vars(builtins), **namespace}

    def statement(self, code: ast.stmt, following: ast.stmt) -> None:
        match code:
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.IfExp()) if ast.unparse(
                code
            ) == unwrapping(name):
                pass
            case ast.Assign(targets=[ast.Subscript(value=ast.Name(id=name) as whole, slice=index)]):
                operands = (self.value(whole), self.value(index), self.value(code.value))
                self._in_place(name, operator.setitem, operands, following)
            case ast.AugAssign(target=ast.Name(id=name) as whole):
                self._in_place(
                    name, _operator(code.op, "i"), (self.value(whole), self.value(code.value)), following
                )
            case ast.Assign(targets=targets):
                value = self.value(code.value, targets[0].id if isinstance(targets[0], ast.Name) else None)
                for target in targets:
                    self._bind(target, value)
            case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as expression):
                self.names[name] = self.value(expression, name)
            case ast.Expr():
                self.value(code.value)
            case _:
                _refuse(code, "is not the straight-line code that torch.fx prints")

    def _in_place(self, name: str, function: Any, operands: tuple[Any, ...], following: ast.stmt) -> None:
        """torch.fx prints such a node as `x += y; node = x`."""
        match following:
            case ast.Assign(targets=[ast.Name(id=alias)], value=ast.Name(id=source)) if source == name:
                self.names[name] = self._apply(function, operands, alias)
            case _:
                self.names[name] = self._apply(function, operands, None)

    def _bind(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.names[target.id] = value
        elif isinstance(target, ast.Tuple):
            for index, part in enumerate(target.elts):
                self._bind(part, self._apply(operator.getitem, (value, index), getattr(part, "id", None)))
        else:
            _refuse(target, "cannot be assigned to in a graph")

    def value(self, code: ast.expr, name: str | None = None) -> Any:
        """A node, a constant, or a container of those. `name` is for the node."""
        match code:
            case ast.Constant():
                return code.value
            case ast.Name(id=known) if known in self.names:
                return self.names[known]
            case ast.Name():
                _refuse(code, "has no value in the graph. A sample takes each weight as an argument")
            case ast.Tuple():
                return tuple(map(self.value, code.elts))
            case ast.List():
                return list(map(self.value, code.elts))
            case ast.Dict(keys=keys) if all(keys):
                return {
                    self.value(key): self.value(item)
                    for key, item in zip(keys, code.values, strict=True)
                    if key
                }
            case ast.Slice():
                return slice(*(part and self.value(part) for part in (code.lower, code.upper, code.step)))
            case ast.Attribute():
                return self._apply(getattr, (self.value(code.value), code.attr), name)
            case ast.Subscript():
                return self._apply(operator.getitem, (self.value(code.value), self.value(code.slice)), name)
            case ast.UnaryOp(op=symbol) if type(symbol) in OPERATORS:
                return self._apply(_operator(symbol), (self.value(code.operand),), name)
            case (
                ast.BinOp(left=left, op=symbol, right=right)
                | ast.Compare(left=left, ops=[symbol], comparators=[right])
            ) if type(symbol) in OPERATORS:
                return self._apply(_operator(symbol), (self.value(left), self.value(right)), name)
            case ast.Call(keywords=keywords) if all(keyword.arg for keyword in keywords):
                return self._call(code, name)
        _refuse(code, "is not the straight-line code that torch.fx prints")

    def _apply(self, function: Any, operands: tuple[Any, ...], name: str | None) -> Any:
        if not _has_node(operands):
            return function(*operands)
        return self.graph.create_node("call_function", function, operands, name=name)

    def _call(self, code: ast.Call, name: str | None) -> Any:
        method = code.func.attr if isinstance(code.func, ast.Attribute) else None
        callee = self.value(code.func.value if isinstance(code.func, ast.Attribute) else code.func)
        args = tuple(map(self.value, code.args))
        kwargs = {str(keyword.arg): self.value(keyword.value) for keyword in code.keywords}
        if method and isinstance(callee, Node):
            return self.graph.create_node("call_method", method, (callee, *args), kwargs, name)
        function = getattr(callee, method) if method else callee
        if function is slice or (function in LITERAL_TYPES and not _has_node(args, kwargs)):
            return function(*args, **kwargs)
        if not callable(function) or getattr(function, "__module__", None) == MODULE_NAME:
            _refuse(code.func, "is not a function that a piece could import")
        return self.graph.create_node("call_function", function, args, kwargs, name)

    def results(self, code: ast.expr) -> list[Leaf]:
        match code:
            case ast.Tuple() | ast.List():
                return [leaf for part in code.elts for leaf in self.results(part)]
            # A piece returns the parts of a tuple one by one. Picking them is no operation.
            case ast.Subscript(slice=ast.Constant(value=int(index))) if (
                len(whole := self.results(code.value)) == 1
            ):
                return [Leaf(whole[0].node, (*whole[0].path, index))]
        value = self.value(code)
        if value is not None and not isinstance(value, Node):
            _refuse(code, "is returned, but is no value of the graph")
        return [] if value is None else [Leaf(value)]


def _find_forward(module: ast.Module) -> ast.FunctionDef:
    for definition in module.body:
        if isinstance(definition, ast.ClassDef) and definition.name == "GraphModule":
            for member in definition.body:
                if isinstance(member, ast.FunctionDef) and member.name == "forward":
                    return member
    raise DecomposeError("model.py has no class GraphModule with a forward method.")


def read_program(source: bytes, namespace: dict[str, Any]) -> Program:
    """`namespace` is what running `source` defined."""
    forward = _find_forward(ast.parse(source))
    reader = _Reader(namespace)
    arguments = []
    for argument in forward.args.args[1:]:
        annotation = argument.annotation and reader.value(argument.annotation)
        kind = annotation if isinstance(annotation, type) else None
        arguments.append(reader.graph.placeholder(argument.arg, kind))
    reader.names |= {str(node.target): node for node in arguments}

    for code, following in zip(forward.body, forward.body[1:], strict=False):
        reader.statement(code, following)
    last = forward.body[-1]
    if not isinstance(last, ast.Return) or last.value is None:
        _refuse(last, "ends forward, which must end by returning its results")
    results = reader.results(last.value)
    operations = [node for node in reader.graph.nodes if node.op != "placeholder"]
    reader.graph.output(tuple(leaf.node for leaf in results))
    return Program(reader.graph, arguments, operations, results)
