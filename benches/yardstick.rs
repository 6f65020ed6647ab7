//! Prints `workload,peer,median_ms` rows, timed as the programs in `peers` time theirs.
//!
//! Each argument is the name of a workload or of a runner, and limits the rows to those named. `--list` prints
//! the workloads' names instead.

mod workloads;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use workloads::{Run, Runner, WORKLOADS};

/// The median of at least 15 calls after two to warm up, and of up to 501 if they are quick.
fn median_ms(mut run: Run) -> f64 {
    (0..2).for_each(|_| run());
    let (mut times, start) = (Vec::new(), Instant::now());
    while times.len() < 15 || (times.len() < 501 && start.elapsed() < Duration::from_millis(20)) {
        let call = Instant::now();
        run();
        times.push(call.elapsed());
    }
    times.sort_unstable();
    times[times.len() / 2].as_secs_f64() * 1e3
}

/// Those of `all` that are named, or all if none is.
fn named<'a, T>(all: &'a [T], names: &[String], name: impl Fn(&T) -> String) -> Vec<&'a T> {
    let named: Vec<&T> = all.iter().filter(|item| names.contains(&name(item))).collect();
    if named.is_empty() { all.iter().collect() } else { named }
}

fn main() -> ExitCode {
    let names: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench" && arg != "--list").collect();
    let runners = Runner::all();
    let known: Vec<String> =
        WORKLOADS.iter().map(|workload| workload.name.into()).chain(runners.iter().map(Runner::name)).collect();
    if let Some(unknown) = names.iter().find(|name| !known.contains(name)) {
        eprintln!("`{unknown}` is neither a workload nor a runner on this machine; those are {}", known.join(", "));
        return ExitCode::FAILURE;
    }
    for workload in named(WORKLOADS, &names, |workload| workload.name.into()) {
        if std::env::args().any(|arg| arg == "--list") {
            println!("{}", workload.name);
            continue;
        }
        for runner in named(&runners, &names, Runner::name).into_iter().filter(|runner| runner.runs(workload)) {
            println!("{},{},{:.4}", workload.name, runner.name(), median_ms(runner.prepare(workload)));
        }
    }
    ExitCode::SUCCESS
}
