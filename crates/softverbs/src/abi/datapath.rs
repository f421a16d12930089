//! Post, poll and arm. The headers reach these through the object itself, so its pointer can be followed, and no
//! registry is asked. `OBSERVED` adds tracing and injected faults around the same code.

use std::ffi::c_int;

use rdma_sys::*;

use super::outcome::{self, reported};
use crate::error::{Error, Result, ensure, error};
use crate::progress::watchlist::Cq;
use crate::qp::pair::Qp;
use crate::qp::requester::Requester;
use crate::queue::attributes::send_op_of;
use crate::queue::receive::Srq;
use crate::queue::request::Request;
use crate::queue::round::{Round, effect};
use crate::runtime::process::{current, guarded, inherited, with};
use crate::verbs::outage;

pub fn install<const OBSERVED: bool>(ops: &mut ibv_context_ops) {
    ops.poll_cq = Some(poll_cq::<OBSERVED>);
    ops.post_send = Some(post_send::<OBSERVED>);
    ops.post_recv = Some(post_recv::<OBSERVED>);
    ops.post_srq_recv = Some(post_srq_recv::<OBSERVED>);
}

/// In `cmd_fd`, which the device has no other use for: the context was inherited through `fork`.
const INHERITED: c_int = -2;

/// Makes the data path of a forked child's inherited context fail, so that it need not check for that.
pub fn disable(context: &mut ibv_context) {
    unsafe extern "C" fn post<Q, W>(queue: *mut Q, first: *mut W, bad: *mut *mut W) -> c_int {
        // SAFETY: the caller vouches for `bad`.
        unsafe { conclude("a post", (queue, first, bad), first, Err(inherited())) }
    }
    extern "C" fn poll(_: *mut ibv_cq, _: c_int, _: *mut ibv_wc) -> c_int {
        outcome::count(reported("ibv_poll_cq", &[], Err(inherited()))) as c_int
    }
    let ops = &mut context.ops;
    ops.post_send = Some(post);
    ops.post_recv = Some(post);
    ops.post_srq_recv = Some(post);
    ops.poll_cq = Some(poll);
    context.cmd_fd = INHERITED;
}

/// # Safety
/// Unless `count` is 0, `list` has that many entries for `'a`.
#[inline(always)]
pub unsafe fn entries<'a>(list: *const ibv_sge, count: c_int) -> Result<&'a [ibv_sge]> {
    if count > 0 && !list.is_null() {
        // SAFETY: passed on.
        return Ok(unsafe { std::slice::from_raw_parts(list, count as usize) });
    }
    ensure!(count == 0, EINVAL, "num_sge is {}, and sg_list is {:?}", { count }, { list });
    Ok(&[])
}

/// Runs `post`, which moves `next` along a chain of requests, and names the one that it stopped at.
///
/// # Safety
/// Unless null, `bad` is writable.
#[inline(always)]
unsafe fn post_chain<const OBSERVED: bool, Q, W>(
    name: &str,
    (queue, first, bad): (*mut Q, *mut W, *mut *mut W),
    post: impl FnOnce(&mut *mut W) -> Result,
) -> c_int {
    let mut next = first;
    let result = guarded(
        #[inline(always)]
        || {
            if OBSERVED {
                current()?.host.faults.count_call(name)?;
            }
            post(&mut next)
        },
    );
    // SAFETY: passed on.
    if result.is_ok() && !OBSERVED { 0 } else { unsafe { conclude(name, (queue, first, bad), next, result) } }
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

/// Counts a send request towards the injected faults, and begins the outages that are due before it.
fn count_request() -> Result {
    let faults = &current()?.host.faults;
    let before = if faults.any() { faults.count_request() } else { 0 };
    for fault in faults.outages_after(before).filter(|_| before > 0) {
        with(|cm| {
            outage::begin(&cm.verbs, fault);
            Ok(())
        })?;
    }
    Ok(())
}

/// Runs `post` under the lock of a queue pair's requester, and delivers the datagrams that it sends within this process.
#[inline(always)]
fn send(qp: &Qp, post: impl FnOnce(&mut Requester, &mut Round<'_>) -> Result) -> Result {
    let mut round = Round::new();
    let result = qp.send(&mut round, post);
    if round.effects & effect::LOCAL_DATAGRAM != 0 {
        current()?.dispatcher.read_datagrams(&mut Round::new());
    }
    result
}

unsafe extern "C" fn post_send<const OBSERVED: bool>(
    qp: *mut ibv_qp,
    first: *mut ibv_send_wr,
    bad: *mut *mut ibv_send_wr,
) -> c_int {
    // SAFETY: the caller vouches for the chain and all that it points to, and the handle is the start of a `Qp`.
    unsafe {
        post_chain::<OBSERVED, _, _>(
            "ibv_post_send",
            (qp, first, bad),
            #[inline(always)]
            |next| {
                while let Some(wr) = next.as_ref() {
                    if OBSERVED {
                        count_request()?;
                    }
                    let list = entries(wr.sg_list, wr.num_sge)?;
                    send(
                        &*qp.cast::<Qp>(),
                        #[inline(always)]
                        |requester, round| requester.post(Request::new(wr, list), round),
                    )?;
                    *next = wr.next;
                }
                Ok(())
            },
        )
    }
}

/// Posts all of some requests, or none. `built` is for those of `ibv_wr_*`, whose opcodes must have been declared.
///
/// # Safety
/// `qp` is a queue pair of this device that has not been destroyed.
pub unsafe fn post_all<'a>(
    qp: *mut ibv_qp,
    requests: impl Iterator<Item = Request<'a>> + Clone,
    built: bool,
) -> Result {
    // SAFETY: passed on. The handle is the start of a `Qp`.
    let (context, qp) = unsafe { (&*(*qp).context, &*qp.cast::<Qp>()) };
    if context.cmd_fd == INHERITED {
        return Err(inherited());
    }
    guarded(|| {
        requests.clone().try_for_each(|_| count_request())?;
        send(qp, |requester, round| {
            for (ahead, request) in (0..).zip(requests.clone()) {
                if built && qp.spec.send_ops.is_none_or(|ops| ops & send_op_of(request.opcode) == 0) {
                    return Err(error!(
                        EINVAL,
                        "opcode {} was not in send_ops_flags when the QP was created", request.opcode
                    ));
                }
                requester.sq.check(&request, qp.spec.service, ahead)?;
            }
            { requests }.try_for_each(|request| requester.post(request, round))
        })
    })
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
            match entries(wr.sg_list, wr.num_sge)? {
                // Apart, so that the compiler makes a version for one entry.
                &[only] => post(wr.wr_id, &[only])?,
                list => post(wr.wr_id, list)?,
            }
            *next = wr.next;
        }
    }
    Ok(())
}

