use serde_json::json;

use super::*;

fn admit(schema: &Value, value: Value) -> Result<Value, String> {
    let schema = Schema::compile(schema).unwrap();
    let value = schema.fill(schema.coerce(value)?);
    schema.check(&value).map(|()| value)
}

/// As the one property of a tool's arguments.
fn admit_field(rule: &Value, field: &Value) -> Result<Value, String> {
    let schema = json!({"type": "object", "properties": {"it": rule}, "required": ["it"], "$defs": {
        "Count": {"type": "integer"},
        "Box<T>": {"type": "object", "properties": {"size": {"$ref": "#/$defs/Count"}}},
    }});
    admit(&schema, json!({"it": field})).map(|mut arguments| arguments["it"].take())
}

fn object(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

#[test]
fn a_value_with_one_clear_meaning_is_coerced() {
    let (integer, text) = (json!({"type": "integer"}), json!({"type": "string"}));
    let tagged = |tag: &str, rule: &Value| object(json!({"kind": {"const": tag}, "value": rule}));
    let cases = [
        (integer.clone(), json!(" -3 "), json!(-3)),
        (integer.clone(), json!("3.0"), json!(3)),
        (integer.clone(), json!(3.0), json!(3)),
        (integer.clone(), json!("18446744073709551615"), json!(u64::MAX)),
        (json!({"type": "number"}), json!("2.5e3"), json!(2500.0)),
        (json!({"type": "boolean"}), json!("False"), json!(false)),
        (json!({"type": ["integer", "null"]}), json!("null"), json!(null)),
        (json!({"enum": [1, 2, "all"]}), json!("2"), json!(2)),
        (json!({"anyOf": [{"type": "null"}, {"$ref": "#/$defs/Count"}]}), json!("7"), json!(7)),
        (json!({"allOf": [{"$ref": "#/$defs/Box%3CT%3E"}]}), json!(r#"{"size": "4"}"#), json!({"size": 4})),
        (json!({"$id": "Tree", "type": ["array", "integer"], "items": {"$ref": "Tree"}}), json!([["1"]]), json!([[1]])),
        (json!({"$anchor": "t", "type": ["array", "integer"], "items": {"$ref": "#t"}}), json!([["1"]]), json!([[1]])),
        (json!({"type": "array", "items": integer}), json!(r#"["1", 2]"#), json!([1, 2])),
        (
            json!({"prefixItems": [text, integer], "items": {"type": "boolean"}}),
            json!(["1", "1", "true"]),
            json!(["1", 1, true]),
        ),
        (
            json!({"additionalProperties": integer, "patternProperties": {"^s": text}}),
            json!({"s": "1", "n": "1"}),
            json!({"s": "1", "n": 1}),
        ),
        (
            json!({"oneOf": [tagged("word", &text), tagged("count", &integer)]}),
            json!({"kind": "count", "value": "5"}),
            json!({"kind": "count", "value": 5}),
        ),
        (json!({"if": {"required": ["n"]}, "then": object(json!({"n": integer}))}), json!({"n": "5"}), json!({"n": 5})),
    ];
    for (rule, given, meant) in cases {
        assert_eq!(admit_field(&rule, &given), Ok(meant), "{given} for {rule}");
    }
}

#[test]
fn what_fits_is_left_alone_while_its_neighbour_is_coerced() {
    let schema = object(json!({
        "count": {"type": "integer"},
        "text": {"type": "string"},
        "either": {"anyOf": [{"type": "integer"}, {"type": "string"}]},
        "float": {"anyOf": [{"type": "integer"}, {"type": "number"}]},
        "maybe": {"type": ["integer", "null"], "default": 4},
        "anything": {},
    }));
    let with = |count: Value| json!({"count": count, "text": "[1]", "either": "2", "float": 1e30, "maybe": null, "anything": "true"});
    assert_eq!(admit(&schema, with(json!("1"))), Ok(with(json!(1))));
}

#[test]
fn a_value_without_one_clear_meaning_is_refused() {
    let (integer, text) = (json!({"type": "integer"}), json!({"type": "string"}));
    let crossed = [object(json!({"a": integer, "b": text})), object(json!({"a": text, "b": integer}))];
    let cases = [
        (integer.clone(), json!(["a dozen", "", "3.5", "007", "1,000", "\"3\"", true, null, "18446744073709551617"])),
        (json!({"type": "number"}), json!(["NaN", "Infinity", "1e999"])),
        (json!({"type": "boolean"}), json!(["1", "yes", 0])),
        (text.clone(), json!([1.10, true, ["a"]])),
        (json!({"type": "array"}), json!(["a, b", "{}", "[1", "[".repeat(128) + &"]".repeat(128)])),
        (json!({"type": "integer", "maximum": 5}), json!(["6"])),
        (json!({"maxLength": 2}), json!(["123"])),
        (json!({"anyOf": crossed}), json!([{"a": "1", "b": "2"}])),
    ];
    for (rule, misfits) in cases {
        for misfit in misfits.as_array().unwrap() {
            assert!(admit_field(&rule, misfit).unwrap_err().starts_with("/it"), "{misfit} for {rule}");
        }
    }
}

#[test]
fn null_or_nothing_stands_for_the_default() {
    let limit = json!({"type": "integer", "default": 10});
    let mut schema = object(json!({
        "limit": limit,
        "page": limit,
        "sort": {"type": "string"},
        "after": {"type": ["string", "null"], "default": null},
        "unfit": {"type": "string", "default": null},
        "rows": {"items": object(json!({"limit": limit, "note": {"default": null}}))},
    }));
    schema["required"] = json!(["page"]);
    let given = json!({"limit": null, "page": null, "sort": null, "rows": [{}, {"limit": null}, {"limit": 0}]});
    let rows = json!([{"limit": 10}, {"limit": 10}, {"limit": 0}]);
    assert_eq!(admit(&schema, given), Ok(json!({"limit": 10, "page": 10, "after": null, "rows": rows})));
}

#[test]
fn no_default_is_guessed_or_makes_a_valid_value_invalid() {
    let with_default = |name: &str| object(json!({name: {"default": 1}}));
    let open = json!({"anyOf": [with_default("a"), with_default("b")]});
    let crowded = json!({"maxProperties": 0, "properties": {"a": {"default": 1}}});
    for rule in [open, crowded] {
        assert_eq!(admit_field(&rule, &json!({})), Ok(json!({})), "{rule}");
    }
    assert_eq!(admit_field(&json!({"anyOf": [{"type": "null"}, with_default("a")]}), &json!({})), Ok(json!({"a": 1})));
}

#[test]
fn an_integer_that_was_rounded_on_its_way_is_refused() {
    let rounded: Value = serde_json::from_str("18446744073709551617").unwrap();
    for rule in [json!({"type": "integer"}), json!({})] {
        assert!(admit_field(&rule, &rounded).unwrap_err().contains("exact integer"), "{rule}");
    }
    assert_eq!(admit_field(&json!({"type": "number"}), &rounded), Ok(rounded));
    assert_eq!(admit_field(&json!({}), &json!(6.022e23)), Ok(json!(6.022e23)));
}

/// Were the cost exponential, none of these would ever end.
#[test]
fn a_recursive_union_is_judged_at_any_depth() {
    for (keyword, tagged) in [("anyOf", true), ("oneOf", true), ("anyOf", false), ("oneOf", false)] {
        let branch = |name: &str| {
            let (key, rule) = if tagged { ("op", json!({"const": name})) } else { (name, json!({})) };
            json!({"type": "object", "properties": {"arg": {"$ref": "#"}, key: rule}, "required": ["arg", key]})
        };
        let leaf = json!({"type": "object", "required": ["value"],
            "properties": {"value": {"type": "integer"}, "unit": {"default": "m"}}});
        let schema = json!({keyword: [branch("negate"), branch("square"), branch("halve"), leaf]});
        let tree =
            |leaf| (0..120).fold(leaf, |arg, _| json!({"arg": arg, if tagged { "op" } else { "halve" }: "halve"}));
        for given in [json!(1), json!("1")] {
            assert!(admit(&schema, tree(json!({"value": given}))) == Ok(tree(json!({"value": 1, "unit": "m"}))));
        }
        let fault = admit(&schema, tree(json!({"value": "many"}))).unwrap_err();
        assert!(tagged <= fault.ends_with(r#"/arg/value: value is not of type "integer""#), "{fault}");
    }
}

#[test]
fn references_that_go_round_end() {
    let schema = json!({"properties": {"n": {"$ref": "#/$defs/a"}}, "$defs": {
        "a": {"anyOf": [{"$ref": "#/$defs/a"}, {"type": "integer"}], "default": 1, "type": "integer"},
    }});
    assert_eq!(admit(&schema, json!({"n": "2"})), Ok(json!({"n": 2})));
    assert!(admit(&schema, json!({"n": "two"})).is_err());
}

#[test]
fn a_fault_is_named_with_its_place_and_without_the_value() {
    let shape = |kind: &str| json!({"properties": {"kind": {"const": kind}, "size": {"minimum": 1}}});
    let shapes = json!({"oneOf": [shape("round"), shape("square")]});
    let cases = [
        (json!({"required": ["a"]}), json!({}), r#"/it: "a" is a required property"#),
        (json!({"additionalProperties": false}), json!({"b": "secret"}), r#"/it: the property "b" is not allowed"#),
        (json!({"items": {"maxLength": 2}}), json!(["a", "secret"]), "/it/1: value is longer than 2 characters"),
        (shapes.clone(), json!({"kind": "square", "size": 0}), "/it/size: value is less than the minimum of 1"),
        (shapes.clone(), json!({"kind": "secret"}), r#"kind: "round" was expected, kind: "square" was expected"#),
        (shapes, json!({}), "more than one"),
        (
            json!({"anyOf": [{"$ref": "#/$defs/Count"}, {"type": "null"}]}),
            json!("secret"),
            r#""integer", value is not of type "null""#,
        ),
        (json!({"unevaluatedProperties": false}), json!({"b": 1}), "break a rule"),
    ];
    for (rule, given, expected) in cases {
        let fault = admit_field(&rule, &given).unwrap_err();
        assert!(fault.contains(expected) && !fault.contains("secret"), "{fault}");
    }
    let many = admit_field(&json!({"items": {"type": "integer"}}), &json!(vec!["x"; 1000])).unwrap_err();
    assert_eq!(many.matches("/it/").count(), 5);
}
