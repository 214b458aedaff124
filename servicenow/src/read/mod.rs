//! Reading records: one by its name, a page of many, or their count.

mod aggregate;
mod empty;
mod locate;
mod paging;
mod row;
mod table;

pub use self::aggregate::{Counted, Group, Key, MOST_COUNTED, Measure, groupable, sample, stats, trust_or_tally};
pub(crate) use self::empty::trust_for_now;
pub use self::empty::{confirm_empty, is_text_indexed};
pub use self::locate::{Locator, Named, find, find_named, locator};
pub use self::paging::{Cursor, Position, page, scan};
pub use self::row::{Cell, Row};
pub use self::table::{
    BOTH_VALUES, IDS_PER_QUERY, Rows, Select, containing, escape, field_list, rows, rows_for, search, within_length,
};
