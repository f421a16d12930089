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
    assert_eq!(*counter.lock(), 3 * 100 * 5000);
}

#[test]
fn the_bias_is_earned_and_lets_its_thread_in_only_once() {
    let lock = Mutex::new(());
    assert!(lock.lock_if_biased().is_none());
    (0..5000).for_each(|_| drop(lock.lock()));
    let _held = lock.lock_if_biased().expect("so many turns earn the bias");
    assert!(lock.lock_if_biased().is_none());
}

#[test]
fn trying_fails_only_while_the_lock_is_held() {
    static LOCK: Mutex<()> = Mutex::new(());
    let another_thread_gets_it = || std::thread::spawn(|| LOCK.try_lock().is_some()).join().unwrap();
    for turns in [0, 5000] {
        (0..turns).for_each(|_| drop(LOCK.lock()));
        let held = LOCK.lock();
        assert!(LOCK.try_lock().is_none());
        assert!(!another_thread_gets_it());
        drop(held);
        assert_eq!(LOCK.lock_if_biased().is_some(), turns > 0);
        assert!(another_thread_gets_it());
    }
}
