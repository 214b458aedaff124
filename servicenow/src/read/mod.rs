//! Reading records: one by its name, a page of many, or their count. All give only what the user can read.

mod aggregate;
mod by_name;
mod count;
mod empty;
mod identify;
mod locate;
mod locator;
mod own_tickets;
mod paging;
mod position;
mod row;
mod table;
mod visit;

pub use self::aggregate::{Group, Key, Measure, stats};
pub use self::by_name::{EarlyPage, by_name, page_pointing_to};
pub use self::count::{Counted, Counting, Counts, count, groupable};
pub(crate) use self::empty::reference_key;
pub use self::empty::{confirm_empty, is_text_indexed};
pub use self::identify::{Identified, identify};
pub(crate) use self::locate::find_labelled;
pub use self::locate::{Among, Named, find, find_named};
pub use self::locator::{Locator, locator};
pub use self::paging::{LONGEST_HIDDEN_RUN, Page, Rest, page, scan};
pub use self::position::Position;
pub use self::row::{Cell, Row};
pub(crate) use self::table::field_list;
pub use self::table::{
    BOTH_VALUES, IDS_PER_QUERY, Rows, Select, containing, plain_words, rows, rows_for, search, withheld_matches,
};
pub use self::visit::{Visited, each};
