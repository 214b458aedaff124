//! From a saved record to events, notifications and mail.

use std::sync::Arc;

use crate::{
    context::Context,
    query::{Filter, Path},
    store::{Db, Row},
    switches::Switches,
    user::User,
    write,
};

pub fn after_save(db: &mut Db, user: &User, old: Option<&Row>, row: &Row) {
    let asked = |row: &Row| row.class() == "sysapproval_approver" && row.get("state") == "requested";
    let lineage = &db.class_of(row).lineage;
    let mut notifications: Vec<_> =
        lineage.iter().flat_map(|table| db.find("sysevent_email_action", "collection", table)).collect();
    notifications.retain(|each| each.is("active"));
    if asked(row) && !old.is_some_and(asked) {
        let name = "approval.inserted";
        let listening = notifications
            .iter()
            .filter(|each| each.get("generation_type") == "event" && each.get("event_name") == name);
        fire(db, user, row, name, listening.cloned().collect());
    }
    let action = if old.is_some() { "action_update" } else { "action_insert" };
    notifications.retain(|each| each.get("generation_type") == "engine" && each.is(action));
    if !notifications.is_empty() {
        fire(db, user, row, "notification_engine.process", notifications);
    }
}

fn fire(db: &mut Db, user: &User, row: &Row, name: &str, mut notifications: Vec<Arc<Row>>) {
    let fields = [
        ("name", name),
        ("instance", row.id()),
        ("table", row.class()),
        ("user_id", &user.id),
        ("user_name", &user.user_name),
        ("state", "processed"),
        ("processed", &crate::clock::now()),
    ];
    let event = write::add(db, user, "sysevent", fields);
    let cx = Context::new(db, user, Switches::default());
    notifications.retain(|each| Filter::exact(&cx, db.class_of(row), each.get("condition")).matches(&cx, row));
    let weight = |notification: &Row| notification.get("weight").parse().unwrap_or(0);
    let heaviest = notifications.iter().map(|each| weight(each)).max().unwrap_or(0);

    for notification in &notifications {
        let people = recipients(db, notification, row);
        let verdicts: Vec<_> = people.iter().map(|person| (person, exclusion(notification, person, user))).collect();
        let addresses: Vec<_> =
            verdicts.iter().filter(|(_, why)| why.is_none()).map(|(person, _)| person.get("email")).collect();
        if addresses.is_empty() {
            continue;
        }
        let status = match weight(notification) {
            own if own != 0 && own < heaviest => "send-ignored",
            _ if db.property("glide.email.smtp.active") == "false" => "send-ready",
            _ => "sent",
        };
        let about = [
            ("instance", row.id()),
            ("target_table", row.class()),
            ("subject", notification.get("subject")),
            ("recipients", &addresses.join(",")),
            ("type", status),
            ("weight", notification.get("weight")),
        ];
        let mail = write::add(db, user, "sys_email", about);
        write::add(
            db,
            user,
            "sys_email_log",
            [("email", mail.id()), ("event", event.id()), ("notification", notification.id())],
        );
        for (person, why) in verdicts {
            let verdict =
                why.map_or_else(|| "included recipient".to_owned(), |why| format!("excluded recipient because {why}"));
            let message = format!("Notification '{}' {verdict}: '{}'", notification.get("name"), person.get("name"));
            write::add(
                db,
                user,
                "syslog_email",
                [("email", mail.id()), ("level", "0"), ("source", "Notification"), ("message", &message)],
            );
        }
    }
}

fn recipients(db: &Db, notification: &Row, row: &Row) -> Vec<Arc<Row>> {
    let paths =
        notification.get("recipient_fields").split(',').filter_map(|field| Path::resolve(db, db.class_of(row), field));
    let lists: Vec<_> = paths
        .map(|path| path.value(db, row))
        .chain([notification.get("recipient_users"), notification.get("recipient_groups")])
        .collect();
    let ids = lists.iter().flat_map(|list| list.split(',')).flat_map(|id| {
        let members = db.find("sys_user_grmember", "group", id);
        members.iter().map(|member| member.get("user")).chain([id]).map(str::to_owned).collect::<Vec<_>>()
    });
    ids.collect::<indexmap::IndexSet<_>>().iter().filter_map(|id| db.get("sys_user", id)).cloned().collect()
}

fn exclusion(notification: &Row, person: &Row, cause: &User) -> Option<&'static str> {
    let reasons = [
        (!person.is("active"), "user is inactive"),
        (!person.get("email").contains('@'), "user has no valid email address"),
        (person.get("notification") == "1", "user's notification setting is disabled"),
        (person.id() == cause.id && !notification.is("send_self"), "user is the event creator"),
    ];
    reasons.into_iter().find_map(|(holds, reason)| holds.then_some(reason))
}
