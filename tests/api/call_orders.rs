//! Two whole sessions with tiny windows and queues, stepped by one thread in seeded random orders.
//!
//! The embedded device carries out traffic within a process before a call returns, so nothing here depends on
//! time: if a bounded number of calls does not finish the work, it is a deadlock.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rdmakit::{Access, Conn, ErrorKind, Listener, Loan, Op, Options, Outcome, Region, Remote, Timeout};

const FRAME: usize = 64;
const LONGEST: usize = 700;
const PATIENCE: Timeout = Timeout::After(std::time::Duration::from_secs(60));

fn message(len: usize) -> Vec<u8> {
    (0..len).map(|index| index as u8).collect()
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Send(usize),
    Post(usize),
    /// An empty write with immediate, which costs a credit and has no header to return any in.
    Notify,
    Receive,
    Poll,
    Borrow,
    Release,
}

struct End<'a> {
    conn: &'a Conn,
    source: Region,
    loan: Option<Loan<'a>>,
    sent: Vec<Vec<u8>>,
    received: Vec<Vec<u8>>,
    /// Posted and not yet completed.
    pending: usize,
    notices_sent: usize,
    notices_received: usize,
}

/// None if the call would block, or could never go at once.
fn at_once<T>(outcome: rdmakit::Result<T>) -> Option<T> {
    outcome
        .inspect_err(|it| assert!(matches!(it.kind(), ErrorKind::TimedOut | ErrorKind::MessageSize), "{it}"))
        .ok()
}

impl<'a> End<'a> {
    fn new(conn: &'a Conn) -> Self {
        let mut source = conn.domain().unwrap().alloc(2 * LONGEST, Access::empty()).unwrap();
        source.write_at(0, &message(2 * LONGEST)).unwrap();
        let (sent, received) = Default::default();
        Self { conn, source, loan: None, sent, received, pending: 0, notices_sent: 0, notices_received: 0 }
    }

    fn post(&mut self, op: Op) -> bool {
        let is_taken = at_once(self.conn.post([(0, op)])).is_some();
        self.pending += usize::from(is_taken);
        is_taken
    }

    fn step(&mut self, step: Step) {
        let (mut buffer, start) = ([0; LONGEST], self.sent.len() % LONGEST);
        let next = |len: usize| message(start + len).split_off(start);
        match step {
            Step::Send(len) => {
                self.sent.extend(at_once(self.conn.send(&next(len), Timeout::NOW)).map(|()| next(len)))
            }
            Step::Post(len) => {
                let is_taken = self.post(Op::Send { data: self.source.local(start..start + len).unwrap() });
                self.sent.extend(is_taken.then(|| next(len)));
            }
            Step::Notify => {
                let (data, to) = (self.source.local(0..0).unwrap(), Remote::new(0, 0, 0));
                self.notices_sent +=
                    usize::from(self.post(Op::Write { data, to, offset: 0, immediate: Some(1) }));
            }
            Step::Receive => {
                let len = at_once(self.conn.recv(&mut buffer, Timeout::NOW));
                self.received.extend(len.map(|len| buffer[..len].to_vec()));
            }
            Step::Poll => {
                let mut outcomes = Vec::new();
                at_once(self.conn.poll(&mut outcomes, 2, Timeout::NOW));
                for outcome in outcomes {
                    match outcome {
                        Outcome::Completed { result, .. } => self.pending -= result.map(|_| 1).unwrap(),
                        Outcome::Notified { .. } => self.notices_received += 1,
                        other => panic!("{other:?}"),
                    }
                }
            }
            Step::Borrow if self.loan.is_none() => {
                self.loan = at_once(self.conn.borrow(3, Timeout::NOW));
                self.received.extend(self.loan.iter().flat_map(Loan::iter).map(<[u8]>::to_vec));
            }
            Step::Borrow => {}
            Step::Release => self.loan = None,
        }
    }
}

