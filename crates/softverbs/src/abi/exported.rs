//! The functions that libibverbs and librdmacm export. The first one that a process calls makes its device.

use std::ffi::{c_int, c_uint, c_void};

use rdma_sys::*;

use super::convert::argument;
use super::define::define;
use super::operations::TEMPLATES;
use super::{addrinfo, compound, outcome, queries, unlocked};
use crate::runtime::{birth, process};

macro_rules! define_exports {
    ($($lines:tt)*) => {
        define! { pub, process::current().or_else(|_| birth::create(TEMPLATES)), $($lines)* }
    };
}

crate::for_each_export!(define_exports);
