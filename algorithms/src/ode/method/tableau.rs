//! Butcher tableaux, and the check of their order.

/// A stage's node, and its weights for the stages before it.
pub(super) type Stage = (f64, &'static [f64]);

/// The order conditions are checked up to this order, and to this accuracy.
const CHECKED_ORDER: u32 = 8;
const SLACK: f64 = 1e-10;

/// An explicit Runge-Kutta method, for [`Method::Explicit`](super::Method::Explicit). Its dense output is the cubic that
/// has the states and the slopes at both ends of a step.
///
/// ```
/// # use foldwork::{ode::Tableau, prelude::*};
/// static HEUN: Tableau = Tableau::new(2, &[(1.0, &[1.0])], &[0.5, 0.5]).with_error(&[-0.5, 0.5]);
/// let solver = Solver::<f64>::new(Method::Explicit(&HEUN));
/// let ends = foldwork::device::cpu().full(1, 1.0).map(|y0| solver.solve(y0, 0.0, 1.0, |_t, y| -y));
/// assert!((ends.to_vec()?[0].y - (-1f64).exp()).abs() < 1e-5);
/// # Ok::<(), foldwork::Error>(())
/// ```
///
/// A tableau that is malformed, or that misses the conditions of its order, is an error at the read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tableau {
    pub(in crate::ode) order: u32,
    pub(super) stages: &'static [Stage],
    pub(super) weights: &'static [f64],
    pub(in crate::ode) error: &'static [f64],
    pub(in crate::ode) coarse_error: Option<&'static [f64]>,
    /// Stages that only the dense output needs. They follow the slope at the new state.
    pub(super) dense_stages: &'static [Stage],
    /// The weights of the dense output's terms beyond the cubic's.
    pub(super) dense: &'static [&'static [f64]],
}

impl Tableau {
    /// A method of this `order`. Each of the `stages` after the first is its node and its weights for the stages before
    /// it. `weights` give the new state from all the stages. Leave out a last stage that is at the new state.
    pub const fn new(order: u32, stages: &'static [(f64, &'static [f64])], weights: &'static [f64]) -> Self {
        Self { order, stages, weights, error: &[], coarse_error: None, dense_stages: &[], dense: &[] }
    }

    /// Makes the method adaptive. The `weights` are the difference from those of a solution of one order less. There may
    /// be one more than there are stages, for the slope at the new state.
    #[must_use]
    pub const fn with_error(self, weights: &'static [f64]) -> Self {
        Self { error: weights, ..self }
    }

    /// The stages after the first, and then the slope at the new state.
    pub(in crate::ode) fn rows(&self) -> impl Iterator<Item = Stage> {
        self.stages.iter().copied().chain([(1.0, self.weights)])
    }

    /// The condition of each rooted tree, some more than once: its order, its value at each stage, and what the weighted
    /// sum of those must be.
    fn conditions(&self) -> Vec<(u32, Vec<f64>, f64)> {
        let mut trees = vec![(1, vec![1.0; self.stages.len() + 2], 1.0)];
        for order in 2..=self.order.min(CHECKED_ORDER) {
            let mut grown = Vec::new();
            // Every tree is a smaller one with another grafted onto its root.
            for (graft_order, graft, graft_sum) in &trees {
                let below: Vec<f64> = [0.0].into_iter().chain(self.rows().map(|(_, row)| dot(row, graft))).collect();
                for (stock_order, stock, stock_sum) in trees.iter().filter(|tree| graft_order + tree.0 == order) {
                    let sum = stock_sum * graft_sum * f64::from(*stock_order) / f64::from(order);
                    grown.push((order, stock.iter().zip(&below).map(|(u, v)| u * v).collect(), sum));
                }
            }
            trees.append(&mut grown);
        }
        trees
    }

    /// What is wrong with it, if anything.
    pub(in crate::ode) fn mistake(&self) -> Option<String> {
        let is_close = |a: f64, b: f64| (a - b).abs() <= SLACK;
        if self.order == 0 || self.error.len() > self.stages.len() + 2 {
            return Some(
                "a tableau needs an order of at least 1, and at most one error weight more than it has stages".into(),
            );
        }
        for (before, (node, row)) in (1..).zip(self.rows()) {
            if row.len() != before || !is_close(row.iter().sum(), node) || !(0.0..=1.0).contains(&node) {
                return Some(format!(
                    "the tableau's row {row:?} must have {before} weights that add up to its node {node}, from 0 to 1"
                ));
            }
        }
        let conditions = self.conditions();
        if let Some((order, ..)) = conditions.iter().find(|(_, values, sum)| !is_close(dot(self.weights, values), *sum))
        {
            return Some(format!("the tableau misses a condition of order {order}; check its numbers"));
        }
        let first_seen = conditions.iter().find(|(_, values, _)| !is_close(dot(self.error, values), 0.0));
        let is_sound =
            first_seen.map_or(self.error.is_empty() || self.order > CHECKED_ORDER, |tree| tree.0 == self.order);
        (!is_sound)
            .then(|| format!("the tableau's error weights are not those of a solution of order {}", self.order - 1))
    }
}

fn dot(weights: &[f64], values: &[f64]) -> f64 {
    weights.iter().zip(values).map(|(weight, value)| weight * value).sum()
}

#[cfg(test)]
mod tests {
    use super::Tableau;
    use crate::ode::Method::*;

    #[test]
    fn tableaux_meet_the_conditions_of_their_order_and_no_higher() {
        for method in [Euler, Rk4, BogackiShampine, CashKarp, Dopri5, Tsit5] {
            let tableau = *method.tableau().unwrap();
            assert_eq!(tableau.mistake(), None);
            assert!(Tableau { order: tableau.order + 1, ..tableau }.mistake().unwrap().contains("misses a condition"));
        }
        let dop853 = *Dop853.tableau().unwrap();
        for (order, error) in [(8, &[][..]), (6, dop853.error), (4, dop853.coarse_error.unwrap())] {
            assert_eq!(Tableau { order, error, ..dop853 }.mistake(), None);
        }
    }
}
