//! Generated and mutated arguments fit their schema, by `jsonschema` and with no filtering.

mod exercise;

use agentsan_evidence::Tool;
use exercise::exercise;
use serde_json::{Value, json};

fn awkward_schemas() -> Value {
    json!({
        "numbers": {"required": ["a", "b", "c", "d"], "properties": {
            "a": {"type": "integer", "exclusiveMinimum": 4, "exclusiveMaximum": 6},
            "b": {"type": "number", "minimum": 0.3, "maximum": 0.9, "multipleOf": 0.25},
            "c": {"type": ["integer", "null"], "maximum": -10, "multipleOf": 7},
            "d": {"type": "number", "exclusiveMinimum": 0, "default": null}}},
        "strings": {"required": ["a", "b", "c", "d"], "properties": {
            "a": {"type": "string", "pattern": "^(?!x)[a-z]{2}\\d{3}$"},
            "b": {"type": "string", "minLength": 40, "maxLength": 41},
            "c": {"type": "string", "format": "date-time", "description": "Such as 'yesterday'"},
            "d": {"type": "string", "pattern": "^\\w+/\\w+$", "maxLength": 9},
            "e": {"type": "string", "enum": ["a", null]}}},
        "lists": {"required": ["a", "b"], "properties": {
            "a": {"type": "array", "items": {"type": "string"}, "minItems": 5, "uniqueItems": true},
            "b": {"type": "array", "prefixItems": [{"const": 1}, {"type": "boolean"}], "items": false, "minItems": 2}}},
        "maps": {"additionalProperties": false, "properties": {
            "a": {"type": "object", "propertyNames": {"pattern": "^[A-Z]+$"}, "additionalProperties": {"type": "integer"}},
            "b": {"type": "object", "properties": {"x": {}, "y": {}}, "minProperties": 1, "maxProperties": 1}}},
        "unions": {"required": ["a"], "properties": {
            "a": {"oneOf": [{"type": "integer"}, {"type": "number", "minimum": 2}]},
            "b": {"allOf": [{"$ref": "#/$defs/named"}, {"properties": {"name": {"maxLength": 2}, "size": {"type": "integer"}}}]},
            "c": {"anyOf": [{"not": {}}, {"type": "string", "not": {"const": "sample"}}]}},
            "$defs": {"named": {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}}},
        "cycles": {"required": ["tree"], "properties": {"tree": {"$ref": "#/$defs/tree"}},
            "$defs": {"tree": {"anyOf": [{"type": "string"}, {"type": "object", "required": ["left", "right"],
                "properties": {"left": {"$ref": "#/$defs/tree"}, "right": {"$ref": "#/$defs/tree"}}}]}}},
    })
}

#[test]
fn every_call_fits_an_awkward_schema_and_every_property_is_used() {
    for (name, schema) in awkward_schemas().as_object().unwrap() {
        let exercised =
            exercise(Tool::from_definition(json!({"name": name, "inputSchema": schema})).unwrap());
        assert!(exercised.properties > 0);
        assert_eq!((exercised.invalid, exercised.unused), (vec![], vec![]), "{name}");
    }
}
