//! A thread is refused `membarrier` while others have the bias. That changes the whole process, so this test
//! has one to itself.
#![cfg(not(feature = "loom"))]

use std::sync::Barrier;

use biased_lock::{Mutex, has_heavy_fence};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

const TURNS: u64 = 200_000;

fn refuse_membarrier_to_this_thread() {
    let calls = [(libc::SYS_membarrier, Vec::new())].into();
    let machine = std::env::consts::ARCH.try_into().unwrap();
    let filter =
        SeccompFilter::new(calls, SeccompAction::Allow, SeccompAction::Errno(libc::EPERM as u32), machine);
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
}

fn count(counter: &Mutex<u64>) {
    (0..TURNS).for_each(|_| *std::hint::black_box(&mut *counter.lock()) += 1);
}

#[test]
fn the_locks_go_on_without_a_bias() {
    let (shared, untouched) = (Mutex::new(0), Mutex::new(0));
    count(&shared);
    count(&untouched);
    assert!(shared.lock_if_biased().is_some() && untouched.lock_if_biased().is_some());
    let start = Barrier::new(2);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            refuse_membarrier_to_this_thread();
            start.wait();
            count(&shared);
        });
        start.wait();
        count(&shared);
    });
    assert_eq!(*shared.lock(), 3 * TURNS);
    assert!(!has_heavy_fence());
    assert!(untouched.lock_if_biased().is_none());
    count(&untouched);
    assert!(untouched.lock_if_biased().is_none());
}