fn connect(depths: [(u32, u32); 2], backlog_limit: usize, close_timeout: Timeout) -> [Conn; 2] {
    let [caller, listener] = depths.map(|(window, send_depth)| Options {
        device: Some("soft".into()),
        recv_depth: Some(window),
        send_depth,
        buffer_size: FRAME as u32,
        backlog_limit,
        connect_timeout: PATIENCE,
        close_timeout,
        keepalive: None,
        ..Options::default()
    });
    let listener = Listener::bind("127.0.0.1:0", &listener).unwrap();
    let address = format!("127.0.0.1:{}", listener.port().unwrap());
    std::thread::scope(|scope| {
        let accepted = scope.spawn(|| listener.accept(PATIENCE).unwrap());
        [Conn::connect(&address, &caller).unwrap(), accepted.join().unwrap()]
    })
}

/// Repeats some steps on both ends until `is_done`.
fn reaches(ends: &mut [End<'_>; 2], steps: &[Step], is_done: impl Fn(&End<'_>, &End<'_>) -> bool) -> bool {
    (0..3000).any(|_| {
        steps.iter().for_each(|&step| ends.iter_mut().for_each(|end| end.step(step)));
        is_done(&ends[0], &ends[1]) && is_done(&ends[1], &ends[0])
    })
}

fn steps() -> impl Strategy<Value = Vec<(bool, Step)>> {
    let len = || prop_oneof![0..20usize, 0..LONGEST];
    let others = vec![Step::Notify, Step::Receive, Step::Poll, Step::Poll, Step::Borrow, Step::Release];
    let step =
        prop_oneof![len().prop_map(Step::Send), len().prop_map(Step::Post), prop::sample::select(others)];
    prop::collection::vec((any::<bool>(), step), 0..200)
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(7471), failure_persistence: None, ..Config::default() })]

    /// The windows are mostly full both ways, and a loan may never end.
    #[test]
    fn no_order_of_calls_deadlocks(
        depths in prop::array::uniform2((2..7u32, 4..9u32)),
        backlog_limit in prop::sample::select(vec![0, 300, 1 << 20]),
        steps in steps(),
    ) {
        let conns = connect(depths, backlog_limit, Timeout::NOW);
        let mut ends = conns.each_ref().map(End::new);
        steps.into_iter().for_each(|(side, step)| ends[usize::from(side)].step(step));
        if backlog_limit == 1 << 20 {
            // Whoever finishes first goes on to read, which frees the other.
            let has_one_finished = |a: &End<'_>, b: &End<'_>| a.pending == 0 || b.pending == 0;
            prop_assert!(reaches(&mut ends, &[Step::Poll], has_one_finished), "deadlock before reading");
        }
        let is_delivered = |from: &End<'_>, to: &End<'_>| {
            from.pending == 0 && from.sent.len() == to.received.len() && from.notices_sent == to.notices_received
        };
        prop_assert!(reaches(&mut ends, &[Step::Poll, Step::Receive], is_delivered), "deadlock");
        prop_assert_eq!((&ends[0].sent, &ends[1].sent), (&ends[1].received, &ends[0].received));
    }

    /// A close costs no credit, so it finds a buffer behind any number of unread frames and credits.
    #[test]
    fn a_close_passes_full_windows(depths in prop::array::uniform2((2..7u32, 4..9u32)), steps in steps()) {
        let conns = connect(depths, 0, PATIENCE);
        let mut ends = conns.each_ref().map(End::new);
        let unposted = steps.into_iter().filter(|(_, step)| !matches!(step, Step::Post(_) | Step::Notify));
        unposted.for_each(|(side, step)| ends[usize::from(side)].step(step));
        for end in &mut ends {
            (0..20).for_each(|_| end.step(Step::Send(1)));
        }
        let (sent, mut received) = (ends[0].sent.clone(), ends[1].received.clone());
        drop(ends);
        let [closer, reader] = conns;
        prop_assert_eq!(closer.close(), Ok(()));
        let mut buffer = [0; LONGEST];
        let end = loop {
            match reader.recv(&mut buffer, PATIENCE) {
                Ok(len) => received.push(buffer[..len].to_vec()),
                Err(end) => break end,
            }
        };
        prop_assert_eq!((end.kind(), received), (ErrorKind::Closed, sent));
    }
}
