//! Counts, sums and trends.

pub mod aggregate;
pub mod trends;

use servicenow::read::{Counted, MOST_COUNTED};

use crate::Object;
use crate::present::Gaps;

/// Says how counts were obtained, which every result that has them must.
fn describe(counted: &Counted, result: &mut Object, gaps: &mut Gaps) {
    let how = match counted {
        Counted::ByInstance(sample) if sample.is_whole => "aggregate",
        Counted::ByInstance(_) => "aggregate; may include rows that you cannot open",
        Counted::ByReading(_) => "readable rows",
    };
    result.insert("counted".into(), how.into());
    if matches!(counted, Counted::ByReading(false)) {
        let why = format!("only the first {MOST_COUNTED} rows were read, so counts are too low; narrow the filters");
        gaps.add("counts", why);
    }
}
