//! What a region takes from the code around it.

use rustc_hash::FxHashSet;

use super::{Id, Region, Stmt};

impl Stmt {
    /// The values that it takes, apart from what its regions do.
    pub fn operands(&self) -> smallvec::SmallVec<[Id; 3]> {
        match self {
            Self::Let { expr, .. } => expr.operands(),
            Self::If { cond, .. } | Self::While(cond) => smallvec::smallvec![*cond],
            Self::Loop { init: args, .. } | Self::Custom { args, .. } | Self::Effect { args, .. } => args[..].into(),
        }
    }

    /// The values that it defines for the statements after it.
    pub fn results(&self) -> smallvec::SmallVec<[Id; 3]> {
        match self {
            Self::Let { id, .. } => smallvec::smallvec![*id],
            Self::If { results, .. } | Self::Loop { results, .. } | Self::Custom { results, .. } => results[..].into(),
            Self::Effect { results, .. } => results.iter().map(|&(id, _)| id).collect(),
            Self::While(_) => smallvec::SmallVec::new(),
        }
    }

    pub fn regions(&self) -> impl Iterator<Item = &Region> {
        let regions = match self {
            Self::If { then, otherwise, .. } => [Some(&**then), Some(&**otherwise)],
            Self::Loop { body, .. } | Self::Custom { body, .. } => [Some(&**body), None],
            Self::Let { .. } | Self::While(_) | Self::Effect { .. } => [None; 2],
        };
        regions.into_iter().flatten()
    }
}

impl Region {
    /// The number of its statements, at any depth.
    pub fn size(&self) -> usize {
        let mut size = 0;
        self.walk(&mut |_| size += 1);
        size
    }
}

/// The values that `regions` use and do not define, in the order of their first use.
pub fn outer_values(regions: &[&Region]) -> Vec<Id> {
    fn visit(region: &Region, seen: &mut FxHashSet<Id>, found: &mut Vec<Id>) {
        seen.extend(&region.args);
        for stmt in &region.stmts {
            found.extend(stmt.operands().into_iter().filter(|&id| seen.insert(id)));
            stmt.regions().for_each(|region| visit(region, seen, found));
            seen.extend(stmt.results());
        }
        found.extend(region.results.iter().filter(|&&id| seen.insert(id)));
    }
    let (mut seen, mut found) = Default::default();
    regions.iter().for_each(|region| visit(region, &mut seen, &mut found));
    found
}
