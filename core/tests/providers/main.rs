//! Both provider adapters, against servers on loopback.

mod anthropic_requests;
mod connections;
mod credentials;
#[cfg(target_os = "linux")]
mod environment;
mod failures;
mod history;
mod openai_requests;
mod replies;
mod scripted;
mod server;
mod specs;
mod support;
