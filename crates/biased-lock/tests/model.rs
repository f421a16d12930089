//! Explores the lock's interleavings: `cargo test -p biased-lock --features loom --test model`.

use biased_lock::Mutex;
use loom::cell::UnsafeCell;
use loom::sync::Arc;

/// loom fails the test if two accesses to the cell are not ordered.
type Counter = Mutex<UnsafeCell<u32>>;

fn bump(cell: &UnsafeCell<u32>) -> u32 {
    // SAFETY: the caller holds the lock, which is what the model checks.
    cell.with_mut(|count| unsafe {
        *count += 1;
        *count
    })
}

fn bump_times(counter: &Counter, times: u32) -> u32 {
    (0..times).map(|_| bump(&counter.lock())).count() as u32
}

/// Runs `rival` against a thread that has the bias and keeps using the lock.
fn against_the_owner(rival: fn(&Counter) -> u32) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(move || {
        let counter = Arc::new(Counter::new(UnsafeCell::new(0)));
        let mut bumps = bump_times(&counter, 2);
        let theirs = counter.clone();
        let rival = loom::thread::spawn(move || rival(&theirs));
        bumps += bump_times(&counter, 2);
        bumps += rival.join().unwrap();
        assert_eq!(bump(&counter.lock()), bumps + 1);
    });
}

#[test]
fn revocation_excludes_the_owner() {
    against_the_owner(|counter| bump_times(counter, 1));
}

#[test]
fn the_bias_moves_to_another_thread() {
    against_the_owner(|counter| bump_times(counter, 3));
}

#[test]
fn the_quick_case_alone_excludes_the_owner() {
    against_the_owner(|counter| {
        bump_times(counter, 2) + counter.lock_if_biased().map(|it| bump(&it)).iter().count() as u32
    });
}

#[test]
fn trying_excludes_the_owner() {
    against_the_owner(|counter| (0..2).filter_map(|_| counter.try_lock().map(|it| bump(&it))).count() as u32);
}
