//! Compiles the clock of `benches/measure`.

const MEASURE: &str = "../../benches/measure";

fn main() {
    println!("cargo::rerun-if-changed={MEASURE}");
    cc::Build::new().file(format!("{MEASURE}/timing.c")).include("../../include").compile("timing");
}
