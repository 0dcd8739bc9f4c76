//! The one way from the core's threads to a JavaScript thread.

use std::sync::Arc;

use napi::bindgen_prelude::Function;
use napi::threadsafe_function::{ThreadsafeFunction, ThreadsafeFunctionCallMode};
use napi::{Env, Result, Status};
use napi_derive::napi;
use parking_lot::RwLock;

/// Weak, so that it never keeps the event loop alive.
type Wake = ThreadsafeFunction<i64, (), i64, Status, false, true>;

/// Serves all the bridges of one environment: the main thread's, or a worker's.
#[napi]
pub struct Waker {
    wake: Arc<RwLock<Option<Wake>>>,
}

#[napi]
impl Waker {
    #[napi(constructor, catch_unwind)]
    pub fn new(env: Env, on_wake: Function<i64, ()>) -> Result<Self> {
        crate::trust_extra_certificates();
        let wake = Arc::new(RwLock::new(Some(on_wake.build_threadsafe_function().weak::<true>().build()?)));
        // Hooks run last to first, so this shuts other threads out before Node frees the function.
        env.add_env_cleanup_hook(wake.clone(), |wake| drop(wake.write().take()))?;
        Ok(Self { wake })
    }
}

impl Waker {
    pub(crate) fn for_bridge(&self, id: i64) -> impl Fn() + Send + Sync + use<> {
        let wake = self.wake.clone();
        move || {
            if let Some(wake) = &*wake.read() {
                wake.call(id, ThreadsafeFunctionCallMode::NonBlocking);
            }
        }
    }
}
