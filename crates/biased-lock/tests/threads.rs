//! The lock on real threads, with the real `membarrier`.
#![cfg(not(feature = "loom"))]

use biased_lock::Mutex;

#[test]
fn no_update_is_lost_while_the_bias_moves() {
    let counter = Mutex::new(0_u64);
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                for _ in 0..100 {
                    (0..5000).for_each(|_| *std::hint::black_box(&mut *counter.lock()) += 1);
                    std::thread::yield_now();
                }
            });
        }
    });
    assert_eq!(counter.into_inner(), 3 * 100 * 5000);
}

#[test]
fn a_held_lock_is_refused_to_its_own_thread_in_every_mode() {
    let lock = Mutex::new(());
    for _ in 0..5000 {
        let _held = lock.try_lock().expect("nobody holds it");
        assert!(lock.try_lock().is_none());
    }
}
