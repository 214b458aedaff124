//! Creating what takes several records or a knowledge of the platform's naming: a table, a field with its choices, an
//! application, an ACL with its roles, and a scripted REST API with a resource. Each call can be repeated, and then
//! adds only what is missing.

mod acl;
mod application;
mod family;
mod rest_api;
mod table;

use futures::future::join_all;
use servicenow::error::Result;
use servicenow::read::Row;
use servicenow::schema;

use crate::update_sets::destination::Destinations;
use crate::{Class, Effect, Tool};

pub fn tools() -> Vec<Tool> {
    const CODE: Effect = Effect::Add(&[Class::Code]);
    vec![
        Tool::write("create_application", "Create a scoped application.", CODE, application::create_application),
        Tool::write(
            "create_table",
            "Create a table. Its name gets the prefix of its scope.",
            CODE,
            table::create_table,
        ),
        Tool::write(
            "create_field",
            "Add a field to a table, with its choices. For a field that exists, adds the missing choices.",
            CODE,
            table::create_field,
        ),
        Tool::write(
            "create_acl",
            "Create an ACL that allows an operation, with its roles.",
            Effect::Add(&[Class::Rights]),
            acl::create_acl,
        ),
        Tool::write(
            "create_rest_api",
            "Create a scripted REST API with one resource, or add the resource to the API of that name.",
            CODE,
            rest_api::create_rest_api,
        ),
    ]
}

/// The named application, or else the user's current one. What a write to these `tables` will need is read beside it.
async fn application(destinations: &Destinations<'_>, typed: Option<&str>, tables: &[&str]) -> Result<Row> {
    let update_set = async {
        match typed {
            Some(_) => destinations.current_application().await.map(drop),
            None => destinations.of(None).await.map(drop),
        }
    };
    let schemas = join_all(tables.iter().map(|table| schema::of(destinations.session, table)));
    let (application, ..) = futures::join!(destinations.application(typed), update_set, schemas);
    application.map_err(|error| error.about("scope"))
}

/// `Due date` becomes `due_date`.
fn slug(label: &str) -> String {
    let folded = servicenow::text::fold(label);
    let words = folded.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_")
}
