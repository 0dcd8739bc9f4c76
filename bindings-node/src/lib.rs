//! The Node addon: the core's host bridge, with JSON text in both directions. `types/native.d.ts` declares it.

mod batch;
mod exact;
mod rpc;
mod waker;

use midrun::bridge::{self, Answer, Bridge, Caller, Sent};
use napi::bindgen_prelude::{FnArgs, Function, ObjectFinalize};
use napi::{Env, Error, Result};
use napi_derive::napi;

use self::batch::Terse;
pub use self::rpc::serve_rpc;
pub use self::waker::Waker;

/// Events are made on one thread and freed on another, which costs the system's allocator a fifth of a request.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Roughly what a session holds outside V8's heap. Without the hint, closed sessions pile up between collections.
const NATIVE_BYTES: i64 = 16 * 1024;

/// Takes a callback's number and its input. Gives whether it returned, and then its JSON or else what it threw.
type RunHere<'a> = Function<'a, FnArgs<(i64, String)>, (bool, String)>;

/// Collecting it, or ending its environment, stops whatever it still runs.
#[napi(custom_finalize)]
pub struct NativeBridge {
    bridge: Bridge,
}

#[napi]
impl NativeBridge {
    #[napi(constructor, catch_unwind)]
    pub fn new(env: Env, waker: &Waker, id: i64) -> Result<Self> {
        env.adjust_external_memory(NATIVE_BYTES)?;
        Ok(Self { bridge: Bridge::new(waker.for_bridge(id)) })
    }

    #[napi(catch_unwind)]
    pub fn call(&self, target: i64, operation: String, within: Vec<i64>, run_here: RunHere) -> Result<String> {
        let within: Vec<_> = within.into_iter().map(i64::cast_unsigned).collect();
        let caller = Caller {
            within: &within,
            run: &|callback, input| {
                let called = run_here.call((callback.cast_signed(), input.to_string()).into());
                called.map_err(|error| error.to_string()).and_then(|(returned, text)| answer(returned, text))
            },
        };
        exact::to_json(&self.bridge.call_enveloped(target.cast_unsigned(), operation.as_bytes(), &caller))
    }

    #[napi(catch_unwind)]
    pub fn take(&self) -> Result<String> {
        exact::to_json(&Terse(&self.bridge.take()[..]))
    }

    #[napi(catch_unwind)]
    pub fn finish(&self) -> bool {
        self.bridge.finish()
    }

    #[napi(catch_unwind)]
    pub fn begin(&self, request: i64) -> bool {
        self.bridge.begin(request.cast_unsigned())
    }

    #[napi(catch_unwind)]
    pub fn send(&self, request: i64, value: String, is_text: bool) -> Result<u8> {
        let value = if is_text { value.into() } else { answer(true, value).map_err(Error::from_reason)? };
        Ok(match self.bridge.send(request.cast_unsigned(), value) {
            Sent::More => 0,
            Sent::Full => 1,
            Sent::Over => 2,
        })
    }

    #[napi(catch_unwind)]
    pub fn reply(&self, request: i64, returned: bool, text: String) {
        self.bridge.reply(request.cast_unsigned(), answer(returned, text));
    }

    #[napi(catch_unwind)]
    pub fn refuse(&self, request: i64, why: String) {
        self.bridge.refuse(request.cast_unsigned(), why);
    }
}

/// All of a tool but its functions, compiled once for any number of sessions. It lasts until it is collected.
#[napi]
pub struct ToolDefinition(bridge::ToolDefinition);

#[napi]
impl ToolDefinition {
    #[napi(constructor, catch_unwind)]
    pub fn new(json: String) -> Result<Self> {
        bridge::ToolDefinition::new(json.as_bytes()).map(Self).map_err(|error| Error::from_reason(error.message))
    }

    #[napi(getter, catch_unwind)]
    pub fn number(&self) -> i64 {
        self.0.number().cast_signed()
    }
}

/// For `NODE_DEBUG=midrun`. The core writes the lines itself, so they come also while the event loop is stuck.
#[napi(catch_unwind)]
pub fn log_to_stderr() {
    bridge::log_to_stderr(bridge::LogLevel::Debug, format!("MIDRUN {}: ", std::process::id()));
}

/// Node's own HTTPS trusts these, so a program expects all of its requests to.
fn trust_extra_certificates() {
    std::env::var_os("NODE_EXTRA_CA_CERTS").into_iter().for_each(midrun::model::trust_certificates_in);
}

impl ObjectFinalize for NativeBridge {
    fn finalize(self, env: Env) -> Result<()> {
        // A finalizer has nobody to tell, and must not unwind into Node.
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| drop(self)));
        let _ = env.adjust_external_memory(-NATIVE_BYTES);
        Ok(())
    }
}

fn answer(returned: bool, text: String) -> Answer {
    if returned { bridge::parse_result(text.as_bytes()) } else { Err(text) }
}
