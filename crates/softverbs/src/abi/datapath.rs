//! Post and poll. The headers reach these through the object itself, so its pointer can be followed.

use std::ffi::c_int;

use rdma_sys::*;

use super::outcome::{self, reported};
use crate::engine::Engine;
use crate::engine::process::{if_biased, with};
use crate::error::{Result, ensure};
use crate::qp::Request;

const POST_SEND: &str = "ibv_post_send";
const POST_RECV: &str = "ibv_post_recv";
const POST_SRQ_RECV: &str = "ibv_post_srq_recv";
const POLL_CQ: &str = "ibv_poll_cq";
pub const NAMES: [&str; 4] = [POST_SEND, POST_RECV, POST_SRQ_RECV, POLL_CQ];

/// # Safety
/// Unless `count` is 0, `list` has that many entries for `'a`.
#[inline(always)]
pub unsafe fn entries<'a>(list: *const ibv_sge, count: c_int) -> Result<&'a [ibv_sge]> {
    if count == 0 {
        return Ok(&[]);
    }
    ensure!(count > 0 && !list.is_null(), EINVAL, "num_sge is {count}, and sg_list is {list:?}");
    // SAFETY: passed on.
    Ok(unsafe { std::slice::from_raw_parts(list, count as usize) })
}

/// Runs `post`, which moves `next` along a chain of requests, and names the one that it stopped at.
///
/// # Safety
/// Unless null, `bad` is writable.
#[inline(always)]
unsafe fn post_chain<Q, W>(
    name: &str,
    (queue, first, bad): (*mut Q, *mut W, *mut *mut W),
    post: impl FnOnce(&mut Engine, &mut *mut W) -> Result,
) -> c_int {
    let mut next = first;
    let result = with(
        #[inline(always)]
        |engine| {
            engine.nic.faults.count_call(name)?;
            post(engine, &mut next)
        },
    );
    if result.is_ok() && !crate::report::tracing() {
        return 0;
    }
    // SAFETY: passed on.
    unsafe { conclude(name, (queue, first, bad), next, result) }
}

/// Traces a post, and tells of its failure at the request `next`.
///
/// # Safety
/// Unless null, `bad` is writable.
#[cold]
unsafe fn conclude<Q, W>(
    name: &str,
    (queue, first, bad): (*mut Q, *mut W, *mut *mut W),
    next: *mut W,
    result: Result,
) -> c_int {
    if result.is_err() && !bad.is_null() {
        // SAFETY: passed on.
        unsafe { bad.write(next) };
    }
    outcome::errno(reported(name, &[("queue", &{ queue }), ("wr", &{ first })], result))
}

#[inline(always)]
pub fn post_request(engine: &mut Engine, id: u32, qp: *mut ibv_qp, request: &Request<'_>) -> Result {
    if engine.nic.faults.any() {
        engine.count_request();
    }
    engine.qps.confirm(id, qp)?.post_send(&mut engine.nic, request)
}

pub unsafe extern "C" fn post_send(
    qp: *mut ibv_qp,
    first: *mut ibv_send_wr,
    bad: *mut *mut ibv_send_wr,
) -> c_int {
    // SAFETY: the caller vouches for the queue pair, the request, its list and its inline data.
    unsafe {
        let in_lane = if_biased(
            #[inline(always)]
            |engine| {
                let wr = first
                    .as_ref()
                    .filter(|wr| wr.next.is_null() && wr.num_sge > 0 && !wr.sg_list.is_null())?;
                let request = Request::new(wr, std::slice::from_raw_parts(wr.sg_list, wr.num_sge as usize));
                engine.qps.claimed((*qp).handle, qp)?.post_in_lane(&mut engine.nic, &request).then_some(())
            },
        );
        match in_lane {
            Ok(true) => 0,
            Ok(false) => post_any_sends(qp, first, bad),
            Err(error) => conclude(POST_SEND, (qp, first, bad), first, Err(error)),
        }
    }
}

