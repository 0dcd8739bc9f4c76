//! Data for JavaScript: JSON, with a number in place of each long text.

use std::io::Write;

use midrun::bridge::{LONG_TEXT_BYTES, Sink, pour};
use napi::Result;
use napi::bindgen_prelude::Object;
use serde::Serialize;

use crate::exact;
use crate::texts::Texts;

/// What stands for a long text begins with one of these. No text of the core can, as they are lone surrogates.
const KEPT: &str = r"\udc00";
const PASSING: &str = r"\udc01";

pub(crate) struct Parcel<'a, 'env> {
    json: Vec<u8>,
    closers: Vec<u8>,
    texts: &'a mut Texts,
    table: Object<'env>,
    has_texts: bool,
    outcome: Result<()>,
}

impl<'a, 'env> Parcel<'a, 'env> {
    pub fn of(value: &impl Serialize, texts: &'a mut Texts, table: Object<'env>) -> Self {
        let (json, closers) = (Vec::with_capacity(512), Vec::new());
        let mut parcel = Self { json, closers, texts, table, has_texts: false, outcome: Ok(()) };
        parcel.begin_list();
        pour(value, &mut parcel);
        parcel
    }

    /// Gives `[value, whether it names long texts, whether the table can be emptied afterwards]`.
    pub fn seal(mut self, forgets: impl FnOnce(&mut Texts) -> bool) -> Result<String> {
        let flags = [self.has_texts, forgets(self.texts)];
        flags.into_iter().for_each(|flag| self.boolean(flag));
        self.end();
        // SAFETY: serde_json writes only UTF-8, and all else here is ASCII.
        self.outcome.map(|()| unsafe { String::from_utf8_unchecked(self.json) })
    }

    fn next(&mut self) -> &mut Vec<u8> {
        if !matches!(self.json.last(), None | Some(b'[' | b'{' | b':')) {
            self.json.push(b',');
        }
        &mut self.json
    }

    fn scalar(&mut self, value: &(impl Serialize + ?Sized)) {
        serde_json::to_writer(self.next(), value).expect("a vector takes any scalar");
    }

    fn begin(&mut self, opener: u8, closer: u8) {
        self.next().push(opener);
        self.closers.push(closer);
    }
}

impl Sink for Parcel<'_, '_> {
    fn null(&mut self) {
        self.scalar(&());
    }

    fn boolean(&mut self, value: bool) {
        self.scalar(&value);
    }

    /// One that JavaScript would read back with other digits is written as a string of its digits.
    fn integer(&mut self, value: i128) {
        match u32::try_from(value) {
            Ok(small) => self.scalar(&small),
            Err(_) if exact::survives(value) => self.scalar(&value),
            Err(_) => self.scalar(&value.to_string()),
        }
    }

    fn float(&mut self, value: f64) {
        // Most are costs of nothing, and V8 reads `0` with no allocation.
        if value.to_bits() == 0 { self.next().push(b'0') } else { self.scalar(&value) }
    }

    fn text(&mut self, text: &str) {
        if text.len() < LONG_TEXT_BYTES {
            return self.scalar(text);
        }
        let (mark, number) = match self.texts.hand_over(text, &mut self.table) {
            Ok((number, is_kept)) => (if is_kept { KEPT } else { PASSING }, number),
            Err(error) => return self.outcome = Err(error),
        };
        self.has_texts = true;
        write!(self.next(), "\"{mark}{number}\"").expect("a vector takes any text");
    }

    fn key(&mut self, key: &str) {
        self.scalar(key);
        self.json.push(b':');
    }

    fn begin_list(&mut self) {
        self.begin(b'[', b']');
    }

    fn begin_object(&mut self) {
        self.begin(b'{', b'}');
    }

    fn end(&mut self) {
        self.json.extend(self.closers.pop());
    }
}
