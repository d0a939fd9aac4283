"""Compile templates/stub.py, because a stub is needed before any compiler has been imported.

The language is the part of Python that the stub uses. Each value is a 64-bit integer, and a string
is its address. A name in capitals is global, and any other belongs to its function, which may not
call itself. `a, b = c, d` assigns one after the other. Only `and` joins conditions.
A call names a function, a system call, or an operation of machine_code_encoding.py.
"""

import ast
from itertools import accumulate

from derivations.recipes.cpu_architectures import ProcessorName
from store.objects.launch.machine_code_encoding import SYSTEM_CALLS, A, B, encode

# The instruction that fetches a value, with a number, a variable or a label.
_Operand = tuple[str, object]


def compile_stub(source: str, processor: ProcessorName) -> bytes:
    """Return code that runs at any address. `STACK` is its stack, and `TEXT` what follows it."""
    program = _Program()
    program.assign("STACK", program.operate("enter"))
    program.block(ast.parse(source).body)
    strings = [value for _, _, value in program.code if isinstance(value, bytes)]
    data = b"".join(dict.fromkeys(strings))
    sizes = (len(encode(processor, name, register, 0)) for name, register, _ in program.code)
    offsets = list(accumulate(sizes, initial=0))
    end = offsets[-1]
    places = {label: offsets[index] for label, index in program.labels.items()}
    places |= {string: end + data.index(string) for string in strings} | {"TEXT": end + len(data)}
    slots = dict.fromkeys(value for name, _, value in program.code if name == "store")
    frame = {variable: 8 * index for index, variable in enumerate(slots)}
    code = b""
    for name, register, value in program.code:
        if name == "address":
            value = places[value] - len(code)
        elif name in ("load", "store"):
            value = frame[value]
        assert isinstance(value, int)
        code += encode(processor, name, register, value)
    return code + data


class _Program:
    """Gathers instructions. Each result is stored in a variable of its own."""

    def __init__(self) -> None:
        self.code: list[tuple[str, int, object]] = []
        self.labels: dict[object, int] = {}
        self.parameters: dict[str, list[str]] = {}
        self.function = ""

    def block(self, nodes: list[ast.stmt]) -> None:
        for node in nodes:
            self.statement(node)

    def statement(self, node: ast.stmt) -> None:
        end = (node, "end")
        self.labels[node] = len(self.code)
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                self.block([ast.Assign([t], v) for t, v in zip(targets, values, strict=True)])
            case ast.Assign([ast.Name(name)], value):
                self.assign(self.variable(name), self.value(value))
            case ast.AugAssign(target, op, value):
                self.statement(ast.Assign([target], ast.BinOp(target, op, value)))
            case ast.If(test, body, otherwise) | ast.While(test, body, otherwise):
                self.require(test, ("address", (node, "else")))
                self.block(body)
                self.jump(("address", node if isinstance(node, ast.While) else end))
                self.labels[node, "else"] = len(self.code)
                self.block(otherwise)
            case ast.FunctionDef(name, arguments, body):
                self.jump(("address", end))
                self.function, self.labels[name] = name, len(self.code)
                self.parameters[name] = [self.variable(given.arg) for given in arguments.args]
                self.block(body)
                self.function = ""
            case ast.Return(ast.expr() as value):
                self.emit("", self.value(value))
                self.jump(("load", self.variable("return")))
            case ast.Expr(value):
                self.value(value)
            case _:
                raise SyntaxError(f"a stub cannot have {ast.unparse(node)}")
        self.labels[end] = len(self.code)

    def require(self, test: ast.expr, otherwise: _Operand) -> None:
        match test:
            case ast.BoolOp(ast.And(), parts):
                for part in parts:
                    self.require(part, otherwise)
            case _:
                self.emit("jump_if_zero", self.value(test), otherwise)

    def value(self, node: ast.expr) -> _Operand:
        match node:
            case ast.Constant(str(text)):
                return "address", f"{text}\0".encode()
            case ast.Constant(int(number)):
                return "constant", number
            case ast.Name(name):
                return ("address", name) if name == "TEXT" else ("load", self.variable(name))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return self.operate(type(op).__name__, self.value(left), self.value(right))
            case ast.Call(ast.Name(name), arguments):
                return self.call(name, [self.value(argument) for argument in arguments])
        raise SyntaxError(f"a stub cannot have {ast.unparse(node)}")

    def call(self, name: str, values: list[_Operand]) -> _Operand:
        if name in SYSTEM_CALLS:
            for register, (fetch, value) in enumerate([*values, *[("constant", 0)] * 6][:6]):
                self.code.append((fetch, register, value))
            return self.operate("system", (name, 0))
        if name not in self.parameters:
            return self.operate(name, *values)
        back = object()
        for variable, operand in zip(self.parameters[name], values, strict=True):
            self.assign(variable, operand)
        self.assign(f"{name}.return", ("address", back))
        self.jump(("address", name))
        self.labels[back] = len(self.code)
        return self.operate("")

    def variable(self, name: str) -> str:
        return name if name.isupper() else f"{self.function}.{name}"

    def emit(self, operation: str, *operands: _Operand) -> None:
        """Fetch `operands` into A and B, and apply `operation`, if there is one."""
        self.code += [(fetch, A + n, value) for n, (fetch, value) in enumerate(operands)]
        if operation:
            self.code.append((operation, A, 0))

    def operate(self, operation: str, *operands: _Operand) -> _Operand:
        self.emit(operation, *operands)
        self.code.append(("store", A, result := object()))
        return "load", result

    def assign(self, variable: str, operand: _Operand) -> None:
        self.code += [(operand[0], A, operand[1]), ("store", A, variable)]

    def jump(self, target: _Operand) -> None:
        self.code += [(target[0], B, target[1]), ("jump", A, 0)]
