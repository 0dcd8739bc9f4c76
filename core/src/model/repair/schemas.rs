//! Rewrites a tool's schema into a form that a provider takes. Arguments are still checked against the original.

use std::borrow::Cow;

use serde_json::{Map, Value, json};

use crate::model::ToolSpec;

const UNIONS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// Keywords whose value is a schema or a list of them, and those that map names to schemas.
const HOLDERS: [&str; 12] = [
    "items",
    "prefixItems",
    "additionalItems",
    "additionalProperties",
    "contains",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
];
const MAPS: [&str; 5] = ["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"];
/// Branches may refer to each other in a circle, or many times over.
const MOST_BRANCHES: usize = 1000;

/// The rewrites that one provider needs.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(in crate::model) struct SchemaForm {
    pub flat: bool,
    pub complete: bool,
    pub constants_as_enums: bool,
}

impl SchemaForm {
    pub fn of(self, tool: &ToolSpec) -> Cow<'_, Value> {
        let mut schema = Cow::Borrowed(&tool.parameters);
        if self.flat {
            flatten(schema.to_mut());
        }
        if self.complete {
            complete(schema.to_mut());
        }
        if self.constants_as_enums {
            constants_as_enums(schema.to_mut());
        }
        schema
    }
}

/// Says what was left to the reader: any item for an array, and no properties at the top.
fn complete(schema: &mut Value) {
    each_schema(schema, &|schema| {
        let kind = schema.get("type").unwrap_or(&Value::Null);
        if kind == "array" || kind.as_array().is_some_and(|kinds| kinds.iter().any(|kind| kind == "array")) {
            let items = schema.entry("items").or_insert(Value::Null);
            if !items.is_object() {
                *items = if items.is_array() { json!({"anyOf": items.take()}) } else { json!({}) };
            }
        }
    });
    if let Some(top) = schema.as_object_mut() {
        top.entry("properties").or_insert(json!({}));
    }
}

/// Gemini ignores `const`.
fn constants_as_enums(schema: &mut Value) {
    each_schema(schema, &|schema| {
        if let Some(constant) = schema.shift_remove("const") {
            schema.insert("enum".into(), json!([constant]));
        }
    });
}

/// Makes the top a plain object that has the properties of all its branches.
fn flatten(schema: &mut Value) {
    let (mut forms, mut required) = (Map::new(), Vec::new());
    // Each with whether every valid value fits it.
    let mut branches = vec![(&*schema, true)];
    let mut next = 0;
    while let Some(&(branch, binds)) = branches.get(next).filter(|_| next < MOST_BRANCHES) {
        next += 1;
        for (name, form) in branch["properties"].as_object().into_iter().flatten() {
            let known = forms.entry(name).or_insert(json!([])).as_array_mut().expect("it holds only lists");
            known.extend((!known.contains(form)).then(|| form.clone()));
        }
        for name in branch["required"].as_array().into_iter().flatten() {
            required.extend((binds && !required.contains(name)).then(|| name.clone()));
        }
        let referred = branch["$ref"].as_str().and_then(|path| schema.pointer(path.strip_prefix('#')?));
        branches.extend(referred.map(|referred| (referred, binds)));
        for union in UNIONS {
            let inner = branch[union].as_array().into_iter().flatten();
            branches.extend(inner.map(|inner| (inner, binds && union == "allOf")));
        }
    }
    let Some(top) = schema.as_object_mut() else { return };
    let refused = UNIONS.into_iter().chain(["$ref", "not", "enum", "const"]);
    if refused.filter_map(|keyword| top.shift_remove(keyword)).count() == 0 {
        return;
    }
    for known in forms.values_mut() {
        *known = if known.get(1).is_some() { json!({"anyOf": known.take()}) } else { known[0].take() };
    }
    top.insert("type".into(), "object".into());
    top.insert("properties".into(), forms.into());
    top.extend((!required.is_empty()).then(|| ("required".to_owned(), Value::from(required))));
}

/// Visits schemas only, and not the data in `default` or `enum` that looks like one.
fn each_schema(value: &mut Value, visit: &dyn Fn(&mut Map<String, Value>)) {
    match value {
        Value::Array(schemas) => schemas.iter_mut().for_each(|schema| each_schema(schema, visit)),
        Value::Object(schema) => {
            visit(schema);
            for (keyword, inner) in schema {
                if HOLDERS.contains(&keyword.as_str()) {
                    each_schema(inner, visit);
                } else if let Some(named) = inner.as_object_mut().filter(|_| MAPS.contains(&keyword.as_str())) {
                    named.values_mut().for_each(|schema| each_schema(schema, visit));
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_array_gets_items_and_data_stays_as_it_is() {
        let schema = |array: Value| {
            json!({"$defs": {"a": array}, "default": {"type": "array"},
                "properties": {"type": {"anyOf": [{"type": "array", "items": array}]}, "default": array}})
        };
        let mut completed = schema(json!({"type": ["array", "null"]}));
        complete(&mut completed);
        assert_eq!(completed, schema(json!({"type": ["array", "null"], "items": {}})));
    }

    #[test]
    fn branches_give_their_properties_and_only_binding_ones_their_demands() {
        let definitions = json!({"b": {"properties": {"kind": {"const": "b"}, "url": {}}, "allOf": [{"$ref": "#"}]}});
        let mut schema = json!({
            "$defs": definitions,
            "allOf": [{"required": ["kind"]}],
            "oneOf": [{"properties": {"kind": {"const": "a"}, "path": {}}, "required": ["path"]}, {"$ref": "#/$defs/b"}],
        });
        flatten(&mut schema);
        let properties = json!({"kind": {"anyOf": [{"const": "a"}, {"const": "b"}]}, "path": {}, "url": {}});
        assert_eq!(
            schema,
            json!({"$defs": definitions, "type": "object", "properties": properties, "required": ["kind"]})
        );
    }
}
