//! Functions with a derivative rule of their own.
//!
//! A rule is written for forward mode, and is linear in its tangents. Reversing it by those gives its transpose.

use rustc_hash::{FxHashMap, FxHashSet};

use super::slope::Slopes;
use super::{Outside, Reverse, chosen, ty};
use crate::autodiff::activity::{Flow, Links, any_links, moving_reads};
use crate::autodiff::{Memory, differentiate_with};
use crate::ir::{Binary, Id, Region, Stmt, Ty, Unary};
use crate::scalar::to_index;
use crate::trace::{self, Handle, Lambda};
use crate::{Val, lit, select};

/// A rule, as a function of its point and then its direction. It gives its values and then their tangents.
#[derive(Clone)]
struct Traced {
    rule: Lambda,
    /// The arguments whose tangents count, and the results that get one.
    links: [Vec<bool>; 2],
    /// Whether its values depend on the direction, as the error of an ODE's step does.
    steers: bool,
}

impl Traced {
    fn new(number: u32, args: &[Id], moving: &[bool]) -> Self {
        let (rule, types) =
            (trace::within([], |trace| trace.rules[number as usize].clone()), args.iter().copied().map(ty));
        let rule = Lambda::new(&Vec::from_iter(types).repeat(2), &mut |both| {
            let (point, direction) = both.split_at(args.len());
            let tangent =
                |(&tangent, &moves): (&Handle, &bool)| if moves { tangent } else { trace::constant(tangent.ty(), 0) };
            let (values, tangents) = (rule.apply)(point, &Vec::from_iter(direction.iter().zip(moving).map(tangent)));
            [values, tangents].concat()
        });
        let region = rule.region();
        let (direction, (values, tangents)) =
            (&region.args[args.len()..], region.results.split_at(region.results.len() / 2));
        let (flow, seeds) = (Flow::of(region, |_| None), Vec::from_iter(chosen(direction, moving)));
        let among = |ids: &[Id], set: &FxHashSet<Id>| Vec::from_iter(ids.iter().map(|id| set.contains(id)));
        let active = &flow.reached(seeds.clone()) & &flow.reversed().reached(tangents.to_vec());
        let steers = among(values, &Flow::of_values(region).reached(seeds)).contains(&true);
        Self { links: [among(direction, &active), among(tangents, &active)], steers, rule }
    }
}

/// The rule of each function that something may move, by its first result.
pub(super) struct Rules(FxHashMap<Id, Traced>);

impl Rules {
    pub fn of(region: &Region, moving: &FxHashSet<Id>) -> Self {
        let (mut rules, mut known) = (FxHashMap::default(), FxHashMap::default());
        region.walk(&mut |stmt| {
            let Stmt::Custom { rule, args, body, results } = stmt else { return };
            if body.results.iter().any(|id| moving.contains(id)) {
                trace::within([], |trace| trace.rules[*rule as usize].clone()).refuse_capture();
            }
            let moves = Vec::from_iter(args.iter().map(|arg| moving.contains(arg)));
            if let Some(&first) = results.first().filter(|_| moves.contains(&true)) {
                let traced = known.entry((*rule, moves.clone())).or_insert_with(|| Traced::new(*rule, args, &moves));
                rules.insert(first, traced.clone());
            }
        });
        Self(rules)
    }

    pub fn links(&self, stmt: &Stmt) -> Option<Links> {
        let Stmt::Custom { args, results, .. } = stmt else { return None };
        let links = results.first().and_then(|first| self.0.get(first)).map(|traced| &traced.links);
        Some(
            links.map_or_else(Links::default, |[from, to]| {
                [chosen(args, from).collect(), chosen(results, to).collect()]
            }),
        )
    }
}

