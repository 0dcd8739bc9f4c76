//! The Node addon: the core's host bridge, with JSON and long texts in both directions. `types/native.d.ts` declares it.

mod batch;
mod exact;
mod parcel;
mod rpc;
mod texts;
mod waker;

use std::cell::RefCell;

use midrun::bridge::{self, Answer, Bridge, Caller, Item, Sent};
use napi::bindgen_prelude::{FnArgs, Function, Object, ObjectFinalize};
use napi::{Env, Error, JsString, Result};
use napi_derive::napi;
use serde::Serialize;

use self::batch::Terse;
use self::parcel::Parcel;
pub use self::rpc::serve_rpc;
use self::texts::Texts;
pub use self::waker::Waker;

/// Events are made on one thread and freed on another, which costs the system's allocator a fifth of a request.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Roughly what a session holds outside V8's heap. Without the hint, closed sessions pile up between collections.
const NATIVE_BYTES: i64 = 16 * 1024;

/// Takes a callback's number and its input. Gives what [`answer`] reads.
type RunHere<'a> = Function<'a, FnArgs<(i64, String)>, (u8, String)>;

/// Collecting it, or ending its environment, stops whatever it still runs.
#[napi(custom_finalize)]
pub struct NativeBridge {
    bridge: Bridge,
    texts: RefCell<Texts>,
}

#[napi]
impl NativeBridge {
    #[napi(constructor, catch_unwind)]
    pub fn new(env: Env, waker: &Waker, id: i64) -> Result<Self> {
        env.adjust_external_memory(NATIVE_BYTES)?;
        Ok(Self { bridge: Bridge::new(waker.for_bridge(id)), texts: RefCell::default() })
    }

    #[napi(catch_unwind)]
    pub fn call(
        &self,
        target: i64,
        operation: JsString,
        aside: Option<Vec<(String, JsString)>>,
        within: Option<Vec<i64>>,
        run_here: RunHere,
        mut table: Object,
    ) -> Result<String> {
        let within: Vec<_> = within.into_iter().flatten().map(i64::cast_unsigned).collect();
        let caller = Caller {
            within: &within,
            run: &|callback, input| {
                let called = run_here.call((callback.cast_signed(), input.to_string()).into());
                called.map_err(|error| error.to_string()).and_then(|(form, text)| answer(form, text))
            },
        };
        let mut operation = bridge::parse_operation(texts::utf8_of(operation)?.as_bytes());
        for (pointer, string) in aside.into_iter().flatten() {
            let text = self.texts.borrow_mut().receive(string, &mut table)?;
            match operation.as_mut().map(|operation| operation.pointer_mut(&pointer)) {
                Ok(Some(place)) => *place = text.into(),
                Ok(None) => operation = Err(format!("{pointer:.100} changed while it was read")),
                Err(_) => break,
            }
        }
        let called = self.bridge.call_enveloped(target.cast_unsigned(), operation, &caller);
        Parcel::of(&called, &mut self.texts.borrow_mut(), table).seal(|_| false)
    }

    #[napi(catch_unwind)]
    pub fn take(&self, table: Object) -> Result<String> {
        let items = self.bridge.take();
        self.parcel(&items, &Terse(&items[..]), table)
    }

    #[napi(catch_unwind)]
    pub fn read(&self, target: i64, table: Object) -> Result<String> {
        let (events, next) = self.bridge.read(target.cast_unsigned());
        self.parcel(std::slice::from_ref(&events), &(Terse(&events), next), table)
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
    pub fn send(&self, request: i64, form: u8, text: String) -> Result<u8> {
        let value = answer(form, text).map_err(Error::from_reason)?;
        Ok(match self.bridge.send(request.cast_unsigned(), value) {
            Sent::More => 0,
            Sent::Full => 1,
            Sent::Over => 2,
        })
    }

    #[napi(catch_unwind)]
    pub fn reply(&self, request: i64, form: u8, text: JsString, mut table: Object) -> Result<()> {
        let text = self.texts.borrow_mut().receive(text, &mut table)?;
        self.bridge.reply(request.cast_unsigned(), answer(form, text));
        Ok(())
    }

    #[napi(catch_unwind)]
    pub fn refuse(&self, request: i64, why: String) {
        self.bridge.refuse(request.cast_unsigned(), why);
    }
}

impl NativeBridge {
    /// `value` holds those items.
    fn parcel(&self, items: &[Item], value: &impl Serialize, table: Object) -> Result<String> {
        let texts = &mut *self.texts.borrow_mut();
        texts.kept.learn(items);
        Parcel::of(value, texts, table).seal(|texts| texts.kept.tidy(items, || self.bridge.awaits_outcome()))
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

/// `form` says whether the text is a value's JSON, the value itself, or the message of what a function threw.
fn answer(form: u8, text: String) -> Answer {
    match form {
        0 => bridge::parse_result(text.as_bytes()),
        1 => Ok(text.into()),
        _ => Err(text),
    }
}
