//! Text, tables and JSON on stdout, and complaints on stderr.

use std::fmt::Display;
use std::io::Write;

use comfy_table::{Table, presets};
use serde::Serialize;

use crate::failure::Failure;

#[derive(clap::Args, Clone, Copy)]
pub struct Format {
    /// Print JSON, one object a line
    #[arg(long)]
    pub json: bool,
}

impl Format {
    /// Prints one report, or one line of a longer one.
    pub fn print(self, report: &(impl Serialize + Display)) -> Result<(), Failure> {
        if self.json { print_json(report) } else { print(report) }
    }

    /// Runs a subcommand. A reader of JSON gets its failure in that form too.
    pub fn reporting(self, exec: impl FnOnce() -> Result<u8, Failure>) -> Result<u8, Failure> {
        exec().inspect_err(|failure| {
            if self.json {
                // The failure is about to go to stderr in any case.
                let _ = print_json(failure);
            }
        })
    }
}

/// Colours reach only a terminal.
pub fn print(text: impl Display) -> Result<(), Failure> {
    writeln!(anstream::stdout().lock(), "{text}")
        .map_err(|cause| Failure::failed(format!("cannot write the output: {cause}")))
}

fn print_json(report: &impl Serialize) -> Result<(), Failure> {
    print(serde_json::to_string(report).expect("reports have only text keys"))
}

pub fn complain(text: impl Display) {
    // There is nowhere to report that stderr has failed.
    let _ = writeln!(std::io::stderr(), "rdmakit: {text}");
}

/// Columns with no rules between them.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// Cells of a table that is printed as it grows, so that its widths are fixed.
pub fn cells(texts: impl IntoIterator<Item: Display>) -> String {
    texts.into_iter().map(|text| format!(" {text:>9}")).collect()
}
