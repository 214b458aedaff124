//! Sending the files that have changed, as one plan that passes the gates of each write in it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use servicenow::digest::{Digest, sha256};
use servicenow::error::{Code, Error, Result};
use servicenow::session::Session;
use servicenow::text::is_marked;
use servicenow::write::{self, Claim, Comparison as Compared, Given, Outcome, Steps, Update, Writer};

use super::compare::{Comparison, Standing, has_changed, wanted};
use super::remote::{self, Record, revision};
use super::{Checkout, is_within};
use crate::Object;
use crate::gates::Class;
use crate::present::{diff, lean, object};
use crate::tools::dev::checks::Draft;
use crate::tools::shared::{Touched, classes_of};
use crate::tools::update_sets::capture::{Saved, Tracked};
use crate::tools::update_sets::destination::Destinations;
use crate::tools::{Action, Context, Effect, Plan, Progress, Target, Tool, Toolset};

pub static PUSH: LazyLock<Tool> = LazyLock::new(|| {
    let effect = Effect::Change(&[Class::Code, Class::Rights]);
    Tool::write("push", "Send a folder's changed scripts.", effect, plan).listed_in(Toolset::Records)
});

#[derive(Deserialize, JsonSchema)]
struct Args {
    folder: PathBuf,
    paths: Option<Vec<String>>,
}

/// The changed files of one record.
struct Edit {
    sys_id: String,
    record: Record,
    files: Vec<Comparison>,
}

async fn plan(cx: Context, args: Args) -> Result<Plan> {
    let checkout = Checkout::open(&args.folder)?;
    checkout.require_instance(cx.instance())?;
    let edits = edits(&cx, &checkout, &args.paths.unwrap_or_default()).await?;
    let (mut classes, mut changes, mut unchecked) = (BTreeSet::new(), Object::new(), Vec::new());
    let mut scopes = BTreeMap::new();
    for edit in &edits {
        cx.restart_deadline();
        let (table, row) = (&edit.record.table, &edit.record.row);
        for file in &edit.files {
            let value = [(file.field.clone(), text_of(file).to_owned())];
            let draft = Draft::new(&cx, table, Some(row), edit.scope(), value).await?;
            unchecked.extend(draft.check().await.map_err(|error| error.about(&file.path))?.unchecked);
            changes.insert(file.path.clone(), change(file).into());
        }
        classes.extend(classes_of(&cx, table, Touched::fields(&edit.fields()).of(&edit.sys_id)).await?);
        scopes.insert(edit.scope(), table);
    }
    let mut preview = object([("push", changes.into())]);
    let (mut places, mut warnings) = (Vec::new(), Value::Null);
    let destinations = Destinations::new(&cx);
    for (scope, table) in scopes {
        let mut place = Object::new();
        destinations.place(table, scope).await?.describe(&mut place);
        warnings = place.shift_remove("warnings").unwrap_or(warnings);
        places.extend(Some(place).filter(|place| !place.is_empty()));
    }
    preview.extend(lean(json!({"into": places, "warnings": warnings, "unchecked": unchecked})));

    let texts = edits.iter().flat_map(|edit| &edit.files).flat_map(|file| [&file.path, text_of(file)]);
    let basis = Digest::of(texts).hex(16).into();
    let target = Target {
        table: edits
            .iter()
            .map(|edit| edit.record.table.as_str())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect::<Vec<_>>()
            .join(","),
        record: edits.iter().map(|edit| edit.sys_id.as_str()).collect::<Vec<_>>().join(","),
        fields: edits.iter().flat_map(Edit::fields).collect::<BTreeSet<_>>().into_iter().collect(),
    };
    let action = if edits.is_empty() {
        let why = "No file differs from its record, so nothing was written.";
        Action::AlreadyDone(write::found_earlier(Compared::default(), Object::new(), why))
    } else {
        let report = cx.reporter();
        Action::steps(Claim::default(), move |writer| send_all(writer, checkout, edits, report))
    };
    Ok(Plan { classes: classes.into_iter().collect(), target, preview, basis, action })
}

fn text_of(file: &Comparison) -> &str {
    file.local.as_deref().unwrap_or_default()
}

fn change(file: &Comparison) -> String {
    let before = file.remote.as_deref().unwrap_or_default();
    if before.lines().eq(text_of(file).lines()) {
        "Only its line ends differ.".into()
    } else {
        diff(before, text_of(file))
    }
}

