"""The OpenAPI document, made from the types that the routes really decode and encode."""

import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec

from ferrule import __version__
from ferrule.contracts.messages import Json
from ferrule.server.endpoint import Endpoint
from ferrule.server.wire import EVENT_STREAM, Failure

_FAILURES = {
    "400": "The request is malformed, or cannot be carried out",
    "401": "The token is missing or wrong",
    "403": "The Host or Origin is foreign",
    "404": "Something that the request names does not exist",
    "409": "The request clashes with what exists or is running",
    "413": "The body is above 8 MiB",
}

SchemaOf = Callable[[Any], Json]


def document(endpoints: Sequence[Endpoint]) -> Json:
    kinds = [Failure, *(k for e in endpoints for k in (e.body, e.reply, e.events) if k is not None)]
    schemas, components = msgspec.json.schema_components(
        kinds, schema_hook=lambda _: {"type": "string"}, ref_template="#/components/schemas/{name}"
    )
    schema_of = dict(zip(kinds, schemas, strict=True)).__getitem__
    paths: dict[str, Json] = {}
    for endpoint in endpoints:
        operation = _operation(endpoint, schema_of)
        paths.setdefault(endpoint.path, {})[endpoint.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "Ferrule", "version": __version__},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": {
                status: {"description": text, "content": _json(schema_of(Failure))}
                for status, text in _FAILURES.items()
            },
        },
    }


def _operation(endpoint: Endpoint, schema_of: SchemaOf) -> Json:
    summary, _, description = (inspect.getdoc(endpoint.handle) or "").partition("\n\n")
    content = _json(schema_of(endpoint.reply)) if endpoint.reply else {}
    if endpoint.events:
        # OpenAPI 3.1 has no word for the type of a stream's items.
        stream = {"type": "string", "x-event-data": schema_of(endpoint.events)}
        content[EVENT_STREAM] = {"schema": stream}
    operation = {
        "operationId": endpoint.handle.__name__,
        "summary": summary,
        "description": description,
        "parameters": list(_parameters(endpoint)),
        "responses": {
            "200": {"description": "Done", "content": content},
            **{status: {"$ref": f"#/components/responses/{status}"} for status in _FAILURES},
        },
    }
    if endpoint.body:
        body = {"required": _is_needed(endpoint.body), "content": _json(schema_of(endpoint.body))}
        return {**operation, "requestBody": body}
    return operation


def _parameters(endpoint: Endpoint) -> Iterator[Json]:
    for name in re.findall(r"\{(\w+)\}", endpoint.path):
        yield {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
    for field in msgspec.structs.fields(endpoint.query) if endpoint.query else ():
        schema = msgspec.json.schema(field.type)
        yield {"name": field.name, "in": "query", "required": field.required, "schema": schema}
    # OpenAPI states `Accept` by the media types of the answer.
    if endpoint.header not in ("", "Accept"):
        yield {"name": endpoint.header, "in": "header", "schema": {"type": "string"}}


def _is_needed(body: Any) -> bool:
    try:
        msgspec.convert({}, body)
    except msgspec.ValidationError:
        return True
    return False


def _json(schema: Json) -> Json:
    return {"application/json": {"schema": schema}}
