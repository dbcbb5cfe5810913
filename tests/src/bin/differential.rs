//! `differential TARGET FIRST COUNT`: a long run of the random comparison of compiled code with the
//! interpreter. With a count of 1 it also shows the case.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;

use rustix::process::{Resource, Rlimit, setrlimit};
use stagelight_jit::{Target, Threads};
use stagelight_tests::random::{Scheduler, check_with, show};

const MAX_BYTES: u64 = 400 << 20;

fn arguments() -> Option<(Target, u64, u64)> {
    let [name, first, count] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        return None;
    };
    let target =
        Target::runnable().chain([Target::Host]).find(|target| target.to_string() == *name)?;
    Some((target, first.parse().ok()?, count.parse().ok()?))
}

/// One case in ten is scheduled by the rules.
fn scheduler(seed: u64) -> Scheduler {
    if seed % 10 == 9 { Scheduler::Rules } else { Scheduler::Random }
}

fn main() -> ExitCode {
    let Some((target, first, count)) = arguments() else {
        let targets = Vec::from_iter(Target::runnable().map(|target| target.to_string()));
        eprintln!("usage: differential host|{} FIRST COUNT", targets.join("|"));
        return ExitCode::FAILURE;
    };
    // A few cases need a huge intermediate, and would take minutes if they were given it.
    let limit = Rlimit { current: Some(MAX_BYTES), maximum: None };
    setrlimit(Resource::Data, limit).expect("a limit can be lowered");
    if count == 1 {
        println!("{}", show(first).unwrap_or_else(|error| error.to_string()));
    }
    let (threads, mut outcomes, mut failures) = (Threads::new(2), BTreeMap::new(), Vec::new());
    for seed in first..first + count {
        // A fault kills the process, so say where it was.
        eprint!("{seed}\r");
        match catch_unwind(AssertUnwindSafe(|| check_with(seed, target, &threads, scheduler(seed))))
        {
            Ok(outcome) => *outcomes.entry(outcome).or_insert(0_u64) += 1,
            Err(_) => failures.push(seed),
        }
    }
    println!("{outcomes:#?}\nfailed: {failures:?}");
    ExitCode::from(u8::from(!failures.is_empty()))
}
