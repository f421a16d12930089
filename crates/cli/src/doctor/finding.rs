//! The outcome of one check.

use std::fmt::{self, Display, Formatter};

use anstyle::AnsiColor;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Ok,
    /// Connections work in spite of it.
    Warning,
    Problem,
}

#[derive(Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub verdict: Verdict,
    pub detail: String,
    pub remedy: Option<String>,
    /// Shell lines that carry the remedy out.
    pub commands: Vec<String>,
}

impl Finding {
    pub fn ok(check: &'static str, detail: String) -> Self {
        Self { check, verdict: Verdict::Ok, detail, remedy: None, commands: Vec::new() }
    }

    pub fn new(check: &'static str, verdict: Verdict, detail: String, remedy: impl Into<String>) -> Self {
        Self { verdict, remedy: Some(remedy.into()), ..Self::ok(check, detail) }
    }

    /// From an error of the library, which has the form "cause; remedy" or "cause. Remedy" if it knows one.
    pub fn from_error(check: &'static str, verdict: Verdict, error: impl Display) -> Self {
        const OTHERWISE: &str =
            "run this again with RDMAKIT_LOG=debug, and look for the driver's errors in dmesg";
        Self::from_error_or(check, verdict, error, OTHERWISE)
    }

    /// From an error of the library, with a remedy for the case that it names none.
    pub fn from_error_or(
        check: &'static str,
        verdict: Verdict,
        error: impl Display,
        otherwise: &str,
    ) -> Self {
        let text = error.to_string();
        let (cause, remedy) = text.split_once(". ").or(text.split_once("; ")).unwrap_or((&text, otherwise));
        Self::new(check, verdict, cause.to_owned(), remedy)
    }
}

impl Display for Finding {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let (word, colour) = match self.verdict {
            Verdict::Ok => ("ok", AnsiColor::Green),
            Verdict::Warning => ("warning", AnsiColor::Yellow),
            Verdict::Problem => ("PROBLEM", AnsiColor::Red),
        };
        let style = colour.on_default().bold();
        write!(out, "{style}{word:9}{style:#}{:12}{}", self.check, self.detail)?;
        self.remedy.iter().try_for_each(|remedy| write!(out, "\n{:9}{:12}{remedy}", "", "  remedy"))?;
        self.commands.iter().try_for_each(|command| write!(out, "\n{:23}{command}", ""))
    }
}
