//! Long texts, which cross beside the JSON: escaping and parsing them would be slow.

use midrun::bridge::{Fingerprint, HUGE_TEXT_BYTES, LongTexts, room_for_text};
use napi::bindgen_prelude::{JsObjectValue, Object, ToNapiValue};
use napi::{JsString, JsValue, Result, check_status, sys};

/// A bridge's long texts, by the numbers under which JavaScript's table has them.
#[derive(Default)]
pub(crate) struct Texts {
    pub kept: LongTexts<u32>,
    last_number: u32,
}

impl Texts {
    /// Takes a text in. A huge one's string stays in the table, for the events that will carry the text.
    pub fn receive(&mut self, string: JsString, table: &mut Object) -> Result<String> {
        let text = utf8_of(string)?;
        if text.len() >= HUGE_TEXT_BYTES {
            let number = add(&mut self.last_number, string, table)?;
            if let Some(replaced) = self.kept.lend(Fingerprint::of(&text), number) {
                table.delete_named_property(replaced.to_string())?;
            }
        }
        Ok(text)
    }

    /// Gives the text's number in the table, and whether it is kept there.
    pub fn hand_over(&mut self, text: &str, table: &mut Object) -> Result<(u32, bool)> {
        Ok(match self.kept.place(text) {
            Some(Some(number)) => (*number, true),
            Some(place) => (*place.insert(add(&mut self.last_number, text, table)?), true),
            None => (add(&mut self.last_number, text, table)?, false),
        })
    }
}

fn add(last_number: &mut u32, text: impl ToNapiValue, table: &mut Object) -> Result<u32> {
    *last_number = last_number.wrapping_add(1);
    table.set(last_number.to_string(), text).map(|()| *last_number)
}

/// With room for the worst case, V8 passes over the string once. Asking it for the length would double the time.
pub(crate) fn utf8_of(string: JsString) -> Result<String> {
    let (mut bytes, mut length) = (room_for_text(string.utf16_len()?), 0);
    let (env, room) = (string.value().env, bytes.capacity());
    // SAFETY: the string is alive in this call, and Node writes no more than `room` bytes.
    check_status!(unsafe {
        sys::napi_get_value_string_utf8(env, string.raw(), bytes.as_mut_ptr().cast(), room, &mut length)
    })?;
    // SAFETY: Node has written that many bytes of UTF-8, with U+FFFD for a lone surrogate.
    let mut text = unsafe {
        bytes.set_len(length);
        String::from_utf8_unchecked(bytes)
    };
    // Shrinking would copy a huge text.
    if length < HUGE_TEXT_BYTES {
        text.shrink_to_fit();
    }
    Ok(text)
}
