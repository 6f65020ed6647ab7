//! Times whole programs, and reads the command line that picks them.

#![allow(dead_code, reason = "no benchmark uses all of it")]

use std::fmt::LowerExp;
use std::time::Instant;

use foldwork::{Device, Result};

pub type Program = fn(&Bench) -> Result<()>;

pub struct Bench {
    pub dev: Device,
    name: &'static str,
    scale: usize,
    pub profile: bool,
    first_only: bool,
}

/// Several results in one row.
pub struct Numbers(pub Vec<f64>);

impl LowerExp for Numbers {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&Vec::from_iter(self.0.iter().map(|number| format!("{number:.8e}"))).join(","))
    }
}

impl Bench {
    pub fn size(&self, sizes: [usize; 3]) -> usize {
        sizes[self.scale]
    }

    /// Prints the row of one `variant`, which ends in what `sum` makes of its result.
    pub fn time<O, S: LowerExp>(
        &self,
        variant: &str,
        run: &dyn Fn() -> Result<O>,
        sum: &dyn Fn(&O) -> Result<S>,
    ) -> Result<()> {
        self.time_share(variant, 1.0, run, sum)
    }

    /// The same, where the row's warm time is that of this `share` of a run.
    pub fn time_share<O, S: LowerExp>(
        &self,
        variant: &str,
        share: f64,
        run: &dyn Fn() -> Result<O>,
        sum: &dyn Fn(&O) -> Result<S>,
    ) -> Result<()> {
        if self.first_only && !variant.is_empty() {
            return Ok(());
        }
        self.row(&format!("foldwork{variant}"), share, run, sum)
    }

    /// The row of a `peer` in Rust.
    pub fn time_peer<O, S: LowerExp>(
        &self,
        peer: &str,
        run: &dyn Fn() -> Result<O>,
        sum: &dyn Fn(&O) -> Result<S>,
    ) -> Result<()> {
        self.row(peer, 1.0, run, sum)
    }

    fn row<O, S: LowerExp>(
        &self,
        peer: &str,
        share: f64,
        run: &dyn Fn() -> Result<O>,
        sum: &dyn Fn(&O) -> Result<S>,
    ) -> Result<()> {
        let once = || -> Result<(f64, O)> {
            let start = Instant::now();
            let out = run()?;
            Ok((start.elapsed().as_secs_f64() * 1e3, out))
        };
        let (cold, out) = once()?;
        let checksum = sum(&out)?;
        drop(out);
        let (mut times, before) = (vec![], self.dev.stats());
        while times.len() < 2 || (times.len() < 15 && times.iter().sum::<f64>() < 600.0) {
            times.push(once()?.0);
        }
        let (after, calls) = (self.dev.stats(), times.len() as u64);
        times.sort_by(f64::total_cmp);
        let (name, median) = (self.name, share * times[(times.len() - 1) / 2]);
        println!("{name},{peer},{median:.4},{cold:.1},{checksum:.8e}");
        if self.profile {
            eprintln!(
                "== {name}, {peer}: {median:.3} ms (min {:.3}, max {:.3}); a call has {} passes, {} launches, {} MB allocated, {} compiles",
                times[0],
                times[times.len() - 1],
                (after.passes - before.passes) / calls,
                (after.launches - before.launches) / calls,
                (after.bytes_allocated - before.bytes_allocated) / calls / 1_000_000,
                after.compiles - before.compiles,
            );
            eprintln!("{}", self.dev.profile(|| run().map(drop)).1);
        }
        Ok(())
    }
}

/// Runs those of `programs` that the command line names, or all.
pub fn main(programs: &[(&'static str, Program)]) -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let has = |word: &str| args.iter().any(|arg| arg == word);
    if has("--list") {
        programs.iter().for_each(|(name, _)| println!("{name}"));
        return Ok(());
    }
    let (dev, all) = (foldwork::device::best()?, args.iter().all(|arg| arg.starts_with("--")));
    eprintln!("on {dev}");
    let scale = if has("--small") { 0 } else { 2 - usize::from(has("--mid")) };
    for &(name, program) in programs.iter().filter(|(name, _)| all || has(name)) {
        let bench = Bench { dev: dev.clone(), name, scale, profile: has("--profile"), first_only: has("--first") };
        program(&bench).inspect_err(|_| eprintln!("{name} failed"))?;
    }
    Ok(())
}
