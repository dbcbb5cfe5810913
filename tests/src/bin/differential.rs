//! `differential FIRST COUNT`: a long run of the random comparison of compiled code with the interpreter.
//! With a count of 1 it also shows the case.

use std::collections::BTreeMap;
use std::process::ExitCode;

use stagelight_jit::Threads;
use stagelight_tests::random::{Outcome, check, show};

fn main() -> ExitCode {
    let numbers: Vec<u64> =
        std::env::args().skip(1).flat_map(|argument| argument.parse()).collect();
    let [first, count] = numbers[..] else {
        eprintln!("usage: differential FIRST COUNT");
        return ExitCode::FAILURE;
    };
    if count == 1 {
        println!("{}", show(first).unwrap_or_else(|error| error.to_string()));
    }
    let (threads, mut outcomes) = (Threads::new(2), BTreeMap::<String, u64>::new());
    for seed in first..first + count {
        // A fault kills the process, so say where it was.
        eprint!("{seed}\r");
        let outcome = match std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            check(seed, &threads)
        })) {
            Ok(Outcome::Equal) => "equal".into(),
            Ok(Outcome::Refused(error)) => format!("refused: {:?}", error.kind()),
            Err(_) => {
                println!("case {seed} failed");
                "FAILED".into()
            }
        };

        *outcomes.entry(outcome).or_default() += 1;
    }
    println!("{outcomes:#?}");
    ExitCode::from(u8::from(outcomes.contains_key("FAILED")))
}
