//! The binary on a user's own machine: `stdio`, the command line and stored logins.

mod calls;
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

/// A machine that has these instances stored for `admin`, with the first as its default.
fn store(instances: &[(&str, &Sim)]) -> Machine {
    let (mut machine, mut list) = (Machine::new(), format!("version = 1\ndefault = \"{}\"\n", instances[0].0));
    for (name, sim) in instances {
        list += &format!("\n[instances.{name}]\nurl = \"{}\"\nuser = \"admin\"\nauth = \"basic\"\n", sim.url());
        machine = machine.env(&format!("SN_PASSWORD_{}", name.to_uppercase()), "demo-admin");
    }
    machine.write(LIST, list);
    machine
}
