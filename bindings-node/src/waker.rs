//! The one way from the core's threads to a JavaScript thread.

use std::sync::Arc;

use napi::bindgen_prelude::Function;
use napi::threadsafe_function::{ThreadsafeFunction, ThreadsafeFunctionCallMode};
use napi::{Env, Result, Status};
use napi_derive::napi;
use parking_lot::{Mutex, RwLock};

/// Weak, so that it never keeps the event loop alive.
type Wake = ThreadsafeFunction<(), (), Vec<i64>, Status, false, true>;

/// Serves all the bridges of one environment: the main thread's, or a worker's.
#[napi]
pub struct Waker {
    wake: Arc<RwLock<Option<Wake>>>,
    /// The bridges that the next call into JavaScript names. A busy thread is called once for all of them.
    due: Arc<Mutex<Vec<i64>>>,
}

#[napi]
impl Waker {
    #[napi(constructor, catch_unwind)]
    pub fn new(env: Env, on_wake: Function<Vec<i64>, ()>) -> Result<Self> {
        crate::trust_extra_certificates();
        let due = Arc::<Mutex<Vec<i64>>>::default();
        let taken = due.clone();
        let builder = on_wake.build_threadsafe_function().weak::<true>();
        let wake = builder.build_callback(move |_| Ok(std::mem::take(&mut *taken.lock())))?;
        let wake = Arc::new(RwLock::new(Some(wake)));
        // Hooks run last to first, so this shuts other threads out before Node frees the function.
        env.add_env_cleanup_hook(wake.clone(), |wake| drop(wake.write().take()))?;
        Ok(Self { wake, due })
    }
}

impl Waker {
    pub(crate) fn for_bridge(&self, id: i64) -> impl Fn() + Send + Sync + use<> {
        let (wake, due) = (self.wake.clone(), self.due.clone());
        move || {
            let is_first = {
                let mut due = due.lock();
                due.push(id);
                due.len() == 1
            };
            if is_first && let Some(wake) = &*wake.read() {
                wake.call((), ThreadsafeFunctionCallMode::NonBlocking);
            }
        }
    }
}
