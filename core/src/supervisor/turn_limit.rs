//! A child's turn limit: first a request to wrap up, then a hard stop.

use std::convert::Infallible;

use super::roster::Entry;
use super::{Supervisor, SupervisorOptions, invocation};
use crate::machine::AbortMode;
use crate::session::{BoundaryAnswer, BoundaryEvent, Session};
use crate::vocabulary::{Notice, Result};

const WRAP_UP: &str = "You have reached your turn limit. Wrap up now: give your final answer with what you have.";

/// Counts in a `turn_end` handler, because the loop waits for one before it makes the next request.
pub(super) fn enforce(supervisor: &Supervisor, number: u64, session: &Session) -> Result<()> {
    let supervisor = supervisor.downgrade();
    let at_turn_end = move |event: BoundaryEvent, _| {
        let supervisor = supervisor.upgrade();
        async move {
            if let Some(supervisor) = supervisor {
                // A steer that was sent during this turn makes the next request.
                invocation::forward_steers(supervisor.clone(), number).await;
                supervisor.step(|roster| {
                    roster.agents.get_mut(&number).and_then(|entry| count(entry, &supervisor.0.options, &event))
                });
            }
            Ok::<_, Infallible>(BoundaryAnswer::default())
        }
    };
    session.on_turn_end(at_turn_end).map(drop)
}

fn count(entry: &mut Entry, options: &SupervisorOptions, event: &BoundaryEvent) -> Option<()> {
    let (kind, session, invocation) =
        (&options.agents[&entry.record.r#type], entry.session.as_ref()?, &mut entry.invocation);
    let max_turns = entry.options.max_turns.or(kind.max_turns).or(options.max_turns).filter(|&turns| turns > 0)?;
    let grace_turns = entry.options.grace_turns.or(kind.grace_turns).unwrap_or(options.grace_turns);
    invocation.good_turns += 1;
    // A child that has just given its final answer is not asked for another, which would take that one's place.
    let goes_on = || !event.tool_results.is_empty() || event.r#continue || session.state().pending_message_count > 0;
    if invocation.good_turns >= max_turns.saturating_add(grace_turns) {
        invocation.hit_hard_limit = true;
        session.abort_with(AbortMode::Keep);
    } else if invocation.good_turns >= max_turns && invocation.wrap_up.is_none() && goes_on() {
        let notice =
            Notice { text: WRAP_UP.into(), urgent: true, custom_type: Some("wrap_up".into()), ..Notice::default() };
        invocation.wrap_up = session.send_message(notice).ok();
    }
    Some(())
}
