//! Completion queues and their channels.

use std::ffi::{c_int, c_void};
use std::os::fd::RawFd;
use std::sync::Arc;

use rdma_sys::*;

use super::registry::{Channel, CqEntry, Verbs};
use super::table::Id;
use crate::device::COMP_VECTORS;
use crate::error::{Result, ensure, error, wait_for_acks};
use crate::ffi::{Owned, zeroed};
use crate::progress::watchlist::{Cq, RawCq};
use crate::queue::cq::{CompletionQueue, Listeners};
use crate::queue::events::{EventQueue, Events};

fn check_cq_size(verbs: &Verbs, context: Id, size: c_int) -> Result<usize> {
    let limit = verbs.device_of(context).limits.cqe;
    ensure!((1..=limit).contains(&(size as u32)), EINVAL, "cqe is {size}, and must be from 1 to {limit}");
    Ok(size as usize)
}

pub fn create_channel(verbs: &mut Verbs, context: *mut ibv_context) -> Result<*mut ibv_comp_channel> {
    verbs.contexts.id(context)?;
    let events = EventQueue::new()?;
    let raw = Owned::new(ibv_comp_channel { context, fd: events.fd(), refcnt: 0 });
    verbs
        .channels
        .insert(raw.as_ptr(), Channel { raw, fd: events.fd(), events: Arc::new(Events::new(events)) })
}

pub fn destroy_channel(verbs: &mut Verbs, channel: *mut ibv_comp_channel) -> Result {
    let id = verbs.channels.id(channel)?;
    let users = verbs.channels[id].raw.refcnt;
    ensure!(users == 0, EBUSY, "{users} CQs still use the channel");
    verbs.channels.remove(id).events.close();
    Ok(())
}

pub fn create_cq(
    verbs: &mut Verbs,
    context: *mut ibv_context,
    cqe: c_int,
    cq_context: *mut c_void,
    channel: *mut ibv_comp_channel,
    vector: c_int,
) -> Result<*mut ibv_cq> {
    let (context_id, channel_id) = (verbs.contexts.id(context)?, verbs.channels.optional_id(channel)?);
    let capacity = check_cq_size(verbs, context_id, cqe)?;
    ensure!((0..COMP_VECTORS).contains(&vector), EINVAL, "comp_vector {vector} is not below {COMP_VECTORS}");
    let cq = ibv_cq_ex { context, channel, cq_context, handle: verbs.cqs.next_id()?, cqe, ..zeroed() };
    if let Some(channel) = channel_id {
        let channel = &mut verbs.channels[channel].raw;
        ensure!(channel.context == context, EINVAL, "the channel belongs to another context");
        channel.refcnt += 1;
    }
    let listeners = Listeners {
        channel: channel_id.map(|channel| verbs.channels[channel].events.clone()),
        events: verbs.contexts[context_id].events.clone(),
        timers: verbs.host.timers.clone(),
    };
    let cq =
        Cq::new(RawCq { cq, current: zeroed() }, |handle| CompletionQueue::new(handle, capacity, listeners));
    verbs.cqs.insert(
        cq.handle(),
        CqEntry { cq, context: context_id, channel: channel_id, users: 0, unacknowledged: 0 },
    )
}

pub fn resize_cq(verbs: &mut Verbs, cq: *mut ibv_cq, cqe: c_int) -> Result {
    let entry = &verbs.cqs[verbs.cqs.id(cq)?];
    entry.cq.queue.resize(check_cq_size(verbs, entry.context, cqe)?)?;
    // SAFETY: the CQ is alive, and the field is the provider's.
    unsafe { (*cq).cqe = cqe };
    Ok(())
}

pub fn remove(verbs: &mut Verbs, id: Id) {
    let CqEntry { cq, context, channel, .. } = *verbs.cqs.remove(id);
    verbs.dispatcher.remove_cq(&cq);
    verbs.retract_events(context, cq.handle());
    if let Some(channel) = channel {
        verbs.channels[channel].raw.refcnt -= 1;
        verbs.channels[channel].events.withdraw(|&fired| fired == cq.queue.handle);
    }
}

pub fn destroy_cq(verbs: &mut Verbs, cq: *mut ibv_cq) -> Result {
    let id = verbs.cqs.id(cq)?;
    let CqEntry { users, unacknowledged, .. } = verbs.cqs[id];
    ensure!(users == 0, EBUSY, "{users} queues still use the CQ");
    wait_for_acks(unacknowledged, "ibv_ack_cq_events")?;
    verbs.wait_for_event_acks(cq)?;
    remove(verbs, id);
    Ok(())
}

pub fn channel_fd(verbs: &mut Verbs, channel: *mut ibv_comp_channel) -> Result<RawFd> {
    Ok(verbs.channels.find(channel)?.fd)
}

pub fn take_cq_event(
    verbs: &mut Verbs,
    channel: *mut ibv_comp_channel,
) -> Result<Option<(*mut ibv_cq, *mut c_void)>> {
    let fired =
        verbs.channels.find(channel)?.events.pop().map(std::ptr::with_exposed_provenance_mut::<ibv_cq>);
    Ok(fired.and_then(|cq| verbs.cqs.find(cq).ok()).map(|entry| {
        entry.unacknowledged = entry.unacknowledged.wrapping_add(1);
        // SAFETY: the CQ is alive.
        (entry.cq.handle(), unsafe { (*entry.cq.handle()).cq_context })
    }))
}

pub fn ack_cq_events(verbs: &mut Verbs, cq: *mut ibv_cq, count: u32) -> Result {
    let cq = verbs.cqs.find(cq)?;
    let held = std::mem::take(&mut cq.unacknowledged);
    cq.unacknowledged = held.checked_sub(count).ok_or_else(|| {
        error!(
            EINVAL,
            "{count} events are acknowledged, but only {held} were got: ibv_destroy_cq would hang on a NIC"
        )
    })?;
    Ok(())
}
