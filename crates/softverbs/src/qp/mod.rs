//! Queue pairs. Each is a requester, which sends what is posted to it, and a responder, which executes what its
//! peer sends. The two have a lock each, and join a queue to a transport.

pub mod host;
pub mod pair;
pub mod requester;
pub mod responder;
