//! What the targets share.

use midrun::model::{Delta, Failure};

/// A limit that no input of the fuzzer reaches, and one that many do.
pub const LIMITS: [usize; 2] = [1 << 24, 256];

/// However the network splits a body, the deltas and the failure are the same.
pub fn check_any_split<'a>(body: &'a [u8], parse: impl Fn(Vec<&'a [u8]>, usize) -> (Vec<Delta>, Option<Failure>)) {
    // Taken from the body, so that a seed is a plain reply and a finding can be repeated.
    let size = 2 + body.iter().map(|&byte| usize::from(byte)).sum::<usize>() % 97;
    for limit in LIMITS {
        let whole = parse(vec![body], limit);
        for size in [1, size] {
            assert_eq!(parse(body.chunks(size).collect(), limit), whole, "in chunks of {size}, limit {limit}");
        }
    }
}
