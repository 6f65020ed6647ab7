//! The options and the timing that all the examples share.

#![allow(dead_code, reason = "no example uses all of it")]

pub mod picture;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use foldwork::{Device, device};

pub type Outcome<T = ()> = Result<T, Box<dyn Error>>;

#[derive(Parser)]
#[command(about = "A Foldwork example")]
pub struct Options {
    /// cpu, cuda, opencl, or one with a number, as in cuda:1 [default: the best there is]
    #[arg(long, value_name = "NAME")]
    device: Option<String>,
    /// Use small sizes
    #[arg(long)]
    pub quick: bool,
    /// The folder for pictures
    #[arg(long, value_name = "DIR", default_value = "out")]
    out: PathBuf,
}

impl Options {
    /// Has `draw` write the file `name` in the output folder.
    pub fn save(&self, name: &str, draw: impl FnOnce(&Path) -> Outcome) -> Outcome {
        let path = self.out.join(name);
        let written = std::fs::create_dir_all(&self.out).map_err(Into::into).and_then(|()| draw(&path));
        written.map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        println!("saved {}", path.display());
        Ok(())
    }
}

/// Runs an example on the device that the command line asks for.
pub fn main(example: impl FnOnce(&Device, &Options) -> Outcome) -> ExitCode {
    let options = Options::parse();
    let outcome =
        options.device.as_deref().map_or_else(device::best, device::named).map_err(Into::into).and_then(|dev| {
            println!("device: {dev}");
            example(&dev, &options)
        });
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// Runs `work` twice and prints both times. Only the first call compiles.
pub fn timed<R>(name: &str, work: impl Fn() -> foldwork::Result<R>) -> foldwork::Result<R> {
    let call = || {
        let start = Instant::now();
        work().map(|result| (result, start.elapsed()))
    };
    let (_, cold) = call()?;
    let (result, warm) = call()?;
    println!("{name}: {warm:.2?} (first call {cold:.2?})");
    Ok(result)
}
