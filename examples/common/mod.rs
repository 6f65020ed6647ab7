//! The options and the timing that all the examples share.

#![allow(dead_code, reason = "no example uses all of it")]

pub mod picture;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use clap::{Args, Parser};
use foldwork::{Device, device};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub type Outcome<T = ()> = Result<T, Box<dyn Error>>;

#[derive(Parser)]
#[command(about = "A Foldwork example")]
struct Command<Own: Args> {
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    own: Own,
}

#[derive(Args)]
struct Nothing;

#[derive(Args)]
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
    main_with(|dev, options, Nothing| example(dev, options))
}

/// [`main`], for an example that has options of its own.
pub fn main_with<Own: Args>(example: impl FnOnce(&Device, &Options, Own) -> Outcome) -> ExitCode {
    let Command { options, own } = Command::parse();
    let outcome =
        options.device.as_deref().map_or_else(device::best, device::named).map_err(Into::into).and_then(|dev| {
            println!("device: {dev}");
            example(&dev, &options, own)
        });
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn bar(len: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len}, {eta} left").expect("the template is sound");
    ProgressBar::new(len as u64).with_style(style).with_finish(ProgressFinish::AndClear)
}

/// Each of `items`, with a progress bar on a terminal.
pub fn progress<I: ExactSizeIterator>(items: I) -> impl Iterator<Item = I::Item> {
    bar(items.len()).wrap_iter(items)
}

/// Evaluates the results of a loop, with a progress bar on a terminal.
pub fn with_progress<A: foldwork::args::Arrays>(arrays: A) -> foldwork::Result<A::Owned> {
    let bar = bar(0);
    foldwork::eval_with_progress(arrays, |done, steps| {
        bar.set_length(steps as u64);
        bar.set_position(done as u64);
        std::ops::ControlFlow::Continue(())
    })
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
