use serde_json::json;
use snowgate_sim::Sim;

use crate::{get, request, send, start};

struct Session<'a> {
    sim: &'a Sim,
    cookie: String,
    token: String,
}

impl<'a> Session<'a> {
    fn open(sim: &'a Sim, user: &str) -> Self {
        let got = get(sim, user, "sg/impersonation/session", &[]);
        let cookies =
            got.headers.get_all("set-cookie").iter().map(|cookie| cookie.to_str().unwrap().split(';').next().unwrap());
        Self {
            sim,
            cookie: cookies.collect::<Vec<_>>().join("; "),
            token: got.json()["SessionToken"].as_str().unwrap().into(),
        }
    }

    fn page(&self, scope: &str, script: &str) -> String {
        let form = [("script", script), ("runscript", "Run script"), ("sysparm_ck", &self.token), ("sys_scope", scope)];
        send(request(self.sim, "POST", "/sys.scripts.do").header("cookie", &self.cookie).form(&form)).text
    }

    fn output(&self, script: &str) -> String {
        let page = self.page("global", script);
        page.split("PRE>")
            .nth(1)
            .unwrap()
            .trim_end_matches("<BR/></")
            .replace("*** Script: ", "")
            .replace("&quot;", "\"")
    }
}

#[test]
fn the_glide_api_keeps_its_oddities() {
    let sim = start();
    let session = Session::open(&sim, "admin");
    let outage = "var gr = new GlideRecord('incident'); gr.get('number', 'inc0010001');";
    for (expression, expected) in [
        ("[gr.number == 'INC0010001', gr.number === 'INC0010001', JSON.stringify(gr.number)]", "true,false,{}"),
        ("[gr.getValue('active'), gr.getValue('closed_at') === null, gr.closed_at.nil(), gr.nothing]", "1,true,true,"),
        (
            "[gr.caller_id.manager.name, gr.state.getDisplayValue(), gr.getDisplayValue()]",
            "Dana Whitfield,In Progress,INC0010001",
        ),
        (
            "[GlideFilter.checkRecord(gr, 'category=database'), GlideFilter.checkRecord(gr, 'category=Database')]",
            "true,false",
        ),
        (
            "[new IncidentRouting().groupFor(gr), new x_acme_loans.LoanUtils().days(), gs.getUser().getRoles()]",
            "Database,14,[admin]",
        ),
        (
            "[new GlideTableHierarchy('incident').getTables(), typeof Map, typeof [].includes]",
            "incident,task,undefined,undefined",
        ),
        ("(gr.state = 6, gr.update()) + ' ' + (gr.urgency = 3, gr.state = 2, gr.update() && gr.priority)", "null 3"),
        ("(gr = new GlideRecord('problem'), gr.addQuery('stat', 1), gr.query(), gr.getRowCount())", "2"),
        (
            "(gr = new GlideAggregate('problem'), gr.addAggregate('COUNT'), gr.query(), gr.next(), gr.getAggregate('COUNT'))",
            "2",
        ),
    ] {
        assert_eq!(session.output(&format!("{outage} gs.info('' + ({expression}));")), expected);
    }
}

#[test]
fn modern_syntax_is_refused_outside_modern_scopes() {
    let sim = start();
    let session = Session::open(&sim, "admin");
    for script in
        ["let a = 1", "const a = 1", "[].map(a => a)", "`a`", "class A {}", "for (var a of []) {}", "gs?.info(1)"]
    {
        assert!(session.output(&format!("gs.info(1);\n{script}")).starts_with("Script compilation error"), "{script}");
        let page = session.page(&sim.id("sys_scope", "Asset Loans"), &format!("{script};\ngs.info('ran')"));
        assert!(page.contains("<PRE>x_acme_loans: ") && page.contains("scope x_acme_loans"), "{page}");
    }
    assert_eq!(
        session.output("/* let */ var o = {class: /[/`]=>/}; gs.info('const ' + 4 / 2 / 1 + o.class.test('`')) // `"),
        "const 2false"
    );
    assert!(session.page("x_acme_loans", "").contains("scope global"));
}

#[test]
fn a_failure_keeps_the_output_before_it_and_still_says_completed() {
    let sim = start();
    let mut session = Session::open(&sim, "admin");
    let page = session.page("global", "gs.info('3 < {0}', 4);\n\nnothing();");
    assert!(
        page.contains("Script completed")
            && page.contains("*** Script: 3 &lt; 4<BR/>Script execution error:")
            && page.contains("Line(3)"),
        "{page}"
    );
    assert!(session.output("1;\nif (").contains("Script compilation error"));
    session.token = "stale".into();
    assert_eq!(session.page("global", ""), "not authorized");
    assert_eq!(Session::open(&sim, "agent").page("global", ""), "");
}

#[test]
fn impersonation_outlives_the_script() {
    let sim = start();
    let session = Session::open(&sim, "admin");
    session.output(&format!("new GlideImpersonate().impersonate('{}')", sim.id("sys_user", "employee")));
    let me = || send(request(&sim, "GET", "/api/now/ui/user/current_user").header("cookie", &session.cookie));
    assert_eq!(me().result()["user_name"], "employee");
    send(request(&sim, "GET", "/logout.do").header("cookie", &session.cookie));
    assert_eq!((me().status, sim.open_sessions()), (401, 0));
}

#[test]
fn scripts_of_acls_and_query_rules_decide_what_is_seen() {
    let sim = start();
    let seen = || get(&sim, "agent", "table/problem", &[]).column("number");
    let acl = sim.insert("sys_security_acl", json!({"name": "problem", "operation": "read", "decision_type": "deny", "script": "answer = current.category == 'network';"}));
    assert_eq!(seen(), ["PRB0040002"]);
    sim.delete("sys_security_acl", &acl);
    sim.insert("sys_script", json!({"collection": "task", "action_query": true, "script": "if (!gs.hasRole('admin')) current.addQuery('impact', 1);"}));
    assert_eq!(seen(), ["PRB0040001"]);
}
