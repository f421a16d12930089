//! Polls of a CQ that several queue pairs share. No thread runs, so each step happens in the order written.

use std::mem::MaybeUninit;

use rdma_sys::*;

use crate::ffi::zeroed;
use crate::fuzz::rig::{End, new_fabric, serve_sockets};
use crate::queue::request::Request;
use crate::queue::round::Round;

/// Posts an empty send, if its queue has room.
fn send(end: &End) {
    let wr = ibv_send_wr { opcode: ibv_wr_opcode::IBV_WR_SEND, ..zeroed() };
    // SAFETY: the request names no memory.
    let _ = end
        .qp
        .send(&mut Round::new(), |requester, round| requester.post(unsafe { Request::new(&wr, &[]) }, round));
}

fn post_receive(end: &End, wr_id: u64) -> bool {
    end.qp.receive(&mut Round::new(), |responder, _| responder.post(wr_id, &[])).is_ok()
}

/// Polls for up to `room` completions, posts their receives again, and says whether a send's was among them.
fn poll(ends: &[End], room: usize) -> bool {
    let mut out = [const { MaybeUninit::<ibv_wc>::uninit() }; 12];
    let taken = ends[0].process.dispatcher.poll(&ends[0].cq, &mut out[..room]);
    // SAFETY: the poll has written that many.
    let completions = unsafe { out[..taken].assume_init_ref() };
    let receives = completions.iter().filter(|wc| wc.opcode == ibv_wc_opcode::IBV_WC_RECV);
    receives.filter(|wc| post_receive(&ends[wc.wr_id as usize], wc.wr_id)).count() < taken
}

/// Whether sends complete within 100 polls, while each of three peers sends so many messages for each poll.
fn sends_complete(room: usize, messages: [usize; 3]) -> bool {
    let fabric = new_fabric();
    let [ours, theirs] = [(); 2].map(|()| {
        let first = End::new(&fabric, ibv_qp_type::IBV_QPT_RC, 1000);
        [first.sibling(), first.sibling(), first]
    });
    for (wr_id, (our, their)) in (0..).zip(ours.iter().zip(&theirs)) {
        our.connect(their);
        their.connect(our);
        while post_receive(our, wr_id) && post_receive(their, wr_id) {}
    }
    serve_sockets(&[&ours[0].process, &theirs[0].process]);
    let step = |messages: [usize; 3]| {
        theirs.iter().zip(messages).for_each(|(their, count)| (0..count).for_each(|_| send(their)));
        poll(&theirs, 12);
        poll(&ours, room)
    };
    let completes = |_| {
        send(&ours[0]);
        (0..100).any(|_| step(messages))
    };
    // A lull empties the CQ, so that messages go straight to the program's array. Its length shifts their rhythm.
    (30..34).all(|lull| (0..lull).all(|_| !step([0; 3])) && (0..4).all(completes))
}

#[test]
fn a_steady_flow_of_messages_does_not_starve_a_sends_completion() {
    for room in 2..=4 {
        for pattern in 0..64 {
            let messages = [pattern % 4, pattern / 4 % 4, pattern / 16];
            assert!(sends_complete(room, messages), "room for {room}, and {messages:?} messages");
        }
    }
}
