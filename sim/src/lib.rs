//! A ServiceNow stand-in for the demo, the tests and the benchmarks.
//!
//! It is as awkward as a real instance on purpose: it drops query terms that it does not understand, cuts a page
//! before it applies ACLs, and skips fields of a write without a word. [`Sim`] starts one and steers it.
//!
//! A request passes `server` (faults, log), `auth` and `api`, which reads through `query`, `acl` and `render`, and
//! changes the `store` through `write`. `seed` fills the store from the files in `data/`.

mod acl;
mod api;
mod auth;
mod clock;
mod context;
mod faults;
mod handle;
mod http;
mod instance;
mod log;
mod number;
mod process;
mod query;
mod render;
mod script;
mod seed;
mod sent;
mod server;
mod store;
mod switches;
mod tab;
mod user;
mod write;
mod xml;

pub use faults::{Fault, Injection};
pub use handle::{Options, Sim};
pub use http::Reply;
pub use log::{Logged, round_trips};
pub use seed::{DEMO_USERS, Planted, Profile, Scale};
pub use switches::{Aggregate, ProblemMoves, QueryDenial, Switches};
pub use tab::{Tab, TabSwitches, Verdict};
