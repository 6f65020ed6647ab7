//! How a gas changes at constant pressure, with no loss of heat. The formulas are those of Kee, Coltrin and Glarborg, *Chemically Reacting Flow*.
//!
//! The state is the moles of each species in what was one mole of gas, and then the temperature.

use std::f64::consts::{LN_10, LOG10_E};

use foldwork::prelude::*;

use super::reaction::{Amounts, Arrhenius, Efficiencies, Kind, Reaction, Troe};
use super::{ATMOSPHERE, GAS_CONSTANT, Mechanism, Species};

type Number = Val<f64>;

/// It stands for zero where a logarithm or a root is taken.
const TRACE: f64 = 1e-300;

/// A temperature in the forms that rates need, and what the gas holds at it.
struct Gas {
    t: Number,
    ln_t: Number,
    inverse_t: Number,
    /// The concentration of all species together, and of each.
    total: Number,
    concentrations: Vec<Number>,
    /// Each species's chemical potential at unit concentration, over `R T`.
    potentials: Vec<Number>,
}

impl Species {
    /// Its heat capacity over `R`, and its enthalpy and its Gibbs energy at one atmosphere over `R T`.
    fn properties(&self, t: Number, ln_t: Number, inverse_t: Number) -> [Number; 3] {
        let shift = (ATMOSPHERE / self.reference_pressure).ln();
        let in_range = |a: &[f64; 7]| {
            let series = |weights: [f64; 5]| {
                (0..4).rev().fold(lit(a[4] * weights[4]), |sum: Number, k| sum.mul_add(t, lit(a[k] * weights[k])))
            };
            let enthalpy = inverse_t.mul_add(lit(a[5]), series([1.0, 1.0 / 2.0, 1.0 / 3.0, 1.0 / 4.0, 1.0 / 5.0]));
            let entropy =
                ln_t.mul_add(lit(a[0]), series([0.0, 1.0, 1.0 / 2.0, 1.0 / 3.0, 1.0 / 4.0]) + lit(a[6] - shift));
            [series([1.0; 5]), enthalpy, enthalpy - entropy]
        };
        let later = self.bounds.iter().zip(&self.ranges[1..]);
        later.fold(in_range(&self.ranges[0]), |below, (&bound, range)| select(t.le(lit(bound)), below, in_range(range)))
    }
}

/// `sum + weight x`
fn plus(sum: Number, weight: f64, x: Number) -> Number {
    match weight {
        0.0 => sum,
        1.0 => sum + x,
        -1.0 => sum - x,
        _ => x.mul_add(lit(weight), sum),
    }
}

impl Gas {
    /// The logarithm of a rate constant, but for its sign.
    fn ln_rate(&self, Arrhenius { factor, exponent, activation }: Arrhenius) -> Number {
        plus(plus(lit(factor.abs().max(TRACE).ln()), exponent, self.ln_t), -activation, self.inverse_t)
    }

    /// `factor`, times each concentration to its power.
    fn mass_action(&self, factor: Number, powers: &Amounts) -> Number {
        powers.iter().fold(factor, |product, (&k, &power)| match power.fract() == 0.0 && power > 0.0 {
            true => product * self.concentrations[k].powi(power as i32),
            false => product * self.concentrations[k].max(lit(TRACE)).powf(lit(power)),
        })
    }

    fn third_bodies(&self, Efficiencies { default, others }: &Efficiencies) -> Number {
        others.iter().fold(self.total * lit(*default), |sum, (&k, efficiency)| {
            plus(sum, efficiency - default, self.concentrations[k])
        })
    }

    /// Troe's factor at this reduced pressure.
    fn broadening(&self, [a, third, first, second]: Troe, reduced: Number) -> Number {
        let decay = |scale: f64| if scale == 0.0 { lit(0.0) } else { (self.t * lit(-scale.recip())).exp() };
        let late = if second == 0.0 { lit(0.0) } else { (self.inverse_t * lit(-second)).exp() };
        let log = |x: Number| x.max(lit(TRACE)).ln() * lit(LOG10_E);
        let centre = log(plus(plus(late, 1.0 - a, decay(third)), a, decay(first)));
        let shifted = log(reduced) + centre.mul_add(lit(-0.67), lit(-0.4));
        let ratio = shifted / shifted.mul_add(lit(-0.14), centre.mul_add(lit(-1.27), lit(0.75)));
        (centre * lit(LN_10) / ratio.mul_add(ratio, lit(1.0))).exp()
    }