/// A tangent for `x` that is about its size or 1, and has no pattern among the `number`s.
fn probe(x: Handle, number: Val<usize>) -> Handle {
    let bits = (((number + lit(1)) * lit(0x9e37_79b9_7f4a_7c15)) >> lit(40usize)).cast::<u32>();
    let size = (bits & lit(0xfff)).cast::<f32>().mul_add(lit(0.5 / 4096.0), lit(0.5));
    let signed: Val<f32> = select(bits.lt(lit(1 << 23)), size, -size);
    let scale = x.unary(Unary::Abs).binary(Binary::Max, lit(1f32).handle().cast(x.ty()));
    // No derivative is taken through it.
    scale.binary(Binary::Mul, signed.handle().cast(x.ty())).bitcast(x.ty().unsigned()).bitcast(x.ty())
}

/// `f`, or if it has a rule whose values depend on the direction, those values for a direction that moves everything.
///
/// So an ODE solve takes steps that suit its derivatives, and not only its state, which may be at rest. The arguments that are
/// `moving` and the columns that `move` are those that the slopes will be wanted of.
pub(crate) fn steered(f: Lambda, moving: &[bool], moves: &dyn Fn(u32, u32) -> bool) -> Lambda {
    let region = f.region();
    let sources = chosen(&region.args, moving).chain(moving_reads(region, moves)).collect();
    if !Rules::of(region, &Flow::of(region, any_links).reached(sources)).0.values().any(|rule| rule.steers) {
        return f;
    }
    let types = Vec::from_iter(region.args.iter().copied().map(ty));
    let mut read_types = FxHashMap::default();
    region.each_expr(|_, expr| {
        if let crate::ir::Expr::Read { ty, array, column, .. } = expr {
            read_types.insert((array, column), ty);
        }
    });
    Lambda::new(&types, &mut |args| {
        let tangent =
            |(k, &arg): (usize, &Handle)| if moving[k] { probe(arg, lit(k)) } else { trace::constant(arg.ty(), 0) };
        let read = |array: u32, column: u32, index: Handle| {
            let ty = read_types[&(array, column)];
            let x = trace::emit([index], |[index]| crate::ir::Expr::Read { ty, array, column, index });
            probe(x, to_index(index) + lit((array as usize + 1) * 7919 + column as usize * 104_729))
        };
        let seeds = vec![[0, 1f32.to_bits().into()].map(|word| trace::constant(Ty::F32, word))];
        let memory = Memory { moves, read: &read, write: &Memory::write_value, seeds };
        differentiate_with(region, args, &Vec::from_iter(args.iter().enumerate().map(tangent)), &memory).0
    })
}

impl Reverse<'_> {
    pub(super) fn custom(&self, stmt: &Stmt, slopes: &mut Slopes) {
        let Stmt::Custom { args, body, results, .. } = stmt else { unreachable!("it has a rule") };
        let seeds = self.take_all(slopes, results);
        let found = match &self.rules {
            None => {
                self.back_through(body, seeds, slopes);
                self.take_all(slopes, &body.args)
            }
            Some(Rules(rules)) => {
                let Some(Traced { rule, .. }) = rules.get(&results[0]) else { return };
                let (region, point) = (rule.region(), self.values(args));
                let is_steep = [self.tells_zeros_apart, results.iter().any(|id| self.steep.contains(id))];
                let lens = region.args.iter().zip(args.iter().cycle());
                let scratch_arrays = lens.filter_map(|(&own, &arg)| Some((own, self.len_of(arg)?))).collect();
                let outside = Outside { is_steep, scratch_arrays, ..Outside::default() };
                let moving = region.args[args.len()..].iter().zip(args).filter(|(_, arg)| self.is_active(arg));
                let seeds = [vec![None; results.len()], seeds].concat();
                let seeded = Vec::from_iter(seeds.iter().map(Option::is_some));
                let transpose = Reverse::with(region, moving.map(|(&id, _)| id).collect(), &seeded, &outside, None);
                let at_rest = [&point[..], &trace::zeros(&trace::types(&point))].concat();
                transpose.pull(&at_rest, seeds).args.split_off(args.len())
            }
        };
        args.iter()
            .zip(found)
            .for_each(|(&arg, slope)| slope.into_iter().for_each(|slope| self.give(slopes, arg, slope)));
    }
}
