//! A child's turn limit: first a request to wrap up, then a hard stop.

use super::entry::Entry;
use super::options::SupervisorOptions;
use crate::machine::AbortMode;
use crate::session::BoundaryEvent;
use crate::vocabulary::Notice;

const WRAP_UP: &str = "You have reached your turn limit. Wrap up now: give your final answer with what you have.";

/// Counts a turn that has ended, before the next request is made. Gives `Some` if it reached one of the limits.
pub(super) fn count(entry: &mut Entry, options: &SupervisorOptions, event: &BoundaryEvent) -> Option<()> {
    let (kind, session, invocation) =
        (&options.agents[&entry.record.r#type], &entry.live.as_ref()?.session, &mut entry.invocation);
    let max_turns = entry.options.max_turns.or(kind.max_turns).or(options.max_turns).filter(|&turns| turns > 0)?;
    let grace_turns = entry.options.grace_turns.or(kind.grace_turns).unwrap_or(options.grace_turns);
    // Before its task, a session only winds up the calls of the invocation before.
    invocation.good_turns += u32::from(invocation.task.is_none());
    // A child that has just given its final answer is not asked for another.
    let goes_on = || !event.tool_results.is_empty() || event.r#continue || session.state().pending_message_count > 0;
    if invocation.good_turns >= max_turns.saturating_add(grace_turns) {
        invocation.hit_hard_limit = true;
        session.abort_with(AbortMode::Keep);
    } else if invocation.good_turns >= max_turns && !invocation.wrap_up && goes_on() && !session.has_output() {
        let notice =
            Notice { text: WRAP_UP.into(), urgent: true, custom_type: Some("wrap_up".into()), ..Notice::default() };
        invocation.wrap_up = session.send_message(notice).is_ok();
    } else {
        return None;
    }
    Some(())
}
