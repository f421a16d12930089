//! Devices with no thread, on a fabric of their own, so that no input can make them call another process.

use std::mem::MaybeUninit;
use std::os::fd::RawFd;
use std::ptr::null_mut;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arbitrary::{Result, Unstructured};
use rdma_sys::ibv_qp_state::*;
use rdma_sys::ibv_qp_type::*;
use rdma_sys::*;
use rustix::event::{Timespec, epoll};

use crate::ffi::zeroed;
use crate::mem::keys::Grant;
use crate::progress::watchlist::Cq;
use crate::qp::pair::Qp;
use crate::queue::transitions::mask;
use crate::runtime::process::Process;
use crate::runtime::thread::serve;
use crate::settings::Settings;
use crate::shm::channel::Channel;
use crate::shm::directory::entry;
use crate::verbs::registry::{Templates, Verbs};
use crate::verbs::{context, cq, memory, qp};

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

/// A queue pair and its process.
pub struct End {
    pub process: Rc<Process>,
    pd: *mut ibv_pd,
    pub cq: Arc<Cq>,
    pub qp: Arc<Qp>,
}

impl End {
    pub fn new(fabric: &str, kind: ibv_qp_type::Type, entries: i32) -> Self {
        let process = Rc::new(process_on(fabric, ""));
        let (pd, cq, qp) = process.with(|cm| {
            let (device, verbs) = (cm.verbs.devices[0].raw(), &mut cm.verbs);
            let context = context::open_device(verbs, device).unwrap();
            let (pd, cq) = (
                context::alloc_pd(verbs, context).unwrap(),
                cq::create_cq(verbs, context, entries, null_mut(), null_mut(), 0).unwrap(),
            );
            let qp = qp::create_qp(verbs, pd, &mut small_qp(kind, cq)).unwrap();
            (pd, verbs.cqs.find(cq).unwrap().cq.clone(), verbs.qps.find(qp).unwrap().qp.clone())
        });
        Self { process, pd, cq, qp }
    }

    /// Another queue pair of the same process, on the same CQ.
    #[cfg(test)]
    pub fn sibling(&self) -> Self {
        let qp = self.process.with(|cm| {
            let qp =
                qp::create_qp(&mut cm.verbs, self.pd, &mut small_qp(self.qp.spec.kind, self.cq.handle()));
            cm.verbs.qps.find(qp.unwrap()).unwrap().qp.clone()
        });
        Self { process: self.process.clone(), cq: self.cq.clone(), qp, ..*self }
    }

    pub fn register(&self, start: usize, len: usize, rights: u32) -> Grant {
        self.process.with(|cm| {
            let grant = memory::plan(
                &cm.verbs,
                self.pd,
                std::ptr::with_exposed_provenance_mut(start),
                len,
                start as u64,
                rights,
            )
            .unwrap();
            let mr = memory::register(&mut cm.verbs, self.pd, grant, true).unwrap();
            cm.verbs.regions.find(mr).unwrap().1
        })
    }

    pub fn connect(&self, peer: &Self) {
        use mask::*;
        let mut attr = ibv_qp_attr {
            port_num: 1,
            qp_access_flags: 15,
            path_mtu: ibv_mtu::IBV_MTU_1024,
            dest_qp_num: peer.qp.spec.number,
            ah_attr: self.qp.spec.device.path_to(0),
            max_dest_rd_atomic: 2,
            max_rd_atomic: 2,
            rnr_retry: 7,
            ..zeroed()
        };
        let path = AV | PATH_MTU | DEST_QPN | RQ_PSN;
        let masks = match self.qp.spec.kind {
            IBV_QPT_UD => [QKEY, 0, 0],
            IBV_QPT_UC => [ACCESS_FLAGS, path, 0],
            _ => [
                ACCESS_FLAGS,
                path | MAX_DEST_RD_ATOMIC | MIN_RNR_TIMER,
                TIMEOUT | RETRY_CNT | RNR_RETRY | MAX_QP_RD_ATOMIC,
            ],
        };
        for ((state, common), own) in
            [(IBV_QPS_INIT, PORT | PKEY_INDEX), (IBV_QPS_RTR, 0), (IBV_QPS_RTS, SQ_PSN)]
                .into_iter()
                .zip(masks)
        {
            attr.qp_state = state;
            self.qp.modify(&attr, STATE | common | own, |_| None).unwrap();
        }
    }

    /// The channel by which the queue pair takes requests, if it has one.
    pub fn channel(&self) -> Option<Channel> {
        let node = &self.process.host.node;
        let found = node.directory.entry(self.qp.spec.index()).load(Relaxed);
        (found & entry::CHANNEL != 0).then(|| Channel::new(node.heap.view(), found).unwrap())
    }
}
