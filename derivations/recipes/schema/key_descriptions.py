"""Read the description of each key of a TOML file from the struct that the file is read into.

A description is the string below a field. Python drops such strings when it compiles a module, so
they cost a command nothing, and they are read from the source here.
"""

import ast
import inspect
from itertools import pairwise

import msgspec
from msgspec.inspect import StructType, Type


def key_descriptions(struct: type[msgspec.Struct]) -> dict[str, str]:
    """Return the description of each key of `struct` that has one, by the key's name in TOML."""
    keys = dict(zip(struct.__struct_fields__, struct.__struct_encode_fields__, strict=True))
    found = {}
    for owner in reversed(struct.__mro__[: struct.__mro__.index(msgspec.Struct)]):
        (definition,) = ast.parse(inspect.getsource(owner)).body
        for statements in pairwise(ast.iter_child_nodes(definition)):
            match statements:
                case ast.AnnAssign(ast.Name(field)), ast.Expr(ast.Constant(str(text))):
                    found[keys[field]] = " ".join(text.split())
    return found


def tables_in(kind: Type) -> list[type[msgspec.Struct]]:
    """Return each struct that a value of the type `kind` can be or contain, once."""
    if isinstance(kind, StructType):
        found, inner = [kind.cls], [field.type for field in kind.fields]
    else:
        parts = (getattr(kind, name, None) for name in ("type", "item_type", "value_type"))
        found, inner = [], [*filter(None, parts), *getattr(kind, "types", ())]
    return list(dict.fromkeys([*found, *(struct for part in inner for struct in tables_in(part))]))
