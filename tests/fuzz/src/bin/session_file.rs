//! A session file. Other line ends, blank lines and a torn last line leave what it holds as it was.

#![no_main]

use midrun::parse_session_file;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let changes = parse_session_file(file);
    let respaced = file.split(|&byte| byte == b'\n').collect::<Vec<_>>().join(&b"\r\n\r\n"[..]);
    assert_eq!(parse_session_file(&respaced), changes, "with CRLF and blank lines");
    if changes.is_some_and(|count| count > 0) {
        assert_eq!(parse_session_file(&[file, b"\n{\"type\":\"mess"].concat()), changes, "with a torn line");
    }
});
