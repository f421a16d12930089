//! Waiting without a thread of our own: spin briefly, then sleep until a descriptor or another
//! waiter has news.

mod futex;
mod hub;
mod member;
mod pace;
mod signal;
mod sys;

pub use hub::{ControlSet, Feed, Hub, Source, Watch};
pub use member::{Events, Member};
pub use pace::{Attempt, Effort, Timeout, earliest, until};
pub use signal::Signal;
pub use sys::epoll;
