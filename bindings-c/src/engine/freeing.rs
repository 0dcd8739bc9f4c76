//! The end of a session, supervisor or store, and of its callbacks.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use midrun::bridge::Call;

use super::function::UserData;
use super::host::Host;
use super::lifetime::{Count, Lifetime};
use super::owner::Handle;
use super::pool;
use crate::scope;

/// `close` makes the operation that closes what the handle stands for.
pub fn free(handle: Arc<Handle>, close: fn() -> Call) {
    let owner = handle.owner.clone();
    let (in_callback, has_loop) = (scope::is_inside(owner.host.id), owner.host.has_loop());
    if in_callback || has_loop {
        owner.listeners.silence();
        if !owner.has_forks() {
            owner.functions.silence();
        }
    }
    start(&handle, close());
    let finish = move || {
        // Asked from inside a tool, the core closes without a wait, so it is asked again.
        start(&handle, close());
        finish_freeing(&handle, has_loop);
    };
    match (in_callback, has_loop) {
        (false, _) => finish(),
        (true, true) => scope::defer(finish),
        (true, false) => pool::run(finish),
    }
}

fn start(Handle { owner, target }: &Handle, operation: Call) {
    let _ = owner.host.call(*target, operation).map(|called| owner.promise(called));
}

fn finish_freeing(handle: &Handle, has_loop: bool) {
    let (owner, host) = (&handle.owner, &handle.owner.host);
    if !has_loop {
        owner.listeners.wait_for(Count::Waits);
    }
    end(host, &owner.listeners);
    let (mut next, mut remains) = (Some(owner.clone()), Vec::new());
    while let Some(unused) = next.filter(|used| used.users.fetch_sub(1, Ordering::AcqRel) == 1) {
        end(host, &unused.functions);
        remains.push(std::mem::take(&mut *unused.remains.lock()));
        next = unused.original.lock().take();
    }
    let still_open = std::mem::take(&mut *owner.sessions.lock());
    drop(still_open);
    if !has_loop {
        owner.listeners.wait_for(Count::Waits);
    }
    handle.release();
    if host.owners.fetch_sub(1, Ordering::AcqRel) == 1 {
        // No C function is left to run, so our own threads can see the closing through.
        host.set_wake(None, UserData::none());
        owner.listeners.wait_for(Count::Waits);
        host.bridge.close();
        host.tables.close();
    }
}

/// The functions stay in the table until the core releases them, so that a gate which is gone fails and does not allow.
fn end(host: &Host, lifetime: &Arc<Lifetime>) {
    lifetime.silence();
    lifetime.wait_for(Count::Running);
    host.tables.functions_of(lifetime).into_iter().for_each(|function| function.destroy());
    lifetime.wait_for(Count::Undestroyed);
}
