//! The expression of one gene, by Gillespie's exact simulation of its reactions. It prints how the protein's count spreads over time.

mod common;

use foldwork::prelude::*;
use foldwork::sde;

/// The counts of the messenger and of the protein.
type Counts = [Val<i32>; 2];

/// The rates of transcription and of translation, and those at which a messenger and a protein decay.
const RATES: [f32; 4] = [2.0, 5.0, 1.0, 0.1];
/// What each reaction does to the counts.
const CHANGES: [[i32; 2]; 4] = [[1, 0], [0, 1], [-1, 0], [0, -1]];

/// The time and the counts after each reaction.
fn reactions(rng: &mut Rng, start: (Val<f32>, Counts)) -> Seq<(Val<f32>, Counts)> {
    let names = rng.repeat(|rng| rng.integer(0u64, u64::MAX));
    names.scan(start, |(t, counts): (Val<f32>, Counts), name| {
        let (mut rng, [messengers, proteins]) = (Rng::new(name, 0, 0), counts.map(Val::cast::<f32>));
        let rates = [val(RATES[0]), RATES[1] * messengers, RATES[2] * messengers, RATES[3] * proteins];
        let wait = rng.exponential::<f32>() / rates.into_iter().sum::<Val<f32>>();
        (t + wait, add(counts, val(CHANGES).at(rng.choice(&rates))))
    })
}

fn main() -> std::process::ExitCode {
    common::main(|dev, options| {
        let (cells, hours) = (if options.quick { 2000 } else { 200_000 }, [0.0, 2.0, 5.0, 10.0, 20.0, 40.0, 80.0]);
        let states = sde::save_at(&dev.range(cells), &Times::new(dev, &hours)?, |cell| {
            let start = val((0.0, [0, 0]));
            (start, reactions(&mut Rng::new(1, cell, 0), start))
        });
        let proteins = states.map(|[_, proteins]| proteins.cast::<f32>()).eval()?;
        println!("The 5%, 50% and 95% quantiles of the protein's count in {cells} cells, at {hours:?} hours:");
        println!("{:.0}", proteins.quantiles_axis(0, &[0.05, 0.5, 0.95]));

        // In the steady state, the variance exceeds the mean by the size of a burst of translation.
        let [transcription, translation, fast, slow] = RATES;
        let exact = [transcription * translation / fast / slow, 1.0 + translation / (fast + slow)];
        let last = proteins.column(hours.len() - 1);
        let found = [last.mean().get()?, (last.variance() / last.mean()).get()?];
        println!("At the end, its mean and its Fano factor are {found:.2?}. In the steady state they are {exact:.2?}.");
        let agree = found.iter().zip(exact).all(|(found, exact)| (found / exact - 1.0).abs() < 0.1);
        if agree { Ok(()) } else { Err("the simulation disagrees with the theory".into()) }
    })
}
