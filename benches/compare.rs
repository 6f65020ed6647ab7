//! Criterion's comparison of rayon and every back end on each workload.

#[allow(dead_code, reason = "only the yardstick reports costs and first calls")]
mod workloads;

mod by_hand;

use criterion::{Criterion, SamplingMode};
use workloads::{Runner, WORKLOADS};

fn main() {
    let (mut criterion, runners) = (Criterion::default().configure_from_args(), Runner::all());
    for workload in WORKLOADS {
        let mut group = criterion.benchmark_group(workload.name);
        group.sample_size(15).sampling_mode(SamplingMode::Flat);
        for runner in runners.iter().filter(|runner| runner.runs(workload)) {
            // A benchmark that is filtered out is never prepared.
            let mut run = None;
            group.bench_function(runner.name(), |bencher| {
                bencher.iter(&mut run.get_or_insert_with(|| runner.prepare(workload)).call)
            });
        }
    }
    criterion.final_summary();
}
