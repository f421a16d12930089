//! The functions of libibverbs and librdmacm, with their names, signatures and return conventions.
//!
//! # Safety
//! Each function needs of its caller what its manual page says. Beyond that, a null pointer, and a handle
//! that this process did not get from this device, fail with an error. No panic leaves a function.
#![allow(clippy::missing_safety_doc)]

mod addrinfo;
mod builders;
mod compound;
mod convert;
mod datapath;
mod define;
mod exported;
mod operations;
mod outcome;
mod polling;
mod queries;
mod unlocked;
mod waiting;

pub use exported::*;

pub use crate::exports::EXPORTS;