    /// The moles that react in a second and a cubic metre.
    fn progress(&self, reaction @ Reaction { sides: [reactants, products], rate, .. }: &Reaction) -> Number {
        let ln_rate = self.ln_rate(*rate);
        let mut net = self.mass_action(ln_rate.exp(), &reaction.orders);
        if reaction.is_reversible {
            let signed =
                products.iter().map(|(&k, &count)| (k, count)).chain(reactants.iter().map(|(&k, &count)| (k, -count)));
            let ln_reverse = signed.fold(ln_rate, |sum, (k, count)| plus(sum, count, self.potentials[k]));
            net -= self.mass_action(ln_reverse.exp(), products);
        }
        let net = if rate.factor < 0.0 { -net } else { net };
        match &reaction.kind {
            Kind::Elementary => net,
            Kind::ThreeBody(efficiencies) => net * self.third_bodies(efficiencies),
            Kind::Falloff(efficiencies, low, troe) => {
                let reduced = (self.ln_rate(*low) - ln_rate).exp() * self.third_bodies(efficiencies);
                let lindemann = reduced / (reduced + lit(1.0));
                net * troe.map_or(lindemann, |troe| lindemann * self.broadening(troe, reduced))
            }
        }
    }
}

/// The radicals that start an ignition are scarce at first, so the absolute tolerance is small.
pub fn solver() -> Solver<f64> {
    Solver::new(Method::Rodas5P).rtol(1e-4).atol(1e-13)
}

impl Mechanism {
    /// The slope of a `state` at this `pressure`.
    pub fn slope(&self, state: &[Number], pressure: Number) -> Vec<Number> {
        let (&t, moles) = state.split_last().expect("there is a temperature");
        let (ln_t, inverse_t) = (t.ln(), t.recip());
        let properties = Vec::from_iter(self.species.iter().map(|species| species.properties(t, ln_t, inverse_t)));
        let total = pressure * inverse_t * lit(GAS_CONSTANT.recip());
        let density = total / moles.iter().copied().sum::<Number>();
        let ln_unit = ln_t + lit((GAS_CONSTANT / ATMOSPHERE).ln());
        let concentrations = moles.iter().map(|&own| own * density).collect();
        let gas = Gas {
            t,
            ln_t,
            inverse_t,
            total,
            concentrations,
            potentials: properties.iter().map(|own| own[2] + ln_unit).collect(),
        };

        let mut made = vec![lit(0.0); moles.len()];
        for reaction @ Reaction { sides: [reactants, products], .. } in &self.reactions {
            let (progress, mut net) = (gas.progress(reaction), products.clone());
            reactants.iter().for_each(|(&k, count)| *net.entry(k).or_default() -= count);
            net.into_iter().for_each(|(k, count)| made[k] = plus(made[k], count, progress));
        }
        let volume = density.recip();
        let slopes = Vec::from_iter(made.into_iter().map(|made| made * volume));
        let weighed = |amounts: &[Number], column: usize| {
            amounts.iter().zip(&properties).map(|(&own, all)| own * all[column]).sum::<Number>()
        };
        let heating = -t * weighed(&slopes, 1) / weighed(moles, 0);
        slopes.into_iter().chain([heating]).collect()
    }

    /// For gases of these mole `fractions` and this `pressure`, from each of the `temperatures`: the time at which it is 400 K hotter, or NaN, its
    /// temperature at the time `until`, and how the solve went.
    pub fn ignitions(
        &self,
        solver: &Solver<f64>,
        temperatures: &Array<f64>,
        fractions: &[f64],
        [pressure, until]: [f64; 2],
    ) -> Array<(f64, f64, Status)> {
        temperatures.map(|cold| {
            let start = Vec::from_iter(fractions.iter().copied().map(val).chain([cold]));
            let gas = solver.list_trajectory(&start, 0.0, until, |_t, state| self.slope(state, val(pressure)));
            let gas = gas.mark_when(Crossing::Rising, |_t, state| state[fractions.len()] - (cold + 400.0));
            let (delay, (end, state)) = gas.fold(f64::NAN, |delay: Number, step| {
                select::<Number>(step.fired.ne(0) & delay.is_nan(), step.t, delay)
            });
            (delay, state[fractions.len()], end.status)
        })
    }
}
