//! The functions of `midrun.h`. The modules are in the order in which the header shows them.

mod session;

mod shared;

mod control;

mod extend;

mod read;

mod call;

mod future;

mod events;

mod supervisor;

mod agent;

mod store;

mod handle;

mod library;

mod log;

mod callbacks;

mod open;
