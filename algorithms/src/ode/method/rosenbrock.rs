//! Steps of Rosenbrock methods. Each stage solves a linear system with the one matrix `M / (γ h) - J`.
//!
//! They know nothing of the state, so they serve a trajectory in a closure and a system that is a whole array alike.

use std::f64::consts::SQRT_2;

use foldwork::{Float, Val, lit};

use crate::floats::constant;

/// A step's equation, linearised at its start.
pub(in crate::ode) trait Linear {
    type State: Clone;

    /// The right-hand side at a `node` of the step.
    fn slope(&self, node: f64, y: &Self::State) -> Self::State;

    /// `base + factor Σ weights[k] terms[k]`, where a missing base is zero.
    fn sum(&self, base: Option<&Self::State>, factor: f64, weights: &[f64], terms: &[Self::State]) -> Self::State;

    /// The stage for the right-hand side `slope + M Σ weights[j] stages[j] / h + time_weight h ∂f/∂t`.
    fn stage(&self, slope: &Self::State, weights: &[f64], stages: &[Self::State], time_weight: f64) -> Self::State;
}

pub(in crate::ode) struct Stepped<S> {
    pub y: S,
    pub slope: S,
    pub error: S,
    pub stages: Vec<S>,
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::ode) enum Rosenbrock {
    Order2,
    Rodas5P,
}

impl Rosenbrock {
    pub fn gamma(self) -> f64 {
        match self {
            Self::Order2 => GAMMA,
            Self::Rodas5P => RODAS_GAMMA,
        }
    }

    /// Steps from `y`, where the right-hand side is `slope`.
    pub fn step<L: Linear>(self, linear: &L, y: &L::State, slope: &L::State) -> Stepped<L::State> {
        match self {
            Self::Order2 => rosenbrock23(linear, y, slope),
            Self::Rodas5P => rodas5p(linear, y, slope),
        }
    }

    /// The weights of the stages in each [term](crate::ode::dense) of the dense output.
    pub fn dense_weights(self) -> Vec<Vec<f64>> {
        // The published polynomial is `H₀ + θ H₁ + θ² H₂`.
        let [first, second, third] = RODAS_DENSE;
        match self {
            Self::Order2 => vec![vec![0.0, -1.0 / (GAMMA * (1.0 - 2.0 * GAMMA))]],
            Self::Rodas5P => [first, std::array::from_fn(|k| second[k] + third[k]), third.map(|weight| -weight)]
                .map(Vec::from)
                .into(),
        }
    }

    /// Whether a component may have stalled, from its last two stages. Those of Rodas5P are corrections at the step's end. A matrix that is
    /// far too stiff makes them alike: here, with a ratio from 2/3 to 8/3.
    pub fn doubts<T: Float>(self, earlier: Val<T>, last: Val<T>) -> Val<bool> {
        match self {
            Self::Order2 => lit(true),
            Self::Rodas5P => earlier.mul_add(constant::<T>(-5.0 / 3.0), last).abs().lt(earlier.abs()),
        }
    }
}

const GAMMA: f64 = 1.0 / (2.0 + SQRT_2);

/// The stages are `γ h` times the `k₁`, `k₂ - k₁` and `k₃` of Shampine and Reichelt, *The MATLAB ODE Suite*.
fn rosenbrock23<L: Linear>(linear: &L, y: &L::State, slope: &L::State) -> Stepped<L::State> {
    const E32: f64 = 6.0 + SQRT_2;
    let unit = GAMMA.recip();
    let mut stages = vec![linear.stage(slope, &[], &[], GAMMA)];
    let middle = linear.slope(0.5, &linear.sum(Some(y), unit, &[0.5], &stages));
    stages.push(linear.stage(&middle, &[-1.0 / GAMMA], &stages, 0.0));
    let next = linear.sum(Some(y), unit, &[1.0, 1.0], &stages);
    let next_slope = linear.slope(1.0, &next);
    let slopes = linear.sum(Some(&next_slope), 1.0, &[2.0, E32], &[slope.clone(), middle]);
    stages.push(linear.stage(&slopes, &[-(E32 + 2.0) / GAMMA, -E32 / GAMMA], &stages, GAMMA));
    let error = linear.sum(None, unit, &[-1.0 / 6.0, -2.0 / 6.0, 1.0 / 6.0], &stages);
    Stepped { y: next, slope: next_slope, error, stages }
}

fn rodas5p<L: Linear>(linear: &L, y: &L::State, slope: &L::State) -> Stepped<L::State> {
    let (mut stages, mut state) = (vec![linear.stage(slope, &[], &[], RODAS_GAMMA)], y.clone());
    let plus_last =
        |state: &L::State, stages: &[L::State]| linear.sum(Some(state), 1.0, &[1.0], &stages[stages.len() - 1..]);
    for (node, time_weight, states, weights) in RODAS_STAGES {
        state = if states.is_empty() { plus_last(&state, &stages) } else { linear.sum(Some(y), 1.0, states, &stages) };
        stages.push(linear.stage(&linear.slope(node, &state), weights, &stages, time_weight));
    }
    let next = plus_last(&state, &stages);
    Stepped { slope: linear.slope(1.0, &next), y: next, error: stages[stages.len() - 1].clone(), stages }
}

/// The values of Rodas5P are those that OrdinaryDiffEq.jl gives.
const RODAS_GAMMA: f64 = 0.21193756319429014;

/// For each stage after the first: its node, the weight of `∂f/∂t`, and the weights of the earlier stages in its state
/// and in its right-hand side. Where the state has none, it is the one before plus the stage before.
#[rustfmt::skip]
const RODAS_STAGES: [(f64, f64, &[f64], &[f64]); 7] = [
    (0.6358126895828704, -0.42387512638858027, &[3.0], &[-14.155112264123755]),
    (0.4095798393397535, -0.3384627126235924,
        &[2.849394379747939, 0.45842242204463923],
        &[-17.97296035885952, -2.859693295451294]),
    (0.9769306725060716, 1.8046452872882734,
        &[-6.954028509809101, 2.489845061869568, -10.358996098473584],
        &[147.12150275711716, -1.41221402718213, 71.68940251302358]),
    (0.4288403609558664, 2.325825639765069,
        &[2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641],
        &[165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306]),
    (1.0, 0.0,
        &[-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256, 0.030198172008377946],
        &[24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125, -0.6610691825249471]),
    (1.0, 0.0, &[],
        &[30.91273214028599, -3.1208243349937974, 77.79954646070892, 34.28646028294783, -19.097331116725623,
            -28.087943162872662]),
    (1.0, 0.0, &[],
        &[37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047, -40.06618937091002,
            -54.66780262877968, -9.48861652309627]),
];

#[rustfmt::skip]
const RODAS_DENSE: [[f64; 8]; 3] = [
    [25.948786856663858, -2.5579724845846235, 10.433815404888879, -2.3679251022685204,
        0.524948541321073, 1.1241088310450404, 0.4272876194431874, -0.17202221070155493],
    [-9.91568850695171, -0.9689944594115154, 3.0438037242978453, -24.495224566215796,
        20.176138334709044, 15.98066361424651, -6.789040303419874, -6.710236069923372],
    [11.419903575922262, 2.8879645146136994, 72.92137995996029, 80.12511834622643,
        -52.072871366152654, -59.78993625266729, -0.15582684282751913, 4.883087185713722],
];