#[inline(never)]
unsafe fn post_any_sends(qp: *mut ibv_qp, first: *mut ibv_send_wr, bad: *mut *mut ibv_send_wr) -> c_int {
    // SAFETY: the caller vouches for the queue pair, the chain, its lists and its inline data.
    unsafe {
        post_chain(
            POST_SEND,
            (qp, first, bad),
            #[inline(always)]
            |engine, next| {
                while let Some(wr) = next.as_ref() {
                    post_request(
                        engine,
                        (*qp).handle,
                        qp,
                        &Request::new(wr, entries(wr.sg_list, wr.num_sge)?),
                    )?;
                    *next = wr.next;
                }
                Ok(())
            },
        )
    }
}

/// # Safety
/// `next` starts a valid chain.
#[inline(always)]
unsafe fn each_receive(
    next: &mut *mut ibv_recv_wr,
    mut post: impl FnMut(u64, &[ibv_sge]) -> Result,
) -> Result {
    // SAFETY: passed on.
    unsafe {
        while let Some(wr) = next.as_ref() {
            post(wr.wr_id, entries(wr.sg_list, wr.num_sge)?)?;
            *next = wr.next;
        }
    }
    Ok(())
}

pub unsafe extern "C" fn post_recv(
    qp: *mut ibv_qp,
    first: *mut ibv_recv_wr,
    bad: *mut *mut ibv_recv_wr,
) -> c_int {
    // SAFETY: the caller vouches for the queue pair, the chain and its lists.
    unsafe {
        post_chain(
            POST_RECV,
            (qp, first, bad),
            #[inline(always)]
            |engine, next| {
                let id = (*qp).handle;
                let qp = engine.qps.confirm(id, qp)?;
                qp.post_receives_in_lane(
                    &engine.nic,
                    #[inline(always)]
                    || {
                        let wr = next.as_ref().filter(|wr| wr.num_sge == 1)?;
                        let buffer = wr.sg_list.as_ref()?;
                        *next = wr.next;
                        Some((wr.wr_id, buffer))
                    },
                );
                let result = each_receive(
                    next,
                    #[inline(always)]
                    |wr_id, list| qp.post_receive(&mut engine.nic, wr_id, list),
                );
                if qp.has_parked() {
                    // The sender may have given up meanwhile.
                    engine.pump();
                    engine.replay(id);
                }
                result
            },
        )
    }
}

pub unsafe extern "C" fn post_srq_recv(
    srq: *mut ibv_srq,
    first: *mut ibv_recv_wr,
    bad: *mut *mut ibv_recv_wr,
) -> c_int {
    // SAFETY: the caller vouches for the queue, the chain and its lists.
    unsafe {
        post_chain(
            POST_SRQ_RECV,
            (srq, first, bad),
            #[inline(always)]
            |engine, next| {
                let id = (*srq).handle;
                let srq = engine.nic.srqs.confirm(id, srq)?;
                let result = each_receive(next, |wr_id, list| srq.queue.post(wr_id, list));
                if !srq.starved.is_empty() {
                    engine.feed_starved(id);
                }
                result
            },
        )
    }
}

pub unsafe extern "C" fn poll_cq(cq: *mut ibv_cq, wanted: c_int, out: *mut ibv_wc) -> c_int {
    /// Programs written for a NIC spin without end, here perhaps on the core that their peer needs.
    const EMPTY_POLLS_PER_YIELD: u32 = 1 << 12;
    let mut starving = false;
    let result = with(
        #[inline(always)]
        |engine| {
            engine.nic.faults.count_call(POLL_CQ)?;
            // SAFETY: the caller vouches for the queue, and has room for `wanted` completions.
            let taken = unsafe {
                engine
                    .poll_cq((*cq).handle, cq, wanted.max(0) as usize, |index, wc| out.add(index).write(wc))?
            };
            engine.empty_polls =
                if taken == 0 { (engine.empty_polls + 1) % EMPTY_POLLS_PER_YIELD } else { 0 };
            starving = engine.empty_polls == EMPTY_POLLS_PER_YIELD - 1;
            Ok(taken)
        },
    );
    match result {
        // An empty poll is not traced: there are millions.
        Ok(0) => {
            if starving && crate::report::is_drop_in() {
                std::thread::yield_now();
            }
            0
        }
        Ok(taken) if !crate::report::tracing() => taken as c_int,
        _ => outcome::count(reported(POLL_CQ, &[("cq", &{ cq }), ("num_entries", &{ wanted })], result))
            as c_int,
    }
}
