//! The protocol's input. A line, however bad or long, costs only itself.

#![no_main]

use midrun::rpc::parse_commands;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    for limit in midrun_fuzz::LIMITS {
        let one_by_one = input.split_inclusive(|&byte| byte == b'\n').map(|line| parse_commands(line, limit));
        assert_eq!(parse_commands(input, limit), one_by_one.sum::<usize>(), "limit {limit}");
    }
});
