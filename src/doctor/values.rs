//! How we assume that the instance writes values.

use servicenow::read::Row;
use servicenow::value::clock::{self, ZoneSource};
use servicenow::value::journal;

use super::check::{Check, REPORT, untested};
use super::probe::Probe;
use crate::tools::Toolset;

pub fn checks() -> Vec<Check> {
    vec![
        Check::new("both_values", "A field comes with its stored value and its label", REPORT, async |p: Probe| {
            Ok(p.incident()
                .await?
                .get("state")
                .is_some_and(|state| state.value.parse::<i64>().is_ok() && !state.display.is_empty()))
        }),
        Check::new(
            "dot_walk",
            "A field read through a reference comes under its dotted name",
            REPORT,
            async |p: Probe| {
                let called: Vec<_> =
                    p.sample().await?.into_iter().filter(|row| !row.value("caller_id").is_empty()).collect();
                if called.is_empty() {
                    return Err(untested("it needs an incident with a caller"));
                }
                Ok(called.iter().any(|row| !row.value("caller_id.name").is_empty()))
            },
        ),
        Check::new(
            "time_zone",
            "The user's time zone is known, and explains how times are displayed",
            "Times that are typed without a zone, and those of notes, may be off. Set the time zone in the user's \
             profile.",
            async |p: Probe| {
                let (identity, rows) = (p.identity().await?, p.sample().await?);
                let explained = |row: &Row| {
                    let created = row.get("sys_created_on");
                    created.is_none_or(|cell| {
                        clock::stored(cell.value).is_some_and(|at| identity.clock.readings(cell.display).contains(&at))
                    })
                };
                Ok(identity.clock.source != ZoneSource::Unknown && rows.iter().all(explained))
            },
        )
        .optional(),
        Check::new(
            "journal_format",
            "Notes come as entries, each with its time and author",
            REPORT,
            async |p: Probe| {
                let (identity, rows) = (p.identity().await?, p.sample().await?);
                let fields = rows.iter().flat_map(|row| ["comments", "work_notes"].map(|field| (row, field)));
                let entries: Vec<_> =
                    fields.flat_map(|(row, field)| journal::entries(row, field, &identity.clock)).collect();
                if entries.is_empty() {
                    return Err(untested("it needs an incident with a note"));
                }
                Ok(entries.iter().all(|entry| !entry.shown.is_empty()))
            },
        ),
        Check::new(
            "priority_matrix",
            "An incident's priority follows from impact and urgency, as shipped",
            "This site has its own matrix, so advice on which impact and urgency give a priority may be off. Results \
             show the stored priority.",
            async |p: Probe| {
                let follows = |row: &&Row| {
                    let [impact, urgency, priority] =
                        ["impact", "urgency", "priority"].map(|field| row.value(field).parse::<i64>().ok());
                    impact.zip(urgency).map(|(impact, urgency)| impact + urgency - 1) == priority
                };
                // Imports bypass the matrix, so a few incidents may differ anywhere.
                let rows = p.sample().await?;
                Ok(rows.iter().filter(follows).count() * 5 >= rows.len() * 4)
            },
        )
        .optional()
        .only(Toolset::Itsm),
    ]
}
