//! Lists the devices that pass a filter, and says why any other was skipped. With `--check`, it holds them to the CPU.

mod checks;

use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use foldwork::DeviceKind;
use foldwork::device::Filter;

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    Cpu,
    Cuda,
    Opencl,
}

#[derive(Parser)]
#[command(about = "Lists Foldwork's devices")]
struct Options {
    /// Only those of this interface
    #[arg(long)]
    kind: Option<Kind>,
    /// Only GPUs
    #[arg(long)]
    gpu: bool,
    /// Only those whose name has this text
    #[arg(long, value_name = "TEXT", default_value = "")]
    name: String,
    /// Only those that compute with f64
    #[arg(long)]
    f64: bool,
    /// Only those with at least this much memory
    #[arg(long, value_name = "MIB", default_value_t = 0)]
    memory: usize,
    /// Run arithmetic and every skeleton on each, and fail if its bits are not the CPU's
    #[arg(long)]
    check: bool,
}

fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let options = Options::parse();
    let mut filter = Filter::new().name(&options.name).memory(options.memory.saturating_mul(1 << 20));
    if let Some(kind) = options.kind {
        filter = filter.kind([DeviceKind::Cpu, DeviceKind::Cuda, DeviceKind::OpenCl][kind as usize]);
    }
    if options.gpu {
        filter = filter.gpu();
    }
    if options.f64 {
        filter = filter.f64();
    }
    for found in filter.survey() {
        match found {
            Ok(dev) => {
                let (class, f64) =
                    (if dev.is_gpu() { "GPU" } else { "CPU" }, if dev.has_f64() { "has" } else { "lacks" });
                println!("+ {dev}: a {class} with {} MiB that {f64} f64", dev.memory() >> 20);
            }
            Err(reason) => println!("- {reason}"),
        }
    }
    let passes = match (options.check, &filter.all()[..]) {
        (false, _) => true,
        (true, []) => return Err("no device passes the filter, so none was checked".into()),
        (true, devices) => checks::report(devices)?,
    };
    Ok(if passes { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
