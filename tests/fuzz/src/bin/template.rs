//! A template, and after its first newline the arguments. The limit is exact, and an argument stays text.

#![no_main]

use midrun::expand_template;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (body, arguments) = input.split_once('\n').unwrap_or((input, ""));
    let expand = |arguments: &str, limit| expand_template(body, arguments, limit).ok();
    let Some(text) = expand(arguments, 1 << 16) else { return };
    assert_eq!(expand(arguments, text.len()).as_ref(), Some(&text));
    if let Some(too_few) = text.len().checked_sub(1) {
        assert_eq!(expand(arguments, too_few), None);
    }
    if !input.contains('#') {
        let disguised = expand(&arguments.replace('$', "#"), text.len());
        assert_eq!(disguised.map(|text| text.replace('#', "$")), Some(text));
    }
});
