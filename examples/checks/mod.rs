//! Work whose bits every device must share with the CPU, and the report of how one did.

mod arithmetic;
pub mod tour;

use std::time::Instant;

use foldwork::prelude::*;
use foldwork::{ErrorKind, Result};
use rayon::prelude::*;

/// It gives every skeleton some full tiles and a ragged one.
const LEN: usize = 9001;

type Run = dyn Fn(&Device) -> Result<Vec<u64>> + Send + Sync;

pub struct Check {
    name: String,
    run: Box<Run>,
    /// What the word at a position of the result is.
    place: Box<dyn Fn(usize) -> String + Send + Sync>,
}

fn bits<const R: usize>(floats: Array<f64, R>) -> Array<u64> {
    floats.map(Val::to_bits).reshape(floats.len())
}

fn floats(words: &Array<u64>) -> Array<f64> {
    words.map(|word| word.cast::<f64>() / u64::MAX as f64)
}

/// Whole algorithms in floats, which a driver may round otherwise than the tour's integers.
const ALGORITHMS: &[(&str, tour::Visit)] = &[
    ("a product of f64", |a| {
        let square = floats(a).slice(..90 * 90).reshape([90, 90]);
        bits(square.matmul(&square))
    }),
    ("an exact scatter", |a| {
        bits(a.device().full(50, 0.0).scatter_add(a.map(|word| (word % 50).cast::<usize>()), floats(a)))
    }),
    ("a gradient", |a| {
        bits(value_and_grad(|x: &Array<f64>| x.map(|x| x.sin() * x).scan(0.0, add).max(), &floats(a)).1)
    }),
    ("stiff solves", |a| {
        let solve = |rate: Val<f64>| {
            Solver::new(Method::Rodas5P)
                .solve([2.0, 0.0], 0.0, 1.0, |_t, [x, v]| [v, 99.0 * rate * (1.0 - x * x) * v - x])
        };
        bits(floats(a).map(|rate| solve(rate).y[0]))
    }),
    ("random numbers", |a| bits(a.enumerate().map(|(i, _)| Rng::new(1, i, 0).normal::<f64>()))),
];

fn all() -> Vec<Check> {
    let check = |&(name, visit): &(&str, tour::Visit)| Check {
        name: name.into(),
        run: Box::new(move |dev| {
            let mut rng = fastrand::Rng::with_seed(1);
            visit(&dev.array_from_vec((0..LEN).map(|_| rng.u64(..)).collect())?).to_vec()
        }),
        place: Box::new(|position| format!("element {position}")),
    };
    arithmetic::checks().chain(tour::TOUR.iter().chain(ALGORITHMS).map(check)).collect()
}

enum Outcome {
    Same,
    Skipped,
    Differs(String),
    Fails(foldwork::Error),
}

impl Check {
    fn outcome(&self, dev: &Device, wanted: &[u64]) -> Outcome {
        let found = match (self.run)(dev) {
            Err(error) if error.kind() == ErrorKind::Unsupported && !dev.has_f64() => return Outcome::Skipped,
            Err(error) => return Outcome::Fails(error),
            Ok(found) if found.len() != wanted.len() => {
                return Outcome::Differs(format!("{} results, not {}", found.len(), wanted.len()));
            }
            Ok(found) => found,
        };
        let mut wrong = (0..wanted.len()).filter(|&k| found[k] != wanted[k]);
        wrong.next().map_or(Outcome::Same, |k| {
            let (count, place) = (1 + wrong.count(), (self.place)(k));
            Outcome::Differs(format!(
                "{count} of {} results; {place} is {:#x}, not {:#x}",
                wanted.len(),
                found[k],
                wanted[k]
            ))
        })
    }
}

/// Prints how each of `devices` compares with one thread of the CPU, and returns whether all keep their promises.
pub fn report(devices: &[Device]) -> Result<bool, Box<dyn std::error::Error>> {
    let (checks, cpu) = (all(), foldwork::device::cpu());
    let one_thread = rayon::ThreadPoolBuilder::new().num_threads(1).build()?;
    let wanted: Vec<_> = one_thread.install(|| checks.iter().map(|check| (check.run)(&cpu)).collect::<Result<_>>())?;
    let digest =
        wanted.iter().flatten().fold(0u64, |digest, word| (digest.rotate_left(5) ^ word).wrapping_mul(0x100_0000_01b3));
    let (version, system, processor) = (env!("CARGO_PKG_VERSION"), std::env::consts::OS, std::env::consts::ARCH);
    println!("\nFoldwork {version} on {system}, {processor}. The CPU's results have the digest {digest:016x}");
    let mut all_pass = true;
    for dev in devices {
        println!("\n{dev}\n  driver: {}", dev.driver());
        let started = Instant::now();
        // Most of the time goes on compiling.
        let outcomes: Vec<_> =
            checks.par_iter().zip(&wanted).map(|(check, wanted)| check.outcome(dev, wanted)).collect();
        let (claims_the_bits, mut passes) = (!dev.to_string().contains("bits may differ"), true);
        for (Check { name, .. }, outcome) in checks.iter().zip(&outcomes) {
            match outcome {
                Outcome::Same => {}
                Outcome::Skipped => println!("  skipped {name}: it needs f64"),
                Outcome::Differs(how) => println!("  DIFFERS in {name}: {how}"),
                Outcome::Fails(error) => println!("  FAILS in {name}: {error}"),
            }
            passes &= !matches!((outcome, claims_the_bits), (Outcome::Fails(_), _) | (Outcome::Differs(_), true));
        }
        let same = outcomes.iter().filter(|outcome| matches!(outcome, Outcome::Same)).count();
        let verdict = if passes { "passed" } else { "FAILED" };
        println!("  {verdict}: {same} of {} checks have the CPU's bits, in {:.0?}", checks.len(), started.elapsed());
        all_pass &= passes;
    }
    Ok(all_pass)
}
