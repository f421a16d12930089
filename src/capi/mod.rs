//! The C API: translation only. cbindgen makes `include/rdmakit.h` from these files, so their doc
//! comments are written for the C reader. A function's comment ends in a list of its errors, the life of
//! its buffers and its thread rules, from which `docs/api.md` and the man pages are made.
//!
//! Every function has the same contract for its pointers, which the header's first comment states:
//! each is null or valid, and a handle is not closed while a call uses it. `ffi` checks for null.

#![allow(non_camel_case_types, clippy::missing_safety_doc)]

mod ffi;
mod shared;

// In the order of the header.
mod errors;

mod logs;

mod options;

mod connect;

mod messages;

mod regions;

mod transfers;

mod poller;

mod queue_pairs;

mod devices;

mod insight;
