//! A rough price for a function, by which the planner and the back ends choose between lowerings.

use super::{Binary, Expr, Function, Math, Region, Stmt, Unary};

/// The rounds a loop is assumed to run.
const ROUNDS: u64 = 256;
const LONG_ROUND: u64 = 256;

/// What a function costs to compile and to run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    /// The number of operations written down.
    pub size: u64,
    /// The time of one call, in additions.
    pub work: u64,
    pub has_loops: bool,
    /// Whether a loop has long rounds, or reads at its counter. A GPU has maps that suit those.
    pub has_heavy_loops: bool,
    pub has_checks: bool,
    pub has_reads: bool,
}

impl Cost {
    /// Whether the function can be applied to any bits with no harm done, so that nobody can tell if it saw padding.
    pub fn is_total(self) -> bool {
        !(self.has_loops || self.has_checks || self.has_reads)
    }
}

impl Function {
    pub fn cost(&self) -> Cost {
        let mut cost = Cost::default();
        cost.work = cost.add(&self.body);
        cost
    }
}

impl Cost {
    /// Counts `region` in, and returns its work.
    fn add(&mut self, region: &Region) -> u64 {
        let mut work = 0u64;
        for stmt in &region.stmts {
            self.size += 1;
            work = work.saturating_add(match stmt {
                Stmt::Let { expr, .. } => {
                    self.has_checks |= matches!(expr, Expr::Check { .. });
                    self.has_reads |= matches!(expr, Expr::Read { .. });
                    price(*expr)
                }
                Stmt::If { then, otherwise, .. } => self.add(then).max(self.add(otherwise)).saturating_add(1),
                Stmt::Loop { body, .. } => {
                    self.has_loops = true;
                    let round = self.add(body);
                    let walks = |stmt: &Stmt| {
                        matches!(stmt, Stmt::Let { expr: Expr::Read { index, .. }, .. } if body.args.contains(index))
                    };
                    self.has_heavy_loops |= round >= LONG_ROUND || body.stmts.iter().any(walks);
                    round.saturating_mul(ROUNDS)
                }
                Stmt::Custom { body, .. } => self.add(body),
                Stmt::While(_) | Stmt::Effect { .. } => 1,
            });
        }
        work
    }
}

fn price(expr: Expr) -> u64 {
    match expr {
        Expr::Const(..) | Expr::Param(..) | Expr::Bitcast(..) | Expr::After(..) => 0,
        Expr::Unary(Unary::Sqrt, _) | Expr::Binary(Binary::Div | Binary::DivUnlessZero | Binary::Rem, ..) => 8,
        Expr::Math(Math::Pow | Math::Log10 | Math::Erf | Math::Asinh | Math::Acosh | Math::Atanh, ..) => 80,
        Expr::Math(Math::Softplus | Math::LogAddExp, ..) => 60,
        Expr::Math(..) => 30,
        Expr::Read { .. } | Expr::Write { .. } | Expr::Get { .. } | Expr::Set { .. } => 2,
        // An element with a scratch array is costly, so that no kernel has copies of it side by side.
        Expr::Fill { len, .. } => ROUNDS * 2 + u64::from(len),
        _ => 1,
    }
}
