//! The body of a Gemini reply.

#![no_main]

libfuzzer_sys::fuzz_target!(|body: &[u8]| midrun_fuzz::check_any_split(body, midrun::model::fuzzing::parse_gemini));
