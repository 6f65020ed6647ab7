//! Prints `workload,peer,median_ms` rows, timed as the programs in `peers` time theirs.
//!
//! Each argument is the name of a workload or of a runner, and limits the rows to those named. `--list` prints
//! the workloads' names instead, and `--crossover` the sizes at which the best GPU overtakes the CPU. With `--plain` too, it prints
//! those at which each overtakes plain Rust.
//!
//! Rows of the same form give each first call, and what a workload must move and compute on a GPU.

mod by_hand;
mod crossover;
mod workloads;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use workloads::{Runner, WORKLOADS};

/// The exit status of `--crossover` without a GPU, which `run.sh` tells from a failure.
const NO_GPU: u8 = 3;

/// The median of at least `calls` calls after two to warm up, and of up to 501 if they are quick.
fn median_ms(calls: usize, run: &mut dyn FnMut()) -> f64 {
    (0..2).for_each(|_| run());
    let (mut times, start) = (Vec::new(), Instant::now());
    while times.len() < calls || (times.len() < 501 && start.elapsed() < Duration::from_millis(20)) {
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
    let is_flag = |arg: &String| ["--bench", "--list", "--crossover", "--plain"].contains(&arg.as_str());
    let (flags, names): (Vec<String>, Vec<String>) = std::env::args().skip(1).partition(is_flag);
    let runners = Runner::all();
    let known: Vec<String> =
        WORKLOADS.iter().map(|workload| workload.name.into()).chain(runners.iter().map(Runner::name)).collect();
    if let Some(unknown) = names.iter().find(|name| !known.contains(name)) {
        eprintln!("`{unknown}` is neither a workload nor a runner on this machine; those are {}", known.join(", "));
        return ExitCode::FAILURE;
    }
    for workload in named(WORKLOADS, &names, |workload| workload.name.into()) {
        let row = |what: &str, number: f64| println!("{},{what},{number:.4}", workload.name);
        if flags.contains(&"--list".into()) {
            println!("{}", workload.name);
        } else if !flags.contains(&"--crossover".into()) {
            for runner in named(&runners, &names, Runner::name).into_iter().filter(|runner| runner.runs(workload)) {
                let mut run = runner.prepare(workload);
                row(&runner.name(), median_ms(15, &mut run.call));
                row(&format!("{}-cold", runner.name()), run.first.as_secs_f64() * 1e3);
            }
            let cost = (workload.cost)(workload.sizes[2] as f64);
            row("bytes", cost.read + cost.written);
            row("narrow-instructions", cost.narrow);
            row("wide-instructions", cost.wide);
        } else if workload.sizes[0] > 0 {
            let gpu = foldwork::device::best().ok().filter(|dev| *dev != foldwork::device::cpu());
            let Some(gpu) = gpu else {
                eprintln!("there is no GPU to compare with the CPU");
                return ExitCode::from(NO_GPU);
            };
            let sizes = if !flags.contains(&"--plain".into()) {
                Vec::from_iter(
                    ["overtakes", "overtakes-with-copies"].into_iter().zip(crossover::overtaking_sizes(workload, &gpu)),
                )
            } else if Runner::Peer("rayon").runs(workload) {
                ["cpu-pays", "gpu-pays", "gpu-pays-with-copies"]
                    .into_iter()
                    .zip(crossover::paying_sizes(workload, &gpu))
                    .collect()
            } else {
                Vec::new()
            };
            sizes.into_iter().for_each(|(what, size)| row(what, size.map_or(f64::INFINITY, |size| size as f64)));
        }
    }
    ExitCode::SUCCESS
}