/// Scripts depend on each other, so one file that cannot be sent stops them all.
async fn edits(session: &Session, checkout: &Checkout, chosen: &[String]) -> Result<Vec<Edit>> {
    let mut edited = BTreeMap::new();
    for (sys_id, tracked) in &checkout.state.records {
        for file in tracked.files.values().filter(|file| is_within(&file.path, chosen)) {
            if checkout.read(&file.path, &file.sha256)?.is_some_and(|text| sha256(text.as_bytes()) != file.sha256) {
                edited.insert(sys_id, tracked);
            }
        }
    }
    let mut records = remote::read(session, &wanted(edited.clone())).await?;
    let (mut edits, mut refused) = (Vec::new(), Vec::new());
    for (sys_id, tracked) in edited {
        let record = records.remove(sys_id);
        let mut files = checkout.compare_record(sys_id, tracked, record.as_ref())?;
        let is_edited =
            |file: &Comparison| file.local.as_ref().is_some_and(|text| sha256(text.as_bytes()) != file.base);
        files.retain(|file| is_within(&file.path, chosen) && is_edited(file) && file.standing != Standing::Same);
        for file in &files {
            if file.standing != Standing::Modified {
                let (state, next) = file.standing.describe();
                refused.push(lean(json!({"path": file.path, "state": state, "by": file.changed_by, "next": next})));
            } else if text_of(file).trim().is_empty() {
                let why = "is empty. To empty its field, use `snowgate record update --clear`.";
                return Err(Error::invalid(format!("{} {why}", file.path)));
            } else if is_marked(text_of(file)) {
                let why = "holds a masked or cut value, which would replace the real one.";
                return Err(Error::invalid(format!("{} {why}", file.path)));
            }
        }
        edits.extend(record.filter(|_| !files.is_empty()).map(|record| Edit { sys_id: sys_id.clone(), record, files }));
    }
    if refused.is_empty() {
        return Ok(edits);
    }
    let why = "These files would overwrite what changed on the instance since the pull, or are not ready. Nothing was \
        written. To send only the others, name them.";
    Err(Code::Conflict.error(why).with("refused", refused))
}

async fn send_all(
    writer: Writer,
    mut checkout: Checkout,
    edits: Vec<Edit>,
    report: Progress,
) -> Result<Outcome<Object>> {
    let (mut steps, mut pushed) = (Steps::default(), Vec::new());
    for (index, edit) in edits.iter().enumerate() {
        let name = &edit.files[0].path;
        writer.restart_deadline();
        report(100.0 * index as f64 / edits.len() as f64, name);
        let Some(saved) = steps.add(name, edit.send(&writer, &checkout).await) else { continue };
        if edit.was_overtaken(&saved) {
            let why = "another save reached the record at the same moment; see `snowgate history` for what it held";
            steps.skip(name, why);
        }
        edit.remember(&mut checkout, &saved)?;
        let row = |file: &Comparison| object([("path", file.path.as_str().into())]).into_iter().chain(saved.place());
        pushed.extend(edit.files.iter().map(|file| Value::Object(row(file).collect())));
    }
    steps.finish(object([("pushed", pushed.into())]))
}

impl Edit {
    fn scope(&self) -> Option<&str> {
        Some(self.record.row.value("sys_scope")).filter(|scope| !scope.is_empty())
    }

    fn fields(&self) -> Vec<String> {
        self.files.iter().map(|file| file.field.clone()).collect()
    }

    /// The record is read once more just before it is written, since the Table API cannot write on a condition.
    async fn send(&self, writer: &Writer, checkout: &Checkout) -> Result<Outcome<Saved>> {
        let (table, tracked) = (&self.record.table, &checkout.state.records[&self.sys_id]);
        let given = Given::new(self.files.iter().map(|file| (file.field.clone(), text_of(file).to_owned())), None);
        let fields: Vec<_> = tracked.files.keys().cloned().collect();
        let update = Update::prepare(writer, table, &self.sys_id, given, &fields).await?;
        if has_changed(tracked, &update.before) {
            let by = update.before.value("sys_updated_by");
            return Err(Code::Conflict.error(format!("{by} has just changed the record, so it was not written. Pull.")));
        }
        write::run(writer, &Tracked::unpreviewed(update, table, self.scope().is_some())).await
    }

    fn was_overtaken(&self, saved: &Saved) -> bool {
        let count = |row: &servicenow::read::Row| row.value("sys_mod_count").parse::<u64>().ok();
        count(&self.record.row).zip(count(&saved.row)).is_some_and(|(before, after)| after > before + 1)
    }

    /// What the instance has stored is the new base, even if that is not what was sent.
    fn remember(&self, checkout: &mut Checkout, saved: &Saved) -> Result<()> {
        let mut tracked = checkout.state.records[&self.sys_id].clone();
        tracked.revision = revision(&saved.row);
        for (field, file) in tracked.files.iter_mut().filter(|(field, _)| self.fields().contains(field)) {
            file.sha256 = checkout.keep_base(saved.row.value(field))?;
        }
        checkout.state.records.insert(self.sys_id.clone(), tracked);
        checkout.save()
    }
}
