//! Behaviour that differs between instances, or that public material leaves open.

use std::time::Duration;

/// Each default is the behaviour most often reported.
#[derive(Debug, Clone, Copy, Default)]
pub struct Switches {
    /// Added to every request.
    pub latency: Duration,
    /// A bad term gives no rows instead of being dropped, as with `glide.invalid_query.returns_no_rows`.
    pub invalid_query_returns_no_rows: bool,
    pub query_denial: QueryDenial,
    pub aggregate: Aggregate,
    /// A table that none of the user's roles can read answers with no rows instead of 403.
    pub closed_tables_look_empty: bool,
    /// An insert gets a fresh sys_id whatever its body says.
    pub ignore_supplied_sys_id: bool,
    /// The status (400, 401 or 403) with which `ui/meta` refuses everyone.
    pub ui_meta_denied: Option<u16>,
    /// Likewise for `ui/user/current_user`.
    pub current_user_denied: Option<u16>,
    /// Likewise for `doc/table/schema`.
    pub table_list_denied: Option<u16>,
    /// Likewise for the CMDB Instance and Meta APIs.
    pub cmdb_api_denied: Option<u16>,
    /// The reply to a write shows journals as empty.
    pub no_journals_in_echo: bool,
    /// No table has a text index, so a text search is a bad term.
    pub no_text_index: bool,
    /// `ir_query_score` is an unknown field, and a text search has no order of relevance.
    pub no_query_score: bool,
    pub no_total_count: bool,
    /// Empty fields have no `display_value` key.
    pub no_empty_display_value: bool,
    /// Basic auth is refused to users without the role `snc_basic_auth_api_access`.
    pub basic_auth_restricted: bool,
    pub password_grant_disabled: bool,
    pub no_refresh_for_public_clients: bool,
    /// Overrides every OAuth client's lifespan of access tokens.
    pub access_token_seconds: Option<u32>,
    /// A batch leaves the items past this many unserviced, as if it had run out of time.
    pub batch_items_serviced: Option<usize>,
    /// Script fields are skipped for users without `snc_required_script_writer_permission`, admins included.
    pub script_writer_role_required: bool,
    /// The status with which the route from a credential to a UI session refuses everyone.
    pub ui_session_denied: Option<u16>,
    /// The application picker saves its choice as a preference, and not just for the session.
    pub picker_saves_application: bool,
    /// The CI/CD API has no route for running one test.
    pub no_single_test_api: bool,
    /// Tests, previews, commits and back-outs stay running until this is turned off.
    pub jobs_paused: bool,
}

/// What filtering or sorting on a field does when the user may not query it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum QueryDenial {
    #[default]
    Forbidden,
    NoRows,
    DropTerm,
}

/// How the Aggregate API treats rows that the user cannot read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Aggregate {
    #[default]
    CountsHidden,
    /// 403 when any matching row is hidden.
    ForbiddenIfHidden,
    /// 403 always.
    Forbidden,
}
