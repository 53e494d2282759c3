"""Validates JSON files, and prints one line for each that is wrong: schema.py SCHEMA FILE...

The published schemas allow unknown keys, which later releases may add. Here they are errors, so that no key is left out.
"""

import json
import sys
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match


def close(schema: dict[str, Any]) -> dict[str, Any]:
    if schema.get("type") == "object" and "properties" in schema:
        schema.setdefault("additionalProperties", False)
    if "then" in schema:
        schema.setdefault("else", False)
    return schema


def main(schema_file: str, *files: str) -> int:
    schema = json.loads(Path(schema_file).read_bytes(), object_hook=close)
    Draft202012Validator.check_schema(schema)
    validator = Draft202012Validator(schema)
    status = 0
    for file in files:
        if error := best_match(validator.iter_errors(json.loads(Path(file).read_bytes()))):
            print(f"{file}: {error.json_path}: {error.message[-300:]}")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
