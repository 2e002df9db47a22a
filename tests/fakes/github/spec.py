"""GitHub's OpenAPI description, GraphQL schema and webhook examples, fetched from npm into the test cache."""

import functools
import hashlib
import json
import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest
from filelock import FileLock
from jsonschema import Draft4Validator

from tests.programs import cache_folder, conda_prefix, download_problem

REST = "@octokit/openapi@24.0.0", "generated/api.github.com.json"
GRAPHQL = "@octokit/graphql-schema@16.0.0", "schema.graphql"
WEBHOOKS = "@octokit/webhooks-examples@7.6.1", "api.github.com/index.json"

PROSE = ("description", "example", "examples", "title", "summary", "externalDocs", "discriminator")
BLANKS = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": [], "object": {}}


def fetched(package, member):
    path = cache_folder() / package.replace("/", "-")
    with FileLock(f"{path}.lock"):
        if not path.exists():
            search = os.environ["PATH"]
            if not shutil.which("npm"):
                search = f"{conda_prefix('nodejs=22') / 'bin'}{os.pathsep}{search}"
            if problem := download_problem(lambda: _download(package, member, path, search)):
                pytest.skip(f"{package} could not be fetched: {problem}")
    return path


def _download(package, member, path, search):
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        command = ["npm", "pack", "--ignore-scripts", "--loglevel=error", package]
        done = subprocess.run(command, cwd=folder, env=os.environ | {"PATH": search}, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        with tarfile.open(next(Path(folder).glob("*.tgz"))) as archive:
            Path(folder, "whole").write_bytes(archive.extractfile(f"package/{member}").read())
        Path(folder, "whole").rename(path)


@functools.cache
def load(operations):
    """Only these operations, as in "GET /user". Trimmed once, since the whole takes long to read."""
    digest = hashlib.sha256(repr((REST, operations)).encode() + Path(__file__).read_bytes()).hexdigest()[:12]
    path = cache_folder() / f"github-rest-{digest}.json"
    with FileLock(f"{path}.lock"):
        if not path.exists():
            path.with_suffix(".part").write_text(json.dumps(_trim(json.loads(fetched(*REST).read_bytes()), operations)))
            path.with_suffix(".part").rename(path)
    return Spec(json.loads(path.read_bytes()))


def _trim(whole, operations):
    schemas = {}

    def plain(node, are_names=False):
        if isinstance(node, list):
            return [plain(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            _, _, section, name = node["$ref"].split("/")
            if section != "schemas":
                return plain(whole["components"][section][name])
            if name not in schemas:
                schemas[name] = None
                schemas[name] = plain(whole["components"]["schemas"][name])
            return {"$ref": f"#/schemas/{name}"}
        kept = {
            k: plain(v, k == "properties" and not are_names) for k, v in node.items() if are_names or k not in PROSE
        }
        return {"anyOf": [{"type": "null"}, kept]} if not are_names and kept.pop("nullable", False) else kept

    kept = {name: plain(whole["paths"][name.split()[1]][name.split()[0].lower()]) for name in operations}
    return {"operations": kept, "schemas": schemas}


class Spec:
    def __init__(self, trimmed):
        self.operations, self.schemas = trimmed["operations"], trimmed["schemas"]

    def request_problems(self, name, query, body):
        operation = self.operations[name]
        known = {p["name"]: p["schema"] for p in operation.get("parameters", ()) if p["in"] == "query"}
        problems = [f"unknown parameter {key}" for key in query if key not in known]
        for key in query.keys() & known.keys():
            problems += self.problems(
                known[key], json.loads(query[key]) if known[key].get("type") in ("integer", "boolean") else query[key]
            )
        if described := operation.get("requestBody"):
            schema = described["content"]["application/json"]["schema"]
            problems += self.problems(schema, body) + self._unknown_fields(schema, body)
        return problems

    def reply_schema(self, name, status):
        return (
            self.operations[name]["responses"][str(status)].get("content", {}).get("application/json", {}).get("schema")
        )

    def problems(self, schema, value):
        errors = Draft4Validator({"allOf": [schema], "schemas": self.schemas}).iter_errors(value)
        return [f"{error.json_path}: {error.message[-200:]}" for error in errors]

    def fill(self, schema, value):
        """Adds blanks for the required fields that the fake has no opinion on."""
        schema = self._shape(schema)
        if isinstance(value, list):
            return [self.fill(schema.get("items", {}), item) for item in value]
        if not isinstance(value, dict):
            return value
        fields = schema.get("properties", {})
        blanks = {key: self._blank(fields.get(key, {})) for key in schema.get("required", ()) if key not in value}
        return {key: self.fill(fields.get(key, {}), item) for key, item in (blanks | value).items()}

    def _unknown_fields(self, schema, value):
        """GitHub ignores a misspelt field, and a test should not."""
        schema = self._shape(schema)
        if isinstance(value, list):
            return [problem for item in value for problem in self._unknown_fields(schema.get("items", {}), item)]
        if not isinstance(value, dict) or not (fields := schema.get("properties")):
            return []
        nested = [
            self._unknown_fields(fields[k], v) if k in fields else [f"unknown field {k}"] for k, v in value.items()
        ]
        return [problem for problems in nested for problem in problems]

    def _resolve(self, schema):
        return self.schemas[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema

    def _shape(self, schema):
        schema = self._resolve(schema)
        choices = [
            c for c in schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf", ()) if c != {"type": "null"}
        ]
        return self._shape(choices[0]) if choices and "properties" not in schema else schema

    def _blank(self, schema):
        if {"type": "null"} in self._resolve(schema).get("anyOf", ()):
            return None
        schema = self._shape(schema)
        if schema.get("format") == "date-time":
            return "2020-01-01T00:00:00Z"
        return schema["enum"][0] if "enum" in schema else BLANKS[schema.get("type", "object")]
