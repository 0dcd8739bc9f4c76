//! The provider adapters, against servers on loopback.

mod anthropic_requests;
mod clouds;
mod connections;
mod credentials;
#[cfg(target_os = "linux")]
mod environment;
mod failures;
mod fitting;
mod gemini;
mod history;
mod openai_requests;
mod repairs;
mod replies;
mod responses;
mod scripted;
mod server;
mod sessions;
mod specs;
mod support;
