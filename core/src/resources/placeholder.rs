//! Finds a template's placeholders, and tells them from prices.

/// What a `$` and the text after it stand for.
#[derive(Clone, Copy)]
pub enum Placeholder<'a> {
    /// `$3`, which might also be a price.
    Bare(usize),
    /// `$ARGUMENTS`.
    Typed { default: &'a str },
    /// Up to `count` arguments, after the first `skip`.
    Run { skip: usize, count: usize, default: &'a str },
}

/// A placeholder, and where it stands in the template.
pub struct Found<'a> {
    pub placeholder: Placeholder<'a>,
    pub place: std::ops::Range<usize>,
}

/// `given` is the number of arguments.
pub fn find_all(body: &str, given: usize) -> Vec<Found<'_>> {
    let mut found = candidates(body);
    let number = |found: &Found| match found.placeholder {
        Placeholder::Bare(number) => Some(number),
        Placeholder::Run { skip, count: 1, .. } => Some(skip.saturating_add(1)),
        _ => None,
    };
    let mut numbers: Vec<_> = found.iter().filter_map(number).collect();
    numbers.sort_unstable();
    // Placeholders count up from the start, with at most a small gap. A number far beyond them is an amount of money.
    let counted = numbers.into_iter().fold(0, |last, number| if number <= (last + 2).max(3) { number } else { last });
    let highest = if counted > 0 { counted.max(given) } else { 0 };
    found.retain(|found| !matches!(found.placeholder, Placeholder::Bare(number) if number > highest));
    found
}

fn candidates(body: &str) -> Vec<Found<'_>> {
    // Past the last brace, no `${` needs to search for its end.
    let last_brace = body.rfind('}').unwrap_or(0);
    let (mut found, mut at) = (Vec::new(), 0);
    while let Some(start) = body[at..].find('$').map(|offset| at + offset) {
        at = start + 1;
        let read = match body[at..].strip_prefix('{') {
            Some(inside) => braced(inside, start < last_brace),
            None => bare(&body[at..]),
        };
        if let Some((placeholder, after)) = read {
            at = body.len() - after.len();
            found.push(Found { placeholder, place: start..at });
        }
    }
    found
}

/// Reads `1`, `@` or `ARGUMENTS`, and gives the text after it too.
fn bare(text: &str) -> Option<(Placeholder<'_>, &str)> {
    if let Some(after) = text.strip_prefix('@') {
        return Some((Placeholder::Run { skip: 0, count: usize::MAX, default: "" }, after));
    }
    if let Some(after) = text.strip_prefix("ARGUMENTS") {
        return Some((Placeholder::Typed { default: "" }, after));
    }
    let (position, after) = number(text).filter(|(_, after)| !text.starts_with('0') && !continues_an_amount(after))?;
    Some((Placeholder::Bare(position), after))
}

/// As in `$1.50`, `$2,000` and `$3M`.
fn continues_an_amount(after: &str) -> bool {
    let has_more_digits = after.strip_prefix(['.', ',']).and_then(number).is_some();
    let has_a_scale =
        after.strip_prefix(['k', 'K', 'M', 'B']).is_some_and(|rest| !rest.starts_with(char::is_alphanumeric));
    has_more_digits || has_a_scale
}

/// Reads `1:-default}`, `@:-default}`, `ARGUMENTS}`, `@:2}` or `@:2:3}`.
fn braced(text: &str, has_an_end: bool) -> Option<(Placeholder<'_>, &str)> {
    let (placeholder, after) = bare(text).filter(|_| has_an_end)?;
    if let Some(after) = after.strip_prefix(":-") {
        let (default, after) = after.split_once('}')?;
        let placeholder = match placeholder {
            Placeholder::Bare(position) => Placeholder::Run { skip: position - 1, count: 1, default },
            Placeholder::Typed { .. } => Placeholder::Typed { default },
            Placeholder::Run { skip, count, .. } => Placeholder::Run { skip, count, default },
        };
        return Some((placeholder, after));
    }
    if let Placeholder::Typed { .. } = placeholder {
        return Some((placeholder, after.strip_prefix('}')?));
    }
    let (position, after) = number(text.strip_prefix("@:")?)?;
    let (count, after) = after.strip_prefix(':').map_or(Some((usize::MAX, after)), number)?;
    Some((Placeholder::Run { skip: position.saturating_sub(1), count, default: "" }, after.strip_prefix('}')?))
}

fn number(text: &str) -> Option<(usize, &str)> {
    let (digits, after) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    (!digits.is_empty()).then(|| (digits.parse().unwrap_or(usize::MAX), after))
}
