//! Compiles the timing loops of `make bench` into the command.

const MEASURE: &str = "../../benches/measure";
const INCLUDE: &str = "../../include";
const LINK: &str = "src/traffic/link.c";

fn main() {
    for input in [MEASURE, INCLUDE, LINK] {
        println!("cargo::rerun-if-changed={input}");
    }
    cc::Build::new()
        .files(
            ["messages", "transfers", "payload", "timing", "cpus"].map(|name| format!("{MEASURE}/{name}.c")),
        )
        .file(LINK)
        .includes([MEASURE, INCLUDE])
        .define("_GNU_SOURCE", None)
        // A failure unwinds through these frames, and must run their cleanups.
        .flag("-fexceptions")
        .compile("measure");
}
