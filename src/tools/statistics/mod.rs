//! Counts, sums and trends.

pub mod aggregate;
pub mod trends;

use servicenow::read::{Counted, Counts, MOST_COUNTED};

use crate::Object;
use crate::present::{Gaps, object};

/// Says how counts were obtained, which every result that has them must.
fn describe(counts: &Counts, gaps: &mut Gaps) -> Object {
    match counts.counted {
        Counted::SomeReadable => {
            let why = format!(
                "too low, since reading stopped at {MOST_COUNTED} rows or after thousands that this user may not read; \
                 narrow the filters"
            );
            gaps.add("counts", why);
        }
        Counted::OwnTickets => gaps.only_own_tickets("counts"),
        Counted::ByInstance { unnamed: true } => {
            gaps.add("(unnamed)", "too many small groups to check that this user may see each; narrow the filters");
        }
        Counted::ByInstance { unnamed: false } | Counted::AllReadable => {}
    }
    for field in &counts.withheld {
        gaps.add(field, "withheld from this user in some rows, whose values are left out");
    }
    let how = match counts.counted {
        Counted::ByInstance { .. } => "aggregate; may include rows that you cannot open",
        _ => "readable rows",
    };
    object([("counted", how.into())])
}
