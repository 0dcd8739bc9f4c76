//! Makes a session from its options and from what a store holds.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

use super::family::Family;
use super::listeners::Subscribers;
use super::toolbox::Toolbox;
use super::{DriverState, Journal, Paths, Session, SessionOptions, Shared, State, settings};
use crate::machine::{Machine, Policy};
use crate::model::ModelSpec;
use crate::resources::Resources;
use crate::store::{self, Change, Stored};
use crate::vocabulary::{Error, ErrorCode, QueueName, Result, ids};

impl Session {
    /// Checks the options and opens the session file, if any. It starts no thread and makes no request.
    pub fn new(options: SessionOptions) -> Result<Self> {
        Self::build(options, None, Family::default(), Vec::new())
    }

    /// As [`Self::new`], on a store of your own. Work that was under way waits for [`Self::recover`] or [`Self::resume`].
    pub fn open(options: SessionOptions, stored: Stored) -> Result<Self> {
        Self::build(options, Some(stored), Family::default(), Vec::new())
    }

    /// `history` is the conversation of a session that this one is forked from.
    pub(super) fn build(
        mut options: SessionOptions,
        stored: Option<Stored>,
        family: Family,
        history: Vec<Change>,
    ) -> Result<Self> {
        static SERIALS: AtomicU64 = AtomicU64::new(1);
        let invalid = |why| Err(Error::new(ErrorCode::InvalidOptions, why));
        let own_model = options.model.take().map_or_else(ModelSpec::from_env, Ok)?;
        let fallbacks = options.fallback_models.iter().map(|fallback| own_model.beside(fallback.clone()));
        let models = [own_model.clone()].into_iter().chain(fallbacks).map(|spec| ModelSpec::resolve(Some(&spec)));
        let models = models.collect::<Result<Vec<_>>>()?;
        options.model = Some(own_model);
        let policy = options.policy(models[0].info().context_window)?;
        settings::check_budget(policy.budget, &models)?;
        family.check_prices(&models)?;
        let toolbox = Toolbox::new(&mut options)?;
        let resources = Resources::load(Paths::list(&options.prompts_dir), Paths::list(&options.skills_dir))?;

        let fresh_id = uuid::Uuid::new_v4().to_string();
        let stored = match (stored, options.session_file.take()) {
            (Some(_), Some(_)) => return invalid("a session in a store cannot also have a sessionFile"),
            (None, Some(path)) => Some(store::open(&path, options.sync, &fresh_id)?),
            (stored, None) => stored,
        };
        let (journal, session_id, changes, shared) = match stored {
            Some(Stored { store, session_id, changes, last_number, shared }) => {
                (Journal::new(store, last_number), session_id, changes, shared)
            }
            None => (Journal::default(), fresh_id, Vec::new(), false),
        };
        let modes = [(QueueName::Steering, options.steering_mode), (QueueName::FollowUp, options.follow_up_mode)];
        let modes = modes.into_iter().map(|(queue, mode)| Change::Mode { queue, mode });
        let machine = Machine::new(Policy { shared, ..policy }, ids::seed(), family.call_ids(), modes.chain(changes))?;
        let messages = std::mem::take(&mut options.messages);
        if !(messages.is_empty() && history.is_empty() || machine.ledger.transcript.is_empty()) {
            return invalid("messages cannot be given with a sessionFile that already holds a conversation");
        }

        let (stream_idle_timeout, abort_grace) = (options.stream_idle_timeout_ms, options.abort_grace_ms);
        let mut state = State {
            machine,
            journal,
            session_id: session_id.into(),
            options,
            system_prompt: Arc::default(),
            models,
            recall: Default::default(),
            toolbox,
            handlers: Arc::default(),
            family,
            subscribers: Subscribers::default(),
            tracer: Default::default(),
            driver: DriverState::Stopped,
            closing: None,
        };
        state.restore_settings()?;
        state.compose_system_prompt(&resources);
        let unflushed = AtomicUsize::new(0);
        state.machine.now = ids::now_ms();
        state.advance(&unflushed);
        history.into_iter().try_for_each(|change| state.commit(change.into()))?;
        let imports = !messages.is_empty();
        for message in messages {
            let change = state.machine.import(message);
            state.commit(change.into())?;
        }
        state.machine.repair();
        state.advance(&unflushed);
        for notice in if imports { state.machine.endings_of_import() } else { Vec::new() } {
            let change = state.machine.import(notice);
            state.commit(change.into())?;
        }
        state.advance(&unflushed);
        Ok(Self(
            Arc::new(Shared {
                serial: SERIALS.fetch_add(1, Ordering::Relaxed),
                resources,
                stream_idle_timeout: Duration::from_millis(stream_idle_timeout),
                abort_grace: Duration::from_millis(abort_grace),
                unflushed,
                awaits_lull: false.into(),
                state: Mutex::new(state),
            }),
            None,
        ))
    }
}
