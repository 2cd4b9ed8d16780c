"""What the schemas of the definition and of the output change in pydantic's generator."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

Schema = dict[str, Any]


class PlainGenerator(GenerateJsonSchema):
    """A generator that leaves out the titles of keys, which repeat their names, and defaults.

    A default in a type says nothing of the document: output has every key, and TOML has no null.
    """

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> Schema:
        return self.generate_inner(schema["schema"])
