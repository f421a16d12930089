//! Fuzz targets for what a broken peer process can send. It may fail its connections and do nothing else.
//! `make fuzz` steers the targets by coverage, and `cargo test` feeds them seeded noise.

mod control;
mod packets;
pub(crate) mod rig;

pub use control::control;
pub use packets::records;

#[cfg(test)]
mod tests {
    use arbitrary::Unstructured;
    use proptest::prelude::*;
    use proptest::strategy::ValueTree;
    use proptest::test_runner::{Config, RngSeed, TestRunner};

    use super::*;

    #[test]
    fn no_record_panics_or_leaves_its_region() {
        let (mut runner, noise) = (TestRunner::deterministic(), prop::collection::vec(any::<u8>(), 600));
        let inputs = (0..500).map(|_| noise.new_tree(&mut runner).unwrap().current());
        let reached = inputs.filter(|bytes| records(&mut Unstructured::new(bytes)).unwrap());
        assert!(reached.count() >= 10, "too few records get past the first checks");
    }

    proptest! {
        #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn no_control_message_panics_or_leaves_anything_behind(bytes in prop::collection::vec(any::<u8>(), 300)) {
            let _ = control(&mut Unstructured::new(&bytes));
        }
    }
}
