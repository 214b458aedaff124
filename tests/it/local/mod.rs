//! The binary on a user's own machine: `stdio`, the command line and stored logins.

mod bulk;
mod calls;
mod files;
mod habits;
mod instances;
mod records;
mod update_sets;
// Elsewhere the clients' folders do not follow HOME, and the test would edit the developer's own files.
#[cfg(target_os = "linux")]
mod setup;
#[cfg(unix)]
mod update;

use snowgate_sim::{Options, Sim};

use crate::harness::Machine;

const LIST: &str = "snowgate/instances.toml";

fn sim() -> Sim {
    Sim::start(Options::default()).unwrap()
}

/// Where a person edits the script include of the application Asset Loans.
pub fn loan_utils(sim: &Sim) -> String {
    let (file, scope) = (sim.id("sys_script_include", "LoanUtils"), sim.id("sys_scope", "Asset Loans"));
    format!("sys_script_include/{file}?sysparm_transaction_scope={scope}")
}

/// A machine that has these instances stored for `admin`, with the first as its default.
pub fn store(instances: &[(&str, &Sim)]) -> Machine {
    let (mut machine, mut list) = (Machine::new(), format!("version = 1\ndefault = \"{}\"\n", instances[0].0));
    for (name, sim) in instances {
        list += &format!("\n[instances.{name}]\nurl = \"{}\"\nuser = \"admin\"\nauth = \"basic\"\n", sim.url());
        machine = machine.env(&format!("SN_PASSWORD_{}", name.to_uppercase()), "demo-admin");
    }
    machine.write(LIST, list);
    machine
}
