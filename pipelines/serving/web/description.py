"""The OpenAPI description of some routes."""

from collections.abc import Collection
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from windowshop.pipelines.serving.web.routes import JSON, Route

_SCHEMAS = "#/components/schemas/{model}"
_KEYS = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
}
_REQUEST_ID = {"description": "The request's own, if that was usable.", "schema": {"type": "string"}}


class _Schemas(GenerateJsonSchema):
    def frozenset_schema(self, schema: Any) -> dict[str, Any]:
        """A list that is read as a set may repeat an entry."""
        return self.list_schema(schema)


def describe(routes: Collection[Route], title: str, version: str) -> dict[str, Any]:
    kinds = [route.query for route in routes] + [kind for route in routes for kind, _ in route.answers.values()]
    _, schemas = models_json_schema(
        [(kind, "validation") for kind in kinds if kind], ref_template=_SCHEMAS, schema_generator=_Schemas
    )
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route)
    return {
        "openapi": "3.1.0",
        "info": {"title": title, "version": version},
        "paths": paths,
        "components": {"schemas": schemas["$defs"], "securitySchemes": _KEYS},
    }


def _operation(route: Route) -> dict[str, Any]:
    responses = {
        str(status): {
            "description": meaning,
            "headers": {"X-Request-ID": _REQUEST_ID},
            "content": _content(kind, route),
        }
        for status, (kind, meaning) in route.answers.items()
    }
    operation: dict[str, Any] = {
        "operationId": route.endpoint.__name__,
        "description": route.endpoint.__doc__,
        "responses": responses,
    }
    if route.query:
        operation["requestBody"] = {"required": True, "content": _content(route.query, route)}
    if 401 in route.answers:
        operation["security"] = [{name: []} for name in _KEYS] + ([] if route.always_keyed else [{}])
    return operation


def _content(kind: type[BaseModel] | None, route: Route) -> dict[str, Any]:
    if kind is None:
        return {route.media_type: {"schema": {"type": "string"}}}
    return {JSON: {"schema": {"$ref": _SCHEMAS.format(model=kind.__name__)}}}
