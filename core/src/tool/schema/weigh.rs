//! How well a value fits a node, which chooses among a union's branches. Each reference is weighed once for a value.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use serde_json::Value;

use super::node::{self, Compiled, address};
use crate::vocabulary::json::{self, MAX_NESTING};

/// Lower is better, in the order of the fields.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fit {
    /// The value is ruled out by its type, or is not among those listed.
    pub wrong_kind: bool,
    /// One of its properties says that it belongs to another branch.
    pub wrong_tag: bool,
    pub faults: u32,
    /// How many of its parts have to be coerced.
    repairs: u32,
    /// Tells which parts those are.
    fingerprint: u64,
}

impl Fit {
    const FAULT: Self = Self { wrong_kind: false, wrong_tag: false, faults: 1, repairs: 0, fingerprint: 0 };

    pub fn is_exact(self) -> bool {
        self == Self::default()
    }

    fn repair_of(value: &Value) -> Self {
        let mut hasher = DefaultHasher::new();
        address(value).hash(&mut hasher);
        Self { repairs: 1, fingerprint: hasher.finish(), ..Self::default() }
    }

    fn and(self, other: Self) -> Self {
        Self {
            wrong_kind: self.wrong_kind || other.wrong_kind,
            wrong_tag: self.wrong_tag || other.wrong_tag,
            faults: self.faults.saturating_add(other.faults),
            repairs: self.repairs.saturating_add(other.repairs),
            fingerprint: self.fingerprint.wrapping_add(other.fingerprint),
        }
    }

    fn and_part(self, part: Self) -> Self {
        self.and(Self { wrong_kind: false, wrong_tag: false, ..part })
    }
}

/// The branch of a union that a value is nearest to.
pub struct Choice<'s> {
    pub branch: &'s Value,
    pub fit: Fit,
    /// Another branch is as near.
    pub tied: bool,
    /// That other branch reads the value in another way.
    pub ambiguous: bool,
}

/// The values that it is given must outlive it, since it knows them by their addresses.
pub struct Scales<'s> {
    pub schema: &'s Compiled,
    weighed: HashMap<(usize, usize), Fit>,
    decoded: HashMap<usize, Option<Rc<Value>>>,
}

impl<'s> Scales<'s> {
    pub fn new(schema: &'s Compiled) -> Self {
        Self { schema, weighed: HashMap::new(), decoded: HashMap::new() }
    }

    /// `depth` is the number of arrays and objects around the value.
    pub fn weigh(&mut self, node: &'s Value, value: &Value, depth: usize) -> Fit {
        if node::excludes(node, value) {
            return Fit { wrong_kind: true, ..Fit::FAULT };
        }
        let breaks_a_rule = self.schema.own_rules(node).is_some_and(|rules| !rules.is_valid(value));
        let mut fit = if breaks_a_rule { Fit::FAULT } else { Fit::default() };
        if let Some(target) = self.schema.target(node) {
            fit = fit.and(self.weigh_once(target, value, depth));
        }
        for part in node::list(node, "allOf").iter().chain(self.consequence(node, value, depth)) {
            fit = fit.and(self.weigh(part, value, depth));
        }
        for branches in node::unions(node) {
            fit = fit.and(self.choose(branches, value, depth).fit);
        }
        fit.and(self.weigh_parts(node, value, depth + 1))
    }

    /// `branches` is not empty.
    pub fn choose(&mut self, branches: &'s [Value], value: &Value, depth: usize) -> Choice<'s> {
        let fit = self.weigh(&branches[0], value, depth);
        let mut best = Choice { branch: &branches[0], fit, tied: false, ambiguous: false };
        for branch in &branches[1..] {
            let fit = self.weigh(branch, value, depth);
            if (Fit { fingerprint: best.fit.fingerprint, ..fit }) == best.fit {
                best.tied = true;
                best.ambiguous |= fit != best.fit;
            } else if fit < best.fit {
                best = Choice { branch, fit, tied: false, ambiguous: false };
            }
        }
        best
    }

    /// The node's `then` or `else`, whichever applies.
    pub fn consequence(&mut self, node: &'s Value, value: &Value, depth: usize) -> Option<&'s Value> {
        node.get(if self.weigh(node.get("if")?, value, depth).faults == 0 { "then" } else { "else" })
    }

    /// What a text stands for, if the node takes no such text and does take that.
    pub fn meaning(&mut self, node: &'s Value, value: &Value, depth: usize) -> Option<Rc<Value>> {
        let text = value.as_str()?;
        if !self.weigh(node, value, depth).wrong_kind {
            return None;
        }
        let meant = self.decoded.entry(address(value)).or_insert_with(|| decode(text, depth).map(Rc::new)).clone()?;
        (!self.weigh(node, &meant, depth).wrong_kind).then_some(meant)
    }

    /// Whether a property's value is a null that it does not take, and so stands for leaving it out.
    pub fn means_absent(&mut self, object: &'s Value, name: &str, value: &Value, depth: usize) -> bool {
        let Some(property) = object["properties"].get(name).filter(|_| value.is_null()) else { return false };
        let is_optional = !node::list(object, "required").iter().any(|required| required == name);
        (is_optional || self.schema.default(property).is_some()) && self.weigh(property, value, depth).faults > 0
    }

    fn weigh_once(&mut self, node: &'s Value, value: &Value, depth: usize) -> Fit {
        let key = (address(node), address(value));
        if let Some(&fit) = self.weighed.get(&key) {
            return fit;
        }
        // This is what a reference finds if it leads back here without going into the value.
        self.weighed.insert(key, Fit::FAULT);
        let fit = self.weigh(node, value, depth);
        self.weighed.insert(key, fit);
        fit
    }

    fn weigh_parts(&mut self, node: &'s Value, value: &Value, depth: usize) -> Fit {
        let mut fit = Fit::default();
        for (index, item) in value.as_array().into_iter().flatten().enumerate() {
            let Some(rule) = node::item(node, index) else { break };
            fit = fit.and_part(self.weigh_coerced(rule, item, depth));
        }
        let Value::Object(fields) = value else { return fit };
        for (name, field) in fields {
            if self.means_absent(node, name, field, depth) {
                fit = fit.and(Fit::repair_of(field));
                continue;
            }
            for rule in self.schema.property(node, name) {
                let part = self.weigh_coerced(rule, field, depth);
                fit = fit.and_part(part);
                fit.wrong_tag |= part.wrong_kind && node::is_tag(rule);
            }
        }
        let required = node::list(node, "required").iter().filter_map(Value::as_str);
        required.filter(|&name| !fields.contains_key(name)).fold(fit, |fit, _| fit.and(Fit::FAULT))
    }

    fn weigh_coerced(&mut self, node: &'s Value, value: &Value, depth: usize) -> Fit {
        match self.meaning(node, value, depth) {
            Some(meant) => self.weigh(node, &meant, depth).and(Fit::repair_of(value)),
            None => self.weigh(node, value, depth),
        }
    }
}

/// Reads text as JSON, and `True` and `FALSE` too.
fn decode(text: &str, depth: usize) -> Option<Value> {
    let text = text.trim();
    let truth = [true, false].into_iter().find(|truth| text.eq_ignore_ascii_case(&truth.to_string()));
    let value = truth.map(Value::Bool).or_else(|| json::parse_exact(text.as_bytes()).ok())?;
    (!value.is_string() && depth + nesting(&value) <= MAX_NESTING).then_some(value)
}

fn nesting(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(nesting).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(nesting).max().unwrap_or(0),
        _ => 0,
    }
}
