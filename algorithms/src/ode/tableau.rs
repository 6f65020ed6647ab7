//! The methods, as Butcher tableaux.

/// A Runge-Kutta method with an embedded error estimate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Method {
    /// Dormand and Prince's pair of orders 5 and 4 (1980), with six evaluations a step. It is scipy's `RK45`.
    Dopri5,
    /// Tsitouras's pair of orders 5 and 4 (2011), with six evaluations a step and a smaller error than `Dopri5`.
    Tsit5,
}

/// An explicit method whose last stage is at the new state, so that it is also the next step's first.
pub(super) struct Tableau {
    pub order: u32,
    /// The stages after the first: the node of each, and its weights for the stages before it.
    pub stages: &'static [(f64, &'static [f64])],
    /// The weights of the difference between the two solutions.
    pub error: &'static [f64],
}

impl Method {
    pub(super) fn tableau(self) -> &'static Tableau {
        match self {
            Self::Dopri5 => &DOPRI5,
            Self::Tsit5 => &TSIT5,
        }
    }
}

const DOPRI5: Tableau = Tableau {
    order: 5,
    stages: &[
        (1.0 / 5.0, &[1.0 / 5.0]),
        (3.0 / 10.0, &[3.0 / 40.0, 9.0 / 40.0]),
        (4.0 / 5.0, &[44.0 / 45.0, -56.0 / 15.0, 32.0 / 9.0]),
        (8.0 / 9.0, &[19372.0 / 6561.0, -25360.0 / 2187.0, 64448.0 / 6561.0, -212.0 / 729.0]),
        (1.0, &[9017.0 / 3168.0, -355.0 / 33.0, 46732.0 / 5247.0, 49.0 / 176.0, -5103.0 / 18656.0]),
        (1.0, &[35.0 / 384.0, 0.0, 500.0 / 1113.0, 125.0 / 192.0, -2187.0 / 6784.0, 11.0 / 84.0]),
    ],
    error: &[71.0 / 57600.0, 0.0, -71.0 / 16695.0, 71.0 / 1920.0, -17253.0 / 339200.0, 22.0 / 525.0, -1.0 / 40.0],
};

/// The values are those that OrdinaryDiffEq.jl gives for the method.
#[rustfmt::skip]
const TSIT5: Tableau = Tableau {
    order: 5,
    stages: &[
        (0.161, &[0.161]),
        (0.327, &[-0.008480655492356989, 0.335480655492357]),
        (0.9, &[2.8971530571054935, -6.359448489975075, 4.3622954328695815]),
        (0.9800255409045097, &[5.325864828439257, -11.748883564062828, 7.4955393428898365, -0.09249506636175525]),
        (1.0, &[5.86145544294642, -12.92096931784711, 8.159367898576159, -0.071584973281401, -0.028269050394068383]),
        (1.0, &[0.09646076681806523, 0.01, 0.4798896504144996, 1.379008574103742, -3.290069515436081, 2.324710524099774]),
    ],
    error: &[
        -0.001780011052225777, -0.0008164344596567469, 0.007880878010261995, -0.1447110071732629,
        0.5823571654525552, -0.45808210592918697, 1.0 / 66.0,
    ],
};

#[cfg(test)]
mod tests {
    use super::*;

    /// The order condition of each rooted tree with up to five nodes: its order, its value at each stage, and what
    /// the weighted sum of those must be.
    fn conditions(tableau: &Tableau) -> Vec<(u32, Vec<f64>, f64)> {
        let times = |u: &[f64], v: &[f64]| u.iter().zip(v).map(|(u, v)| u * v).collect::<Vec<_>>();
        let mut trees = vec![(1, vec![1.0; tableau.error.len()], 1.0)];
        for order in 2..=5 {
            // Every tree is a smaller one with another grafted onto its root.
            for (stock_order, stock, stock_sum) in trees.clone() {
                for (_, graft, graft_sum) in trees.clone().into_iter().filter(|tree| stock_order + tree.0 == order) {
                    let below = tableau.stages.iter().map(|(_, weights)| times(weights, &graft).iter().sum());
                    let below: Vec<f64> = [0.0].into_iter().chain(below).collect();
                    let sum = stock_sum * graft_sum * f64::from(stock_order) / f64::from(order);
                    trees.push((order, times(&stock, &below), sum));
                }
            }
        }
        trees
    }

    #[test]
    fn tableaux_meet_their_order_conditions() {
        let dot = |weights: &[f64], values: &[f64]| weights.iter().zip(values).map(|(w, v)| w * v).sum::<f64>();
        for tableau in [Method::Dopri5, Method::Tsit5].map(Method::tableau) {
            for (node, weights) in tableau.stages {
                assert!((weights.iter().sum::<f64>() - node).abs() < 1e-14);
            }
            let (_, solution) = tableau.stages.last().unwrap();
            let mut estimates_something = false;
            for (order, values, sum) in conditions(tableau) {
                let miss = (dot(solution, &values) - sum).abs();
                assert!(miss < 1e-13, "order {order} is missed by {miss:e}");
                let error = dot(tableau.error, &values).abs();
                assert!(order == tableau.order || error < 1e-13, "the embedded order {order}");
                estimates_something |= error > 1e-5;
            }
            assert!(estimates_something);
        }
    }
}
