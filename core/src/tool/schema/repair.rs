//! Rewrites a value as its schema means it: coerced, with its defaults, and with whole numbers as integers.

use serde_json::{Map, Number, Value};

use super::node::{self, Compiled};
use super::weigh::Scales;
use crate::vocabulary::json;

/// Up to here a float holds every integer.
const EXACT_IN_A_FLOAT: f64 = (1_u64 << 53) as f64;

#[derive(Clone, Copy)]
pub struct Repairs {
    pub coerce: bool,
    pub fill: bool,
}

/// The nodes that apply to one value.
struct Rules<'s> {
    nodes: Vec<&'s Value>,
    /// Less is repaired where a union leaves open which branch is meant.
    repairs: Repairs,
}

impl Repairs {
    /// Fails on an integer that has lost digits.
    pub fn apply(self, schema: &Compiled, value: &Value) -> Result<Value, String> {
        self.rewrite(&mut Scales::new(schema), vec![&schema.root], value, 0)
    }

    fn rewrite<'s>(
        self,
        scales: &mut Scales<'s>,
        nodes: Vec<&'s Value>,
        value: &Value,
        depth: usize,
    ) -> Result<Value, String> {
        let meant = nodes.iter().filter(|_| self.coerce).find_map(|node| scales.meaning(node, value, depth));
        let value = meant.as_deref().unwrap_or(value);
        if !value.is_f64() && !value.is_array() && !value.is_object() {
            return Ok(value.clone());
        }
        let rules = self.gather(scales, nodes, value, depth);
        match value {
            Value::Object(fields) => rules.object(scales, fields, depth + 1).map(Value::Object),
            Value::Array(items) => {
                let item = |(index, item)| {
                    let nodes = rules.nodes.iter().filter_map(|node| node::item(node, index)).collect();
                    rules.repairs.rewrite(scales, nodes, item, depth + 1)
                };
                items.iter().enumerate().map(item).collect()
            }
            float => rules.float(float.as_f64().unwrap_or_default()),
        }
    }

    fn gather<'s>(
        mut self,
        scales: &mut Scales<'s>,
        mut pending: Vec<&'s Value>,
        value: &Value,
        depth: usize,
    ) -> Rules<'s> {
        let mut nodes: Vec<&Value> = Vec::new();
        while let Some(node) = pending.pop() {
            if nodes.iter().any(|&seen| std::ptr::eq(seen, node)) {
                continue;
            }
            nodes.push(node);
            pending.extend(scales.schema.target(node));
            pending.extend(node::list(node, "allOf"));
            pending.extend(scales.consequence(node, value, depth));
            for branches in node::unions(node) {
                let choice = scales.choose(branches, value, depth);
                self = Self { coerce: self.coerce && !choice.ambiguous, fill: self.fill && !choice.tied };
                pending.push(choice.branch);
                // `int | float` takes any number.
                pending.extend(branches.iter().filter(|branch| value.is_f64() && node::names_type(branch, "number")));
            }
        }
        Rules { nodes, repairs: self }
    }
}

impl<'s> Rules<'s> {
    fn object(
        &self,
        scales: &mut Scales<'s>,
        given: &Map<String, Value>,
        depth: usize,
    ) -> Result<Map<String, Value>, String> {
        let (schema, mut fields) = (scales.schema, Map::with_capacity(given.len()));
        for (name, field) in given {
            if self.repairs.coerce && self.nodes.iter().any(|node| scales.means_absent(node, name, field, depth)) {
                let requiring =
                    self.nodes.iter().filter(|node| node::list(node, "required").iter().any(|it| it == name));
                let default =
                    requiring.filter_map(|node| node["properties"].get(name)).find_map(|it| schema.default(it));
                fields.extend(default.map(|default| (name.clone(), default.clone())));
            } else {
                let nodes = self.nodes.iter().flat_map(|node| schema.property(node, name)).collect();
                fields.insert(name.clone(), self.repairs.rewrite(scales, nodes, field, depth)?);
            }
        }
        let properties =
            self.nodes.iter().filter(|_| self.repairs.fill).filter_map(|node| node["properties"].as_object());
        for (name, property) in properties.flatten() {
            // Inside an argument, a null often means "clear this field", and leaving it out "keep it".
            let default = schema.default(property).filter(|default| depth == 1 || !default.is_null());
            if let Some(default) = default.filter(|_| !fields.contains_key(name))
                && scales.weigh(property, default, depth).is_exact()
            {
                fields.insert(name.clone(), default.clone());
            }
        }
        Ok(fields)
    }

    /// A provider or a host that parses the arguments before midrun does may have rounded an integer already.
    fn float(&self, float: f64) -> Result<Value, String> {
        let wants = |kind| self.nodes.iter().any(|node| node::names_type(node, kind));
        if wants("number") || float.fract() != 0.0 {
            Ok(float.into())
        } else if wants("integer") && float.abs() < EXACT_IN_A_FLOAT {
            Ok(Number::from(float as i64).into())
        } else if wants("integer") || json::looks_rounded(&float.into()) {
            Err(format!("{float:e} is too large to be passed on as an exact integer"))
        } else {
            Ok(float.into())
        }
    }
}

/// Whether the value has a number such as `3.0`, which may be meant as an integer.
pub fn has_whole_float(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.is_f64() && number.as_f64().is_some_and(|float| float.fract() == 0.0),
        Value::Array(items) => items.iter().any(has_whole_float),
        Value::Object(fields) => fields.values().any(has_whole_float),
        _ => false,
    }
}
