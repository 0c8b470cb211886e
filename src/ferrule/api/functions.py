"""Python functions as tools. They pass the same pipeline as every other tool."""

import asyncio
import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any, get_type_hints

import msgspec

from ferrule.contracts.effects import RunProgram
from ferrule.contracts.errors import FerruleError, ToolError
from ferrule.contracts.extension import Extension
from ferrule.contracts.messages import Json
from ferrule.contracts.tools import Output, PreparedCall, Tool

Function = Callable[..., object]


class Functions(Extension):
    def __init__(self) -> None:
        self._tools: tuple[Tool, ...] = ()

    def add(self, tool: Tool) -> None:
        self._tools = (*self._tools, tool)

    def tools(self) -> Sequence[Tool]:
        return self._tools


def tool_of(function: Function, *, ask: bool) -> Tool:
    name = getattr(function, "__name__", repr(function))
    if not re.fullmatch(r"[A-Za-z0-9_]{1,64}", name):
        raise FerruleError(f"{name} cannot be a tool: its name must be 1 to 64 of A-Z a-z 0-9 _.")
    try:
        shape = _arguments_of(function, name)
        schema = _schema_of(shape)
    except (TypeError, NameError) as error:
        raise FerruleError(f"{name} cannot be a tool: {error}") from None

    def prepare(arguments: Json) -> PreparedCall:
        try:
            values = msgspec.structs.asdict(msgspec.convert(arguments, shape))
        except msgspec.ValidationError as error:
            raise ToolError(f"The arguments are wrong: {error}") from None
        effects = (RunProgram(name),) if ask else ()
        return PreparedCall(_text(arguments), lambda: _call(function, values), effects)

    description = inspect.getdoc(function) or name.replace("_", " ")
    return Tool(name, description, schema, prepare, gate=2 * ask, tier="tiny", group="python")


def _arguments_of(function: Function, name: str) -> type[msgspec.Struct]:
    hints = get_type_hints(function, include_extras=True)
    fields: list[Any] = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"a model passes arguments by name, and `{parameter}` takes none.")
        default = () if parameter.default is parameter.empty else (parameter.default,)
        fields.append((parameter.name, hints.get(parameter.name, Any), *default))
    return msgspec.defstruct(f"{name}_arguments", fields, kw_only=True)


def _schema_of(shape: type[msgspec.Struct]) -> Json:
    _, definitions = msgspec.json.schema_components([shape])
    schema = definitions.pop(shape.__name__)
    del schema["title"]
    return {**schema, "$defs": definitions} if definitions else schema


async def _call(function: Function, values: Json) -> Output:
    if inspect.iscoroutinefunction(function):
        return Output(_text(await function(**values)))
    result = await asyncio.to_thread(lambda: function(**values))
    return Output(_text(await result if inspect.isawaitable(result) else result))


def _text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value, enc_hook=str).decode()