unsafe extern "C" fn post_recv<const OBSERVED: bool>(
    qp: *mut ibv_qp,
    first: *mut ibv_recv_wr,
    bad: *mut *mut ibv_recv_wr,
) -> c_int {
    // SAFETY: the caller vouches for the chain and its lists, and the handle is the start of a `Qp`.
    unsafe {
        post_chain::<OBSERVED, _, _>(
            "ibv_post_recv",
            (qp, first, bad),
            #[inline(always)]
            |next| {
                (*qp.cast::<Qp>()).receive(
                    &mut Round::new(),
                    #[inline(always)]
                    |responder, round| {
                        let result = each_receive(
                            next,
                            #[inline(always)]
                            |wr_id, list| responder.post(wr_id, list),
                        );
                        responder.use_new_receives(round);
                        result
                    },
                )
            },
        )
    }
}

unsafe extern "C" fn post_srq_recv<const OBSERVED: bool>(
    srq: *mut ibv_srq,
    first: *mut ibv_recv_wr,
    bad: *mut *mut ibv_recv_wr,
) -> c_int {
    // SAFETY: the caller vouches for the chain and its lists, and the handle is the start of an `Srq`.
    unsafe {
        post_chain::<OBSERVED, _, _>(
            "ibv_post_srq_recv",
            (srq, first, bad),
            #[inline(always)]
            |next| {
                let srq = &*srq.cast::<Srq>();
                let (result, has_starved) =
                    srq.post(|queue| each_receive(next, |wr_id, list| queue.post(wr_id, list)));
                if has_starved {
                    current()?.dispatcher.feed_starved(srq);
                }
                result
            },
        )
    }
}

unsafe extern "C" fn poll_cq<const OBSERVED: bool>(
    handle: *mut ibv_cq,
    wanted: c_int,
    out: *mut ibv_wc,
) -> c_int {
    const NAME: &str = "ibv_poll_cq";
    let result = guarded(
        #[inline(always)]
        || {
            let process = current()?;
            if OBSERVED {
                process.host.faults.count_call(NAME)?;
            }
            // SAFETY: the handle is the start of a `Cq`, and the caller has room for `wanted` completions.
            let (cq, out) = unsafe {
                (
                    &*handle.cast::<Cq>(),
                    if wanted > 0 {
                        std::slice::from_raw_parts_mut(out.cast(), wanted as usize)
                    } else {
                        &mut []
                    },
                )
            };
            match process.dispatcher.poll(cq, out) {
                // The overrun was explained when it happened.
                0 if cq.queue.has_overrun() => Err(Error::routine(libc::EOVERFLOW)),
                taken => Ok(taken),
            }
        },
    );
    match result {
        // An empty poll is not traced: there are millions.
        Ok(taken) if taken == 0 || !OBSERVED => taken as c_int,
        _ => outcome::count(reported(NAME, &[("cq", &{ handle }), ("num_entries", &{ wanted })], result))
            as c_int,
    }
}

/// # Safety
/// The headers have followed `cq` to get here.
pub unsafe fn arm(cq: *mut ibv_cq, solicited_only: c_int) -> Result {
    // SAFETY: passed on. The handle is the start of a `Cq`.
    let (context, cq) = unsafe { (&*(*cq).context, &*cq.cast::<Cq>()) };
    if context.cmd_fd == INHERITED {
        return Err(inherited());
    }
    guarded(|| current().map(|process| process.dispatcher.arm(cq, solicited_only != 0)))
}
