"""The API's OpenAPI description, made from the routes and the types of their documents."""

import importlib.metadata
import inspect
import types
import typing
from collections.abc import Iterable
from typing import Any

import typing_extensions

from scheduler.web.route import API_PREFIX, Route

Schema = dict[str, Any]

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_ERRORS = {
    "400": "A parameter is unknown, missing or malformed.",
    "401": "The visitor has not signed in.",
    "403": "The visitor may not see the fleet.",
    "404": "A parameter names nothing known.",
    "429": "Visitors have had their share of the scheduler. See Retry-After.",
    "503": "No scheduler could answer.",
}


class ErrorDetail(typing_extensions.TypedDict):
    code: int
    message: str


class Error(typing_extensions.TypedDict):
    error: ErrorDetail


def describe(routes: Iterable[Route]) -> dict[str, Any]:
    schemas = _Schemas()
    errors = {code: _answer(text, schemas.of(Error)) for code, text in _ERRORS.items()}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Billet",
            "version": importlib.metadata.version("billet-scheduler"),
            "description": "What the web page shows. Nothing here changes anything. "
            "A later release may add fields to any answer.",
        },
        # This is relative to the description's own address, so it holds behind a proxy.
        "servers": [{"url": "../.."}],
        "security": [{}, {"basic": []}, {"keystone": []}],
        "paths": {API_PREFIX + route.name: {"get": _operation(route, schemas)} for route in routes},
        "components": {
            "schemas": schemas.named,
            "responses": errors,
            "securitySchemes": {
                "basic": {"type": "http", "scheme": "basic"},
                "keystone": {"type": "apiKey", "in": "header", "name": "X-Auth-Token"},
            },
        },
    }


class _Schemas:
    """Turns annotations into JSON Schema. Each TypedDict is described once, under its name."""

    def __init__(self) -> None:
        self.named: dict[str, Schema] = {}
        self._types: dict[str, object] = {}

    def of(self, annotation: Any) -> Schema:
        origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
        if annotation is Any:
            return {}
        if origin in (typing.Union, types.UnionType):
            return {"anyOf": [self.of(each) for each in arguments]}
        if origin is list:
            return {"type": "array", "items": self.of(arguments[0])}
        if origin is dict:
            return {"type": "object", "additionalProperties": self.of(arguments[1])}
        if typing_extensions.is_typeddict(annotation):
            return self._reference(annotation)
        return {"type": _SCALARS[annotation]}

    def _reference(self, record: Any) -> Schema:
        name, required = record.__name__, record.__required_keys__
        if self._types.setdefault(name, record) is not record:
            raise TypeError(f"two documents are named {name}")
        if name not in self.named:
            hints = typing_extensions.get_type_hints(record)
            self.named[name] = {
                "type": "object",
                "properties": {key: self.of(hint) for key, hint in hints.items()},
                "required": [key for key in hints if key in required],
            }
        return {"$ref": f"#/components/schemas/{name}"}


def _operation(route: Route, schemas: _Schemas) -> dict[str, Any]:
    result = schemas.of(typing.get_type_hints(route.view)["return"])
    return {
        "operationId": route.name,
        "summary": (inspect.getdoc(route.view) or "").partition("\n")[0],
        "parameters": [
            {
                "name": parameter.name,
                "in": "query",
                "description": parameter.description,
                "required": parameter.required,
                "schema": parameter.schema,
            }
            for parameter in route.parameters
        ],
        "responses": {
            "200": _answer("The answer.", result),
            **{code: {"$ref": f"#/components/responses/{code}"} for code in _ERRORS},
        },
    }


def _answer(description: str, schema: Schema) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
