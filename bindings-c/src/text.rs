//! Text and JSON as C passes them.

use std::ffi::{CStr, c_char};

use midrun::{ErrorCode, Result, json};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::status::{invalid, invalid_options, required};

/// UTF-8 of `length` bytes, which may hold NUL. Text that midrun gives out also ends with a NUL, past its length.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Text {
    data: *const c_char,
    length: usize,
}

/// A C string in UTF-8, for names and pointers, which never hold NUL.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Name(*const c_char);

/// A C string as text. It is not copied. NULL gives MIDRUN_NONE.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_str(string: Name) -> Text {
    Text { data: string.0, length: string.bytes().map_or(0, <[u8]>::len) }
}

impl Name {
    fn bytes(&self) -> Option<&[u8]> {
        // SAFETY: a name is NULL or a C string for the time of the call that it was passed to.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }

    pub fn read(&self, name: &str) -> Result<&str> {
        utf8(required(self.bytes(), name)?, name)
    }

    /// The member of an enum that it spells.
    pub fn parse<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        serde_json::from_value(self.read(name)?.into())
            .map_err(|fault| invalid(format!("{name}: {:.500}", fault.to_string())))
    }
}

fn utf8<'a>(bytes: &'a [u8], name: &str) -> Result<&'a str> {
    str::from_utf8(bytes).map_err(|fault| invalid(format!("{name} is not UTF-8: {fault}")))
}

impl Default for Text {
    fn default() -> Self {
        Self { data: std::ptr::null(), length: 0 }
    }
}

impl Text {
    /// The string must end with a NUL, and stay where it is for as long as C may read the text.
    pub fn lend(terminated: &str) -> Self {
        Self { data: terminated.as_ptr().cast(), length: terminated.len() - 1 }
    }

    fn optional(&self, name: &str) -> Result<Option<&str>> {
        if self.data.is_null() {
            return if self.length == 0 { Ok(None) } else { Err(invalid(format!("{name} is NULL but has a length"))) };
        }
        if self.length > isize::MAX as usize {
            return Err(invalid(format!("{name} has a negative length")));
        }
        // SAFETY: a text points at `length` bytes for the time of the call that it was passed to.
        let bytes = unsafe { std::slice::from_raw_parts(self.data.cast(), self.length) };
        utf8(bytes, name).map(Some)
    }

    pub fn read(&self, name: &str) -> Result<&str> {
        required(self.optional(name)?, name)
    }

    pub fn string(&self, name: &str) -> Result<String> {
        self.read(name).map(Into::into)
    }

    pub fn optional_string(&self, name: &str) -> Result<Option<String>> {
        Ok(self.optional(name)?.map(Into::into))
    }

    pub fn optional_json(&self, name: &str) -> Result<Option<Value>> {
        self.parsed(name, midrun::bridge::parse)
    }

    /// What a function returns.
    pub fn result(&self, name: &str) -> Result<Value> {
        required(self.parsed(name, midrun::bridge::parse_result)?, name)
    }

    fn parsed(&self, name: &str, parse: fn(&[u8]) -> Result<Value, String>) -> Result<Option<Value>> {
        let parse = |json: &str| parse(json.trim_start_matches('\u{feff}').as_bytes());
        self.optional(name)?.map(parse).transpose().map_err(|why| invalid(format!("{name}: {why}")))
    }

    pub fn json(&self, name: &str) -> Result<Value> {
        required(self.optional_json(name)?, name)
    }

    /// A JSON object, which is empty if none was given.
    pub fn options(&self, name: &str) -> Result<Map<String, Value>> {
        match self.parsed(name, midrun::bridge::parse_options).map_err(|error| invalid_options(error.message))? {
            None => Ok(Map::new()),
            Some(Value::Object(fields)) => Ok(fields),
            Some(_) => Err(invalid_options(format!("{name} must be a JSON object"))),
        }
    }

    pub fn typed_options<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        json::convert(self.options(name)?.into(), ErrorCode::InvalidOptions)
    }
}
