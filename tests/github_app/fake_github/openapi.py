"""Validation of the fake server's requests and responses against GitHub's OpenAPI description.

A response may omit fields, but each field present must match GitHub's name and type. A request must satisfy
the full schema.
"""

import json

from jsonschema import Draft202012Validator

# The description omits these statuses from most operations, but any operation can return them.
UNIVERSAL_STATUSES = {403, 404}


class OpenApiDescription:
    def __init__(self, file):
        self.document = json.loads(file.read_bytes())
        self._validators = {}

    def get_operation(self, method, template):
        return self.document["paths"][template][method.lower()]

    def validate_record(self, record):
        operation = self.get_operation(record.method, record.template)
        parameters = {
            self._resolve_reference(definition)["name"] for definition in operation.get("parameters", [])
        }
        assert record.query.keys() <= parameters, record
        if isinstance(record.body, dict):
            self._get_validator(operation["requestBody"], allow_missing_fields=False).validate(record.body)
        if record.status not in UNIVERSAL_STATUSES:
            assert str(record.status) in operation["responses"], record
            response = self._resolve_reference(operation["responses"][str(record.status)])
            if record.status < 400:
                assert ("content" in response) == (record.response_body is not None), record
            if record.response_body is not None and "content" in response:
                self._get_validator(response, allow_missing_fields=True).validate(record.response_body)

    def _get_validator(self, message, allow_missing_fields):
        if id(message) not in self._validators:
            schema = self._resolve_reference(message)["content"]["application/json"]["schema"]
            self._validators[id(message)] = Draft202012Validator(
                self._normalize_schema(schema, allow_missing_fields)
            )
        return self._validators[id(message)]

    def _resolve_reference(self, node):
        while "$ref" in node:
            segments, node = node["$ref"].split("/")[1:], self.document
            for segment in segments:
                node = node[segment]
        return node

    def _normalize_schema(self, node, allow_missing_fields):
        """Return the schema `node` with references inlined, `nullable` rewritten, and unknown fields forbidden."""
        node = self._resolve_reference(node)
        if "allOf" in node:
            parts = [self._resolve_reference(part).get("properties", {}) for part in node["allOf"]]
            node = {
                "type": "object",
                "properties": {name: definition for part in parts for name, definition in part.items()},
            }
        keywords = ("type", "enum") if allow_missing_fields else ("type", "enum", "required", "maxLength")
        schema = {key: node[key] for key in keywords if key in node}
        if node.get("properties"):
            schema["properties"] = {
                name: self._normalize_schema(definition, allow_missing_fields)
                for name, definition in node["properties"].items()
            }
            schema["additionalProperties"] = False
        if "items" in node:
            schema["items"] = self._normalize_schema(node["items"], allow_missing_fields)
        if alternatives := node.get("oneOf") or node.get("anyOf"):
            schema["anyOf"] = [
                self._normalize_schema(alternative, allow_missing_fields) for alternative in alternatives
            ]
        return {"anyOf": [{"type": "null"}, schema]} if node.get("nullable") else schema
