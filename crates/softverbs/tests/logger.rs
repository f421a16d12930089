//! The device calls the program's logger, which may do anything.

struct Panicking;

impl log::Log for Panicking {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, _: &log::Record<'_>) {
        panic!("this logger always panics");
    }

    fn flush(&self) {}
}

#[test]
fn a_loggers_panic_does_not_leave_a_call() {
    log::set_logger(&Panicking).unwrap();
    log::set_max_level(log::LevelFilter::Debug);
    // SAFETY: a null handle is refused, and explained.
    assert_eq!(unsafe { softverbs::abi::ibv_dealloc_pd(std::ptr::null_mut()) }, libc::EINVAL);
}
