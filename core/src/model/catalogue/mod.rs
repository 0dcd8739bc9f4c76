//! What is known of the hosted models. The table stays text, and only the line of a name in use is read.

use schemars::JsonSchema;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

use super::Prices;
use super::prices::Tariff;
use crate::vocabulary::ThinkingLevel;

const TABLE: &str = include_str!("models.tsv");

/// A model that midrun knows by name.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KnownModel {
    /// `provider/id`, as the option `model` takes it.
    pub name: String,
    /// The preset that serves it.
    pub provider: String,
    /// What the provider calls it. It may contain slashes.
    pub id: String,
    /// In tokens.
    pub context_window: u64,
    /// The most tokens of one reply.
    pub max_tokens: u64,
    /// Absent if it is unknown. A very long prompt may cost more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Prices>,
    /// Any other level becomes the nearest of these.
    pub thinking_levels: Vec<ThinkingLevel>,
    /// What it can read.
    pub input: Vec<InputKind>,
}

/// What a model can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum InputKind {
    /// Every model reads this.
    Text,
    /// A PNG, JPEG, GIF or WebP picture.
    Image,
    /// A PDF.
    Document,
}

/// Every model of the catalogue, in the order of their names.
pub fn models() -> Vec<KnownModel> {
    TABLE.lines().filter_map(Facts::read).map(|facts| facts.model).collect()
}

/// Where a model departs from what its API allows.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Trait {
    /// Thinking is turned off by the effort `none`.
    SaysNone,
    Adaptive,
    Budget,
    NoTemperature,
    ThinksWithoutTemperature,
    ResponsesOnly,
    ChatToolsWithoutThinking,
}

pub(super) struct Facts {
    pub model: KnownModel,
    pub traits: Vec<Trait>,
    pub tariff: Option<Tariff>,
}

impl Facts {
    pub fn of(provider: &str, id: &str) -> Option<Self> {
        let provider = if provider == "gemini-compat" { "google" } else { provider };
        let start = memchr::memmem::find(TABLE.as_bytes(), format!("\n{provider}/{id}\t").as_bytes())?;
        Self::read(TABLE[start + 1..].lines().next()?).filter(|facts| facts.model.id == id)
    }

    /// A comment gives `None`.
    fn read(line: &str) -> Option<Self> {
        let [name, window, limit, input, levels, traits, prices] =
            line.split('\t').collect::<Vec<_>>().try_into().ok()?;
        let (provider, id) = name.split_once('/')?;
        let tiers = words(prices).map(tier).collect::<Option<Vec<_>>>()?;
        let model = KnownModel {
            name: name.into(),
            provider: provider.into(),
            id: id.into(),
            context_window: window.parse().ok()?,
            max_tokens: limit.parse().ok()?,
            cost: tiers.first().map(|(_, prices)| *prices),
            thinking_levels: variants(levels)?,
            input: variants(input)?,
        };
        Some(Self { model, traits: variants(traits)?, tariff: (!tiers.is_empty()).then_some(Tariff(tiers)) })
    }

    /// Of two levels that are equally near, the higher. No level becomes `Off` if the model can think.
    pub fn nearest_level(&self, asked: ThinkingLevel) -> ThinkingLevel {
        let levels = self.model.thinking_levels.iter().copied().rev();
        let levels = levels.filter(|level| asked == ThinkingLevel::Off || *level != ThinkingLevel::Off);
        levels.min_by_key(|level| (*level as u8).abs_diff(asked as u8)).unwrap_or(ThinkingLevel::Off)
    }
}

fn words(column: &str) -> impl Iterator<Item = &str> {
    column.split(' ').filter(|word| *word != "-")
}

fn variants<'a, T: Deserialize<'a>>(column: &'a str) -> Option<Vec<T>> {
    let variant = |word: &'a str| T::deserialize(IntoDeserializer::<serde::de::value::Error>::into_deserializer(word));
    words(column).map(|word| variant(word).ok()).collect()
}

fn tier(word: &str) -> Option<(u64, Prices)> {
    let (above, amounts) = word.split_once(':').unwrap_or(("0", word));
    let amounts = amounts.split(',').map(|amount| amount.parse().ok()).collect::<Option<Vec<f64>>>()?;
    let [input, output, read, write] = amounts.try_into().ok()?;
    Some((above.parse().ok()?, Prices { input, output, cache_read: Some(read), cache_write: Some(write) }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::presets::Preset;

    #[test]
    fn every_line_is_read_and_found_by_its_name() {
        let models = models();
        assert_eq!(models.len(), TABLE.lines().filter(|line| !line.starts_with('#')).count());
        for model in models {
            assert!(Preset::named(&model.provider).is_ok() && model.context_window > 0 && model.max_tokens > 0);
            assert!(!model.thinking_levels.is_empty(), "{}", model.name);
            assert_eq!(Facts::of(&model.provider, &model.id).unwrap().model, model);
        }
        assert!(Facts::of("openai", "gpt-6.2").is_none());
    }
}
