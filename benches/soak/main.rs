//! Many users on two replicas, while the instance fails in every way it can and a replica is killed again and again.
//! Each answer is held against a model of what must be true: `cargo bench --bench soak [-- CALLS [kill-valkey]]`.
//! It needs Linux and `valkey-server`. With `kill-valkey`, Valkey is killed halfway and the replicas are not.

#![allow(clippy::panic, clippy::unwrap_used, reason = "a broken rule should stop the run")]

mod desk;
#[allow(dead_code, reason = "shared with the other benchmark")]
#[path = "../gateway/process.rs"]
mod process;
mod user;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use fastrand::Rng;
use parking_lot::Mutex;
use snowgate_sim::{Fault, Options, Sim};

use self::process::{Server, free_port, mebibytes, snowgate};
use self::user::User;

const USERS: usize = 500;
const AT_ONCE: usize = 20;
const CALLS_PER_FAULT: usize = 20;
const KILLS: usize = 40;
const CALL_TIMEOUT: u64 = 5;
const LONGEST_RUN: Duration = Duration::from_secs(30 * 60);

pub struct World {
    sim: Sim,
    http: reqwest::Client,
    replicas: Mutex<[String; 2]>,
    /// While it is false, each write and its repeats go to one replica, since no more is promised.
    shares_claims: AtomicBool,
    calls: AtomicUsize,
    tally: Mutex<BTreeMap<String, usize>>,
    /// The number of some user's incident, and that user.
    latest: Mutex<(String, String)>,
}

impl World {
    fn count(&self, what: String) {
        *self.tally.lock().entry(what).or_default() += 1;
    }

    fn break_something(&self, rng: &mut Rng) {
        let pause = Duration::from_millis(30);
        let faults = [
            Fault::Latency(pause),
            Fault::SlowReply(if rng.u8(..50) == 0 { Duration::from_secs(CALL_TIMEOUT + 1) } else { pause }),
            Fault::Throttle { retry_after: rng.choice([None, Some(0), Some(4)]).unwrap() },
            Fault::Discard,
            Fault::ExpireToken,
            Fault::Hibernate,
            Fault::BadGateway,
            Fault::CutReply,
            Fault::Cancelled,
            Fault::ErrorAfterCommit,
            Fault::DisconnectBefore,
            Fault::DisconnectAfter,
            Fault::DropTerm(rng.choice(["caller_id", "number", "sys_id"]).unwrap().into()),
        ];
        let fault = rng.choice(faults).unwrap();
        let aimed = match fault.clone() {
            Fault::DropTerm(field) => fault.on("GET", &format!("{field}=")),
            _ => fault.on(rng.choice(["", "", "POST", "PATCH"]).unwrap(), ""),
        };
        self.sim.inject(aimed.times(rng.usize(1..=2)));
        self.count("faults".into());
    }
}

async fn replica(sim: &Sim, valkey: &Server) -> Server {
    let (mut command, port) = (snowgate(sim.url()), free_port());
    command.args(["serve", "--port", &port.to_string(), "--rate-limit", "0", "--landing-time", "2"]);
    command.env("SNOWGATE_CALL_TIMEOUT", CALL_TIMEOUT.to_string());
    command.env("SNOWGATE_VALKEY_URL", valkey.url.replace("http://", "redis://:password@"));
    Server::start(&mut command, port).await
}

async fn valkey() -> Server {
    let (mut command, port) = (tokio::process::Command::new("valkey-server"), free_port());
    command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", "", "--requirepass", "password"]);
    Server::start(&mut command, port).await
}

#[tokio::main]
async fn main() {
    let total = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(200_000_usize);
    let seed = std::env::var("SEED").map_or_else(|_| fastrand::u64(1_000..1_000_000), |seed| seed.parse().unwrap());
    println!("Seed {seed}: {total} calls by {USERS} users, {AT_ONCE} at once.");
    let sim = Sim::start(Options::default()).unwrap();
    desk::stock_catalog(&sim);
    let kills_valkey = std::env::args().any(|word| word == "kill-valkey");
    let mut valkey = valkey().await;
    let (steady, mut victim) = (replica(&sim, &valkey).await, replica(&sim, &valkey).await);
    let world = World {
        http: reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap(),
        replicas: Mutex::new([steady.url.clone(), victim.url.clone()]),
        shares_claims: AtomicBool::new(true),
        calls: AtomicUsize::new(0),
        tally: Mutex::default(),
        latest: Mutex::default(),
        sim,
    };
    let mut users: Vec<_> =
        (0..USERS).map(|index| User::new(&world, index, Rng::with_seed(seed + index as u64))).collect();
    let (began, made) = (Instant::now(), || world.calls.load(Ordering::Relaxed));

    // A user makes one call at a time, so what each answer must hold is known.
    let work = users.chunks_mut(USERS / AT_ONCE).map(async |users| {
        for turn in (0..users.len()).cycle().take_while(|_| made() < total) {
            assert!(began.elapsed() < LONGEST_RUN, "stopped after {} calls", made());
            users[turn].act(&world).await;
        }
    });
    let mut memory = Vec::new();
    let mut before_the_kill = None;
    let chaos = async {
        for kill in 1..=KILLS {
            while made() < total * kill / KILLS {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            if !kills_valkey {
                victim.child.kill().await.unwrap();
                victim = replica(&world.sim, &valkey).await;
                world.replicas.lock()[1] = victim.url.clone();
                world.count("replicas killed".into());
            } else if kill == KILLS / 2 - 2 {
                // Early, so that the writes which have gone to both replicas have ended by then.
                world.shares_claims.store(false, Ordering::Relaxed);
            } else if kill == KILLS / 2 {
                valkey.child.kill().await.unwrap();
                before_the_kill = Some(world.tally.lock().clone());
            }
            if kill % (KILLS / 4) == 0 {
                memory.push(mebibytes(&steady.child, "VmRSS"));
            }
        }
    };
    tokio::join!(futures::future::join_all(work), chaos);
    let seconds = began.elapsed().as_secs();

    let writes: usize = users.iter().map(|user| user.audit(&world)).sum();
    for (what, count) in world.tally.lock().iter() {
        println!("{count:>8}  {what}");
    }
    if let Some(before) = before_the_kill {
        for what in ["read: ok", "write: done"] {
            let after = world.tally.lock()[what] - before[what];
            println!("{what}: {} with Valkey, and {after} after it was killed", before[what]);
            assert!(after * 2 > before[what]);
        }
    }
    println!("{} calls in {seconds} s. None crossed users, and no success was false.", made());
    println!("Of {writes} writes, none was lost or doubled.");
    println!("MiB in the replica that stayed up, after each quarter: {memory:.1?}");
    assert!(memory[3] < memory[1] * 1.2 + 5.0, "memory grows");
}
