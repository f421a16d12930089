//! Who does the work that arrives: a thread that polls a CQ, or else the progress thread.

pub mod dispatcher;
pub mod pace;
pub mod watchlist;
