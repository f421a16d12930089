//! Devices with no thread, on a fabric of their own, so that no input can make them call another process.

use std::mem::MaybeUninit;
use std::os::fd::RawFd;

use arbitrary::{Result, Unstructured};
use rdma_sys::*;
use rustix::event::{Timespec, epoll};

use crate::ffi::zeroed;
use crate::runtime::process::Process;
use crate::runtime::thread::serve;
use crate::settings::Settings;
use crate::verbs::registry::{Templates, Verbs};

pub fn new_fabric() -> String {
    format!("fuzz-{:x}", crate::numbers::random())
}

pub fn process_on(fabric: &str, profile: &str) -> Process {
    let settings = Settings::parse(|name| match name {
        "RDMAKIT_SOFT_FABRIC" => Some(fabric.to_owned()),
        "RDMAKIT_SOFT_PROFILE" => Some(profile.to_owned()),
        _ => None,
    });
    let templates = Templates { context: |_| zeroed(), qp: zeroed, disable: |_| {} };
    Process::new(Verbs::new(&settings.unwrap(), templates, || Ok(())).unwrap())
}

/// Does the progress threads' work on sockets until there is none.
pub fn serve_sockets(processes: &[&Process]) {
    let serve_one = |process: &&Process| {
        let mut events = [MaybeUninit::uninit(); 8];
        let (ready, _) =
            epoll::wait(&process.host.node.fabric.epoll, &mut events, Some(&Timespec::default())).unwrap();
        ready.iter().for_each(|event| serve(process, { event.data }.u64() as RawFd));
        ready.len()
    };
    while processes.iter().map(serve_one).sum::<usize>() > 0 {}
}

pub fn small_qp(qp_type: ibv_qp_type::Type, cq: *mut ibv_cq) -> ibv_qp_init_attr {
    let cap =
        ibv_qp_cap { max_send_wr: 8, max_recv_wr: 8, max_send_sge: 1, max_recv_sge: 1, max_inline_data: 0 };
    let (qp_context, srq) = (std::ptr::null_mut(), std::ptr::null_mut());
    ibv_qp_init_attr { qp_context, send_cq: cq, recv_cq: cq, srq, cap, qp_type, sq_sig_all: 1 }
}

/// Mostly `usual`, and else a number that just misses a check, or any.
pub fn near(input: &mut Unstructured<'_>, usual: u32) -> Result<u32> {
    Ok(match input.arbitrary::<u8>()? {
        ..232 => usual,
        232..244 => usual.wrapping_add(input.int_in_range(0..=16)?).wrapping_sub(8),
        244..250 => input.int_in_range(0..=4200)?,
        _ => input.arbitrary()?,
    })
}
