//! The parts of a closure that each of its results needs.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::gradient::build::at;
use crate::ir::{Id, Region, Stmt, outer_values};

/// The statements of a region that some of its results need, and the positions of the arguments that those use.
pub(super) struct Cone {
    pub region: Region,
    pub args: Vec<usize>,
    pub size: usize,
}

impl Cone {
    /// One for each group of `results`, which are given by their positions.
    pub fn all<'a>(region: &Region, groups: impl Iterator<Item = &'a [usize]>) -> Vec<Self> {
        let args = FxHashMap::<Id, usize>::from_iter(region.args.iter().copied().zip(0..));
        let mut homes = FxHashMap::default();
        for (position, stmt) in region.stmts.iter().enumerate() {
            match stmt {
                Stmt::Let { id, .. } => homes.extend([(*id, position)]),
                Stmt::If { results, .. } | Stmt::Loop { results, .. } | Stmt::Custom { results, .. } => {
                    homes.extend(results.iter().map(|&id| (id, position)));
                }
                Stmt::While(_) | Stmt::Effect { .. } => {}
            }
        }
        let alone = |stmt: &Stmt| Region { stmts: vec![stmt.clone()], ..Region::default() };
        let needs = Vec::from_iter(region.stmts.iter().map(|stmt| outer_values(&[&alone(stmt)])));
        let cone = |group: &[usize]| {
            let results = at(&region.results, group);
            let (mut stmts, mut used, mut unseen) = (BTreeMap::new(), BTreeMap::new(), results.clone());
            while let Some(id) = unseen.pop() {
                used.extend(args.get(&id).map(|&position| (position, id)));
                if let Some(&home) = homes.get(&id).filter(|home| !stmts.contains_key(*home)) {
                    stmts.insert(home, region.stmts[home].clone());
                    unseen.extend(&needs[home]);
                }
            }
            let region =
                Region { args: used.values().copied().collect(), stmts: stmts.into_values().collect(), results };
            let mut size = 1;
            region.each_expr(|_, _| size += 1);
            Self { region, args: used.into_keys().collect(), size }
        };
        groups.map(cone).collect()
    }
}
