//! A drug in many patients, each with a schedule of their own: an infusion of half an hour, and then tablets that come late, twice or never.

mod common;

use common::picture;
use foldwork::prelude::*;
use plotters::prelude::*;

const HOURS: f64 = 72.0;

/// The drug in the gut and in the blood, in mg, and the rate of the infusion, in mg/h.
#[derive(Clone, Copy, Debug, Element)]
struct Body {
    gut: f64,
    blood: f64,
    infusion: f64,
}

/// The times of one patient's doses, each with what it adds to the body.
fn schedule(rng: &mut fastrand::Rng) -> Vec<(f64, Body)> {
    let dose = |gut, infusion| Body { gut, blood: 0.0, infusion };
    let mut doses = vec![(0.0, dose(0.0, 300.0)), (0.5, dose(0.0, -300.0))];
    for due in [8.0, 16.0, 24.0, 32.0, 40.0] {
        let tablets = [0, 1, 1, 1, 1, 1, 1, 1, 1, 2][rng.usize(..10)];
        doses.extend(vec![(due + 2.0 * rng.f64().powi(3), dose(100.0, 0.0)); tablets]);
    }
    doses
}

fn main() -> std::process::ExitCode {
    common::main(|dev, options| {
        let (count, mut rng) = (if options.quick { 200 } else { 20_000 }, fastrand::Rng::with_seed(1));
        let (times, amounts): (Vec<Vec<f64>>, Vec<Vec<Body>>) =
            (0..count).map(|_| schedule(&mut rng).into_iter().unzip()).unzip();
        let (doses, amounts) = (Times::ragged(dev, &times)?, dev.array(&amounts.concat())?);
        let rates = dev.range(count).map(|patient| {
            let mut rng = Rng::new(1, patient, 0);
            [1.2, 0.1].map(|typical| (0.3 * rng.normal::<f64>()).exp() * typical)
        });

        let (rates, hours) = (rates.to_vec()?, Vec::from_iter((0..=288).map(|k| HOURS * f64::from(k) / 288.0)));
        let start = [Body { gut: 0.0, blood: 0.0, infusion: 0.0 }];
        let patients =
            Ensemble::new(Solver::<f64>::default(), &start, &rates, &hours, |_t, body: BodyVal, [uptake, loss]| {
                BodyVal {
                    gut: -uptake * body.gut,
                    blood: uptake * body.gut + body.infusion - loss * body.blood,
                    infusion: lit(0.0),
                }
            });
        let dosed = patients.with(|patient, _| patient.jumps(&doses, |k, _t, body| add(body, amounts.at(k))));
        let run = dosed.run(dev, &[0.05, 0.25, 0.5, 0.75, 0.95])?;
        if run.summary.failures > 0 {
            return Err(format!("{} solves failed", run.summary.failures).into());
        }

        let curves = Vec::from_iter(
            run.quantiles.iter().map(|level| Vec::from_iter(hours.iter().zip(level).map(|(&t, body)| (t, body.blood)))),
        );
        let peak = curves[4].iter().map(|point| point.1).fold(0.0, f64::max);
        println!("at any time, 95% of {count} patients have under {peak:.0} mg in their blood");
        options.save("dosing.png", |path| {
            picture::chart(path, [("hours", 0.0..HOURS), ("mg in the blood", 0.0..1.05 * peak)], |chart| {
                let band = |k: usize| Vec::from_iter(curves[k].iter().chain(curves[4 - k].iter().rev()).copied());
                chart.draw_series([0, 1].map(|k| Polygon::new(band(k), BLUE.mix(0.2))))?;
                Ok(chart.draw_series(LineSeries::new(curves[2].clone(), BLUE.stroke_width(2))).map(drop)?)
            })
        })
    })
}
