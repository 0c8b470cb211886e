"""Checks what people wrote against a type, and says in words what is wrong with it."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec
from msgspec import inspect
from msgspec.structs import replace

from ferrule.config.document import BadValue, Node, add_field
from ferrule.config.files import Warn, unknown_key
from ferrule.contracts.text import SWITCHES, encodable, one_line

T = TypeVar("T")

_NO_FIT: Any = object()
_LISTS = (inspect.ListType, inspect.VarTupleType)
_OBJECTS = (inspect.DictType, inspect.StructType)


def convert(node: Node, kind: type[T], warn: Warn = lambda _: None) -> T:
    """Raises `BadValue`. `warn` hears of unknown keys.

    Harmless variants pass: a choice in another case or with spaces around it, a number in quotes,
    `null` for a default, and a key such as `onError` for `on_error`.
    """
    try:
        return msgspec.convert(_fit(node, inspect.type_info(kind), warn), kind)
    except msgspec.ValidationError as error:  # From a struct's own check of its fields.
        raise BadValue(node, f"{str(error).partition(' - at `')[0]}.") from None


def convert_entry(node: Node, kind: type[T], what: str, warn: Warn) -> T | None:
    """One entry of a file. A bad one is reported and spares the rest."""
    try:
        return convert(node, kind, warn)
    except BadValue as fault:
        warn(fault.costing(f"{what} is skipped"))
        return None


def folded(key: str) -> str:
    return re.sub(r"[\s_-]", "", key).lower()


def bad_value(node: Node, wanted: str, *, quote: bool = True) -> BadValue:
    """`quote` is off where the value may be a secret in the wrong shape."""
    if isinstance(node.value, dict | list):
        given = "an object" if isinstance(node.value, dict) else "a list"
    elif isinstance(node.value, str):
        given = repr(one_line(node.value, 60)) if quote else "text"
    else:
        given = one_line(json.dumps(node.value, default=str), 60)
    return BadValue(node, f"{node.name or 'it'} is {given}, but must be {wanted}.")


def either(choices: Iterable[object]) -> str:
    *others, last = dict.fromkeys(map(str, choices))
    return f"{', '.join(others)} or {last}" if others else last


def _options(kind: inspect.Type) -> list[inspect.Type]:
    if isinstance(kind, inspect.Metadata):
        return _options(kind.type)
    if isinstance(kind, inspect.UnionType):
        return [option for member in kind.types for option in _options(member)]
    return [kind]


def _fit(node: Node, kind: inspect.Type, warn: Warn) -> Any:
    options = _options(kind)
    structs = [it for it in options if isinstance(it, inspect.StructType)]
    if structs and isinstance(node.value, dict):
        return _fit_struct(node, _tagged(node, structs), warn)
    for option in options:
        if isinstance(option, inspect.AnyType):
            return node.unambiguous()
        if isinstance(option, inspect.DictType) and isinstance(node.value, dict):
            return {key: _fit(it, option.value_type, warn) for key, it in node.fields().items()}
        if isinstance(option, _LISTS) and isinstance(node.value, list):
            return [_fit(item, option.item_type, warn) for item in node.children]
        if (value := _scalar(node.value, option)) is not _NO_FIT:
            return value
    options = [it for it in options if not isinstance(it, inspect.NoneType)]
    quote = not all(isinstance(it, (*_LISTS, *_OBJECTS)) for it in options)
    raise bad_value(node, _in_words(kind) or either(map(_expected, options)), quote=quote)


def _tagged(node: Node, structs: Sequence[inspect.StructType]) -> inspect.StructType:
    key = structs[0].tag_field
    if key is None:
        return structs[0]
    tags = {str(it.tag): it for it in structs}
    if (tag := node.fields().get(key)) is None:
        raise BadValue(node, f"{node.name or 'it'} needs a {key}: {either(tags)}.")
    if found := tags.get(str(tag.value).strip().lower()):
        return found
    raise bad_value(replace(tag, name=f"{node.name}.{key}".lstrip(".")), either(tags))


def _fit_struct(node: Node, struct: inspect.StructType, warn: Warn) -> dict[str, Any]:
    known = {folded(field.encode_name): field for field in struct.fields}
    names = [field.encode_name for field in struct.fields]
    given: dict[str, Node] = {}
    for child in node.children:
        if folded(child.name) in known:
            add_field(given, folded(child.name), child)
        elif child.name == struct.tag_field:
            continue
        elif struct.forbid_unknown_fields:
            raise BadValue(child, f"there is no key {child.name[:60]!r}. Use {either(names)}.")
        else:
            warn(f"{child.place}: {unknown_key(child.name, names)}")
    values = {struct.tag_field: struct.tag} if struct.tag_field else {}
    for key, field in known.items():
        kind = _in_declared_order(field.type, _hints(struct.cls)[field.name])
        if key in given and (field.required or given[key].value is not None):
            values[field.encode_name] = _fit(given[key], kind, warn)
        elif field.required:
            wanted = _in_words(kind) or either(map(_expected, _options(kind)))
            raise BadValue(node, f"{field.encode_name} is missing. It must be {wanted}.")
    return values


@cache
def _hints(struct: Any) -> dict[str, Any]:
    return {field.name: field.type for field in msgspec.structs.fields(struct)}


def _in_declared_order(kind: inspect.Type, hint: Any) -> inspect.Type:
    """msgspec sorts choices, but `tiny, lean or full` reads best as it was declared."""
    for member in (hint, *get_args(hint)):
        if get_origin(member) is Literal:
            options = _options(kind)
            declared = inspect.LiteralType(get_args(member))
            ordered = [declared if type(it) is inspect.LiteralType else it for it in options]
            return inspect.UnionType(tuple(ordered))
    return kind


def _scalar(value: Any, kind: inspect.Type) -> Any:
    if isinstance(value, dict | list):
        return _NO_FIT
    word = str(value).strip().lower()
    match kind:
        case inspect.NoneType() if value is None:
            return None
        case inspect.BoolType():
            return SWITCHES.get(word, _NO_FIT)
        case inspect.LiteralType():
            return next((it for it in kind.values if str(it).lower() == word), _NO_FIT)
        case inspect.IntType() | inspect.FloatType():
            return _number(word, kind)
        case inspect.StrType() if isinstance(value, str):
            fits = len(value.strip()) >= (kind.min_length or 0) and encodable(value) == value
            return value if fits and re.search(kind.pattern or "", value) else _NO_FIT
    return _NO_FIT


def _number(word: str, kind: inspect.IntType | inspect.FloatType) -> Any:
    try:
        number = float(word)
    except ValueError:
        return _NO_FIT
    whole = isinstance(kind, inspect.IntType)
    if (
        not math.isfinite(number)
        or (whole and not number.is_integer())
        or (kind.gt is not None and number <= kind.gt)
        or (kind.ge is not None and number < kind.ge)
        or (kind.le is not None and number > kind.le)
    ):
        return _NO_FIT
    return int(number) if whole else number


def _in_words(kind: inspect.Type) -> str:
    """A type's own `Meta(description=…)`."""
    schema = kind.extra_json_schema if isinstance(kind, inspect.Metadata) else None
    return str((schema or {}).get("description", ""))


def _expected(kind: inspect.Type) -> str:
    match kind:
        case inspect.LiteralType():
            return either(kind.values)
        case inspect.BoolType():
            return "true or false"
        case inspect.StrType():
            return "text that is not empty" if kind.min_length else "text in quotes"
        case inspect.IntType() | inspect.FloatType():
            bounds = (("above", kind.gt), ("from", kind.ge), ("up to", kind.le))
            noun = "a whole number" if isinstance(kind, inspect.IntType) else "a number"
            return " ".join([noun, *(f"{word} {n:,.0f}" for word, n in bounds if n is not None)])
    return "a list in [ ]" if isinstance(kind, _LISTS) else "an object in { }"
