//! Ignites an ideal gas at constant pressure, by a mechanism in Cantera's YAML. The number of species comes from the file.
//!
//! Its last line is `delay_s=NUMBER end_K=NUMBER`. The delay is the time at which the gas is 400 K hotter, or NaN if it never is.

mod chemistry;
mod common;

use std::path::PathBuf;

use chemistry::Mechanism;
use common::picture;
use foldwork::prelude::*;
use plotters::prelude::*;

#[derive(clap::Args)]
struct Own {
    /// The file, whose first ideal gas is taken [default: an imaginary fuel]
    #[arg(long, value_name = "FILE", requires = "mixture")]
    mechanism: Option<PathBuf>,
    /// The moles of each species, as in "CH4:1, O2:2, N2:7.52"
    #[arg(long)]
    mixture: Option<String>,
    /// In K. Without it, the delay is plotted from 1,100 to 1,900 K, and the last line is that of the hottest
    #[arg(long, value_parser = positive)]
    temperature: Option<f64>,
    /// In Pa
    #[arg(long, value_parser = positive, default_value_t = 101_325.0)]
    pressure: f64,
    /// The time to follow it for, in s
    #[arg(long, value_parser = positive, default_value_t = 1.0)]
    until: f64,
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&number: &f64| number > 0.0 && number.is_finite()).ok_or("it must be a positive number")
}

fn main() -> std::process::ExitCode {
    common::main_with(|dev, options, own: Own| {
        let mechanism = match &own.mechanism {
            Some(path) => {
                let file = std::fs::File::open(path).map_err(|error| error.to_string());
                file.and_then(Mechanism::read).map_err(|cause| format!("cannot read {}: {cause}", path.display()))?
            }
            None => Mechanism::read(&include_bytes!("chemistry/chain.yaml")[..])?,
        };
        let fractions = mechanism.fractions(own.mixture.as_deref().unwrap_or("FUEL:2, AIR:1, INERT:3.76"))?;
        let [species, reactions] = mechanism.size();
        println!("{species} species, {reactions} reactions");

        let sweep = dev.linspace(1100.0, 1900.0, if options.quick { 17 } else { 257 });
        let temperatures = own.temperature.map_or(sweep, |only| dev.full(1, only));
        let solver = chemistry::solver();
        let found =
            zip(&temperatures, mechanism.ignitions(&solver, &temperatures, &fractions, [own.pressure, own.until]))
                .to_vec()?;
        if let Some((cold, (.., status))) = found.iter().find(|(_, (.., status))| !status.is_ok()) {
            return Err(format!("the solve from {cold} K {status}").into());
        }
        let late = found.iter().filter(|(_, (delay, ..))| delay.is_nan()).count();
        if late > 0 {
            println!("{late} of {} did not get 400 K hotter within {} s", found.len(), own.until);
        }
        let curve = Vec::from_iter(
            found.iter().map(|&(cold, (delay, ..))| (cold, delay.log10())).filter(|point| point.1.is_finite()),
        );
        if own.temperature.is_none() && !curve.is_empty() {
            let [least, most] = [f64::min, f64::max].map(|pick| curve.iter().map(|point| point.1).fold(f64::NAN, pick));
            let axes = [("first temperature, K", 1100.0..1900.0), ("log10 of the delay in s", least - 0.2..most + 0.2)];
            options.save("ignition.png", |path| {
                picture::chart(path, axes, |chart| {
                    Ok(chart.draw_series(LineSeries::new(curve, RED.stroke_width(2))).map(drop)?)
                })
            })?;
        }
        let (_, (delay, end, _)) = found[found.len() - 1];
        println!("delay_s={delay:.6e} end_K={end:.3}");
        Ok(())
    })
}
