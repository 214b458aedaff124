//! That the site file fits the instance.

use servicenow::schema::{self, Additions, Site};
use servicenow::value;

use super::check::Check;
use super::probe::Probe;

pub fn checks(site: &Site) -> Vec<Check> {
    let check = |(table, additions): (&String, &Additions)| {
        let claim = format!("{table} has the fields that the site file names, and takes its defaults");
        let (table, additions) = (table.clone(), additions.clone());
        Check::new(&format!("site_{table}"), &claim, "Correct SNOWGATE_SITE_FILE.", move |p: Probe| {
            let (table, additions) = (table.clone(), additions.clone());
            async move {
                let schema = schema::of(&p, &table).await?;
                additions.fields().try_for_each(|field| schema.field(field).map(drop))?;
                for (field, value) in additions.default_values() {
                    value::stored_value(&p, field, schema.field(field)?.1, &value).await?;
                }
                Ok(true)
            }
        })
    };
    site.0.iter().map(check).collect()
}
