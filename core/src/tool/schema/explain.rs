//! Says, for the model, where an invalid value goes wrong. It never quotes the value.

use std::collections::HashSet;

use serde_json::Value;

use super::node::{self, Compiled, address};
use super::weigh::Scales;

const FAULTS_SHOWN: usize = 5;
const FAULT_CHARS: usize = 300;

pub fn faults(schema: &Compiled, value: &Value) -> String {
    let mut report = Report { scales: Scales::new(schema), seen: HashSet::new(), lines: Vec::new() };
    report.visit(&schema.root, value, "", 0);
    // Without references, the library's report is no larger than the schema times the value.
    if report.lines.is_empty() && !schema.has_references() {
        for fault in schema.validator.iter_errors(value).take(FAULTS_SHOWN) {
            report.add(&fault.instance_path().to_string(), &fault.masked().to_string());
        }
    }
    if report.lines.is_empty() { "they break a rule that spans several values".into() } else { report.lines.join("; ") }
}

struct Report<'s> {
    scales: Scales<'s>,
    seen: HashSet<(usize, usize)>,
    lines: Vec<String>,
}

impl<'s> Report<'s> {
    fn visit(&mut self, node: &'s Value, value: &Value, place: &str, depth: usize) {
        if self.lines.len() == FAULTS_SHOWN || !self.seen.insert((address(node), address(value))) {
            return;
        }
        for fault in self.own_faults(node, value) {
            self.add(place, &fault);
        }
        if node::excludes(node, value) {
            return;
        }
        let consequence = self.scales.consequence(node, value, depth);
        for part in node::list(node, "allOf").iter().chain(self.scales.schema.target(node)).chain(consequence) {
            self.visit(part, value, place, depth);
        }
        for branches in node::unions(node) {
            let choice = self.scales.choose(branches, value, depth);
            if choice.fit.wrong_kind || choice.fit.wrong_tag {
                let mut reasons: Vec<_> = branches.iter().flat_map(|branch| self.reasons(branch, value)).collect();
                reasons.dedup();
                self.add(place, &format!("value fits none of the alternatives ({})", reasons.join(", ")));
            } else if choice.tied && choice.fit.is_exact() && std::ptr::eq(branches, node::list(node, "oneOf")) {
                self.add(place, "value fits more than one of the alternatives in `oneOf`");
            } else {
                self.visit(choice.branch, value, place, depth);
            }
        }
        self.visit_parts(node, value, place, depth + 1);
    }

    fn visit_parts(&mut self, node: &'s Value, value: &Value, place: &str, depth: usize) {
        for (index, item) in value.as_array().into_iter().flatten().enumerate() {
            let Some(rule) = node::item(node, index) else { break };
            self.visit(rule, item, &format!("{place}/{index}"), depth);
        }
        let Value::Object(fields) = value else { return };
        for name in node::list(node, "required") {
            if name.as_str().is_some_and(|name| !fields.contains_key(name)) {
                self.add(place, &format!("{name} is a required property"));
            }
        }
        for (name, field) in fields {
            for rule in self.scales.schema.property(node, name) {
                match rule {
                    Value::Bool(false) => self.add(place, &format!("the property \"{name:.100}\" is not allowed")),
                    _ => self.visit(rule, field, &format!("{place}/{name:.100}"), depth),
                }
            }
        }
    }

    fn own_faults(&self, node: &Value, value: &Value) -> Vec<String> {
        let Some(rules) = self.scales.schema.own_rules(node) else { return Vec::new() };
        rules.iter_errors(value).take(FAULTS_SHOWN).map(|fault| fault.masked().to_string()).collect()
    }

    /// Why a value is not of a branch at all.
    fn reasons(&self, branch: &Value, value: &Value) -> Vec<String> {
        let branch = self.scales.schema.target(branch).unwrap_or(branch);
        let tags = branch["properties"].as_object().into_iter().flatten().filter(|(_, rule)| node::is_tag(rule));
        let wrong_tags = tags.filter_map(|(name, rule)| {
            let fault = self.own_faults(rule, value.get(name)?).pop()?;
            Some(format!("{name}: {fault}"))
        });
        self.own_faults(branch, value).into_iter().chain(wrong_tags).collect()
    }

    fn add(&mut self, place: &str, fault: &str) {
        // The end of a long path says most.
        let start = place.ceil_char_boundary(place.len().saturating_sub(FAULT_CHARS));
        let (cut, colon) = (if start > 0 { "…" } else { "" }, if place.is_empty() { "" } else { ": " });
        if self.lines.len() < FAULTS_SHOWN {
            self.lines.push(format!("{cut}{}{colon}{fault:.FAULT_CHARS$}", &place[start..]));
        }
    }
}
