//! Reads one node of a schema: the rules that are its own, and the nodes that it hands a value's parts to.

use std::collections::HashMap;
use std::sync::Arc;

use jsonschema::{ValidationError, Validator};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

use crate::vocabulary::size;

/// The keywords that the walks follow, and those that mean nothing apart from the rest of the schema.
const NOT_OWN: [&str; 24] = [
    "$defs",
    "$dynamicRef",
    "$id",
    "$recursiveRef",
    "$ref",
    "$schema",
    "additionalItems",
    "additionalProperties",
    "allOf",
    "anyOf",
    "default",
    "definitions",
    "description",
    "else",
    "if",
    "items",
    "oneOf",
    "patternProperties",
    "prefixItems",
    "properties",
    "required",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];
const REFERENCES: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];
const NAMES: [&str; 3] = ["$id", "$anchor", "$dynamicAnchor"];
/// References that lead only to each other must not be followed for ever.
const MAX_HOPS: usize = 16;

/// The address of a value, which stands for it while it is borrowed.
pub fn address<T>(value: &T) -> usize {
    std::ptr::from_ref(value).addr()
}

pub struct Compiled {
    pub root: Value,
    pub validator: Validator,
    pub has_defaults: bool,
    pub bytes: usize,
    /// The pointer that each `$id` and anchor stands for.
    names: HashMap<String, String>,
    /// Made when first needed, by the address of a part of `root`.
    parts: Mutex<HashMap<usize, Option<Arc<Validator>>>>,
}

impl Compiled {
    pub fn new(schema: &Value) -> Result<Self, ValidationError<'static>> {
        // Offline, so that a `$ref` reads no URL or file, whichever features another crate turns on.
        let validator = jsonschema::options().offline().build(schema)?;
        let mut names = HashMap::new();
        if mentions(schema, &NAMES) {
            collect_names(schema, "#", &mut names);
        }
        Ok(Self {
            names,
            bytes: size::value_bytes(schema),
            root: schema.clone(),
            validator,
            has_defaults: mentions(schema, &["default"]),
            parts: Mutex::default(),
        })
    }

    pub fn has_references(&self) -> bool {
        mentions(&self.root, &REFERENCES)
    }

    /// The rules that a node applies to a value itself, such as `type` and `minimum`.
    pub fn own_rules(&self, node: &Value) -> Option<Arc<Validator>> {
        self.part(address(node), || match node {
            Value::Object(rules) => {
                let is_own = |name: &str, rule| !NOT_OWN.contains(&name) && !mentions(rule, &REFERENCES);
                let own = rules.iter().filter(|(name, rule)| is_own(name, rule));
                own.map(|(name, rule)| (name.clone(), rule.clone())).collect::<Map<_, _>>().into()
            }
            other => other.clone(),
        })
    }

    /// Where a node's reference leads, if it is a pointer from the root, an anchor or an `$id` as it is written.
    pub fn target(&self, node: &Value) -> Option<&Value> {
        let reference = REFERENCES.iter().find_map(|keyword| node[keyword].as_str())?;
        let reference = self.names.get(reference).map_or(reference, String::as_str);
        self.root.pointer(&percent_decode_str(reference.strip_prefix('#')?).decode_utf8().ok()?)
    }

    /// The nodes that an object's property must fit.
    pub fn property<'s>(&self, node: &'s Value, name: &str) -> Vec<&'s Value> {
        let patterns = node["patternProperties"].as_object().into_iter().flatten().filter(|(pattern, _)| {
            let matcher = self.part(address(*pattern), || json!({"pattern": pattern}));
            matcher.is_some_and(|matcher| matcher.is_valid(&name.into()))
        });
        let named: Vec<_> = node["properties"].get(name).into_iter().chain(patterns.map(|(_, node)| node)).collect();
        if named.is_empty() { node.get("additionalProperties").into_iter().collect() } else { named }
    }

    /// The default of a node, or of the one that it refers to.
    pub fn default<'s>(&'s self, node: &'s Value) -> Option<&'s Value> {
        std::iter::successors(Some(node), |node| self.target(node)).take(MAX_HOPS).find_map(|node| node.get("default"))
    }

    fn part(&self, key: usize, schema: impl FnOnce() -> Value) -> Option<Arc<Validator>> {
        let build = || jsonschema::options().offline().with_draft(self.validator.draft()).build(&schema());
        self.parts.lock().entry(key).or_insert_with(|| build().ok().map(Arc::new)).clone()
    }
}

/// The node that an array's item must fit.
pub fn item(node: &Value, index: usize) -> Option<&Value> {
    match (node.get("prefixItems"), node.get("items")) {
        (_, Some(Value::Array(tuple))) => tuple.get(index).or(node.get("additionalItems")),
        (tuple, rest) => tuple.and_then(|tuple| tuple.get(index)).or(rest),
    }
}

/// The list under a keyword such as `allOf` or `required`.
pub fn list<'s>(node: &'s Value, keyword: &str) -> &'s [Value] {
    node[keyword].as_array().map_or(&[], Vec::as_slice)
}

/// The branches of the node's `anyOf`, and those of its `oneOf`.
pub fn unions(node: &Value) -> impl Iterator<Item = &[Value]> {
    [list(node, "anyOf"), list(node, "oneOf")].into_iter().filter(|branches| !branches.is_empty())
}

pub fn names_type(node: &Value, name: &str) -> bool {
    node["type"] == name || list(node, "type").iter().any(|listed| listed == name)
}

/// Whether the node's `type`, `const` or `enum` rules the value out.
pub fn excludes(node: &Value, value: &Value) -> bool {
    let has_type = match value {
        Value::Null => names_type(node, "null"),
        Value::Bool(_) => names_type(node, "boolean"),
        Value::Number(number) => {
            names_type(node, "number")
                || names_type(node, "integer") && number.as_f64().is_some_and(|n| n.fract() == 0.0)
        }
        Value::String(_) => names_type(node, "string"),
        Value::Array(_) => names_type(node, "array"),
        Value::Object(_) => names_type(node, "object"),
    };
    let is = |choice: &Value| choice == value || choice.is_number() && choice.as_f64() == value.as_f64();
    node.get("type").is_some() && !has_type
        || node.get("const").is_some_and(|only| !is(only))
        || node.get("enum").is_some() && !list(node, "enum").iter().any(is)
}

/// Whether the node lists its values, as the property that tells a union's branches apart does.
pub fn is_tag(node: &Value) -> bool {
    node.get("const").is_some() || list(node, "enum").len() == 1
}

fn collect_names(node: &Value, pointer: &str, names: &mut HashMap<String, String>) {
    for keyword in NAMES {
        let reference =
            node[keyword].as_str().map(|name| if keyword == "$id" { name.into() } else { format!("#{name}") });
        names.extend(reference.map(|reference| (reference, pointer.into())));
    }
    let escaped = |name: &str| name.replace('~', "~0").replace('/', "~1").replace('%', "%25");
    let fields = node.as_object().into_iter().flatten().map(|(name, part)| (escaped(name), part));
    let items = node.as_array().into_iter().flatten().enumerate().map(|(index, part)| (index.to_string(), part));
    fields.chain(items).for_each(|(step, part)| collect_names(part, &format!("{pointer}/{step}"), names));
}

fn mentions(schema: &Value, keywords: &[&str]) -> bool {
    match schema {
        Value::Object(rules) => {
            rules.iter().any(|(name, rule)| keywords.contains(&&**name) || mentions(rule, keywords))
        }
        Value::Array(rules) => rules.iter().any(|rule| mentions(rule, keywords)),
        _ => false,
    }
}
