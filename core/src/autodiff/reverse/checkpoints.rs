//! Loops whose rounds must be reversed one by one, last first.
//!
//! A loop keeps its states on a *stack* in scratch memory. If it has more rounds than that holds, the way back runs stretches of it
//! again, and keeps the states that Griewank's binomial schedule says (*Achieving logarithmic growth of temporal and spatial
//! complexity in reverse automatic differentiation*, 1992). With 64 places, 2,145 rounds run twice more at most, and 47,905 three
//! times. So there is no cap, and the size of the stack changes no bit.

use super::decisions::Decisions;
use super::loops::most_rounds;
use super::slope::{Slopes, counting, fill, get, set};
use super::{Reverse, ty};
use crate::ir::{Id, Region, Ty};
use crate::scalar::{assemble, flatten};
use crate::trace::{self, Handle};
use crate::{Val, lit, select};

type Usize = Val<usize>;
/// A loop's first state, its body, and what is kept of each round.
type Rounds<'a> = (&'a [Id], &'a Region, &'a Decisions);

/// A stack takes about this many bytes, within those numbers of places.
const STACK_BYTES: usize = 8 << 10;
const PLACES: [usize; 2] = [8, 64];

/// A stack of states. Each comes after the number of its round, and before any mask of the [`Decisions`] of the round before.
#[derive(Clone)]
struct Stack {
    /// There is one more, which takes what does not fit.
    places: usize,
    /// For each value of a state, its length if it is a scratch array.
    lens: Vec<Option<u32>>,
    columns: Vec<Handle>,
}

impl Stack {
    fn new(places: usize, parts: &[(Ty, Option<u32>)]) -> Self {
        let mut stack = Self { places, lens: parts.iter().map(|&(_, len)| len).collect(), columns: Vec::new() };
        stack.columns = parts.iter().map(|&(ty, len)| fill(stack.cells(len), trace::constant(ty, 0))).collect();
        stack
    }

    fn cells(&self, len: Option<u32>) -> u32 {
        u32::try_from((self.places + 1) * len.unwrap_or(1) as usize).unwrap_or_else(|_| {
            trace::refuse(crate::Error::invalid_argument("a `Scratch` in a loop is too long to keep for a gradient"));
            1
        })
    }

    fn holding(&self, columns: &[Handle]) -> Self {
        Self { columns: columns.to_vec(), ..self.clone() }
    }

    /// The columns with `state` at `place`.
    fn with(&self, place: Usize, state: &[Handle]) -> Vec<Handle> {
        let put = |((&column, &len), &value): ((&Handle, &Option<u32>), &Handle)| match len {
            None => set(self.cells(len), column, place.handle(), value),
            Some(count) => counting(lit(count as usize), &[column], |k, column| {
                vec![set(
                    self.cells(len),
                    column[0],
                    (place * lit(count as usize) + k).handle(),
                    get(value, k.handle()),
                )]
            })[0],
        };
        self.columns.iter().zip(&self.lens).zip(state).map(put).collect()
    }

    fn at(&self, place: Usize) -> Vec<Handle> {
        let load = |(&column, &len): (&Handle, &Option<u32>)| match len {
            None => get(column, place.handle()),
            Some(len) => counting(lit(len as usize), &[fill(len, trace::constant(column.ty(), 0))], |k, array| {
                vec![set(len, array[0], k.handle(), get(column, (place * lit(len as usize) + k).handle()))]
            })[0],
        };
        self.columns.iter().zip(&self.lens).map(load).collect()
    }
}

/// What the first run of a loop has left.
pub(super) struct Checkpoints {
    rounds: Usize,
    /// It has the first states.
    stack: Stack,
    /// Whether those are surely all.
    is_complete: bool,
    decisions: Decisions,
    /// That of the last round.
    mask: Option<Handle>,
}

/// How many rounds to run before the next state is kept, if `rounds` are to be reversed with this many `places`.
fn stride(rounds: Usize, places: Usize) -> Usize {
    // With so many `runs` of each round, that many places `reach` so far, and one fewer reaches `rest`.
    let last = trace::repeat(&flatten([lit(1usize), places + lit(1), places]), |state| {
        let [runs, reach, _]: [Usize; 3] = assemble(&state);
        trace::proceed_while(reach.lt(rounds).handle());
        let quotient = |a: Usize, b: Usize| Usize::from_handle(a.handle().binary(crate::ir::Binary::Div, b.handle()));
        let further = quotient(reach * (places + runs + lit(1)), runs + lit(1));
        flatten([runs + lit(1), further, further - reach])
    });
    rounds - Usize::from_handle(last[2]).min(rounds - lit(1))
}

impl Reverse<'_> {
    /// The positions in the state of a loop of what changes.
    fn changing(body: &Region) -> Vec<usize> {
        (0..body.args.len()).filter(|&k| body.results[k] != body.args[k]).collect()
    }

    /// Runs a round of `body` on the part of its state that changes.
    fn next_state(&self, (init, body, decisions): Rounds, changing: &[Handle], run: impl FnOnce()) -> Vec<Handle> {
        let positions = Self::changing(body);
        self.bind(&body.args, &self.values(init));
        self.bind(&Vec::from_iter(positions.iter().map(|&k| body.args[k])), changing);
        run();
        positions.iter().map(|&k| self.value(body.results[k])).chain(decisions.mask(self)).collect()
    }

    pub(super) fn sweep_loop(&self, init: &[Id], body: &Region, results: &[Id]) -> Checkpoints {
        let changing = Self::changing(body);
        let parts = changing.iter().map(|&k| (ty(body.args[k]), self.len_of(body.args[k])));
        let decisions = Decisions::of(self, body);
        let mask = decisions.none().map(|mask| (mask.ty(), None));
        let parts = Vec::from_iter([(Ty::U64, None)].into_iter().chain(parts).chain(mask));
        let bytes: usize = parts.iter().map(|&(ty, len)| ty.size() * len.unwrap_or(1) as usize).sum();
        let places = (STACK_BYTES / bytes).clamp(PLACES[0], PLACES[1]);
        let enough = most_rounds(init, body).and_then(usize::checked_next_power_of_two).filter(|&most| most <= places);
        let stack = Stack::new(enough.unwrap_or(places), &parts);

        let start = [lit(0usize).handle()].into_iter().chain(changing.iter().map(|&k| self.value(init[k])));
        let last =
            trace::repeat(&Vec::from_iter(start.chain(decisions.none()).chain(stack.columns.iter().copied())), |all| {
                let ((state, columns), number) = (all.split_at(parts.len()), Usize::from_handle(all[0]));
                let columns = stack.holding(columns).with(number.min(lit(stack.places)), state);
                let next = self.next_state((init, body, &decisions), &state[1..], || {
                    body.stmts.iter().for_each(|stmt| self.repeat(stmt))
                });
                [flatten(number + lit(1)), next, columns].concat()
            });
        self.bind(results, &self.values(init));
        self.bind(&Vec::from_iter(changing.iter().map(|&k| results[k])), &last[1..]);
        let stack = stack.holding(&last[parts.len()..]);
        let mask = mask.map(|_| last[parts.len() - 1]);
        Checkpoints { rounds: Val::from_handle(last[0]), stack, is_complete: enough.is_some(), decisions, mask }
    }

    /// The state before the round `target`, from a `stack` of this `depth`. With it come the stack's new depth and columns.
    fn state_before(
        &self,
        target: Usize,
        (stack, depth): (&Stack, Usize),
        of @ (_, body, _): Rounds,
    ) -> [Vec<Handle>; 2] {
        let (top, width) = (stack.at(depth - lit(1)), stack.lens.len());
        let is_kept = Usize::from_handle(top[0]).eq(target);
        let mut last = trace::repeat(&[&top[..], &[depth.handle()], &stack.columns].concat(), |all| {
            let [number, depth] = [all[0], all[width]].map(Usize::from_handle);
            trace::proceed_while(number.lt(target).handle());
            let stride = stride(target + lit(1) - number, lit(stack.places + 1) - depth);
            let round = |_, state: &[Handle]| {
                let stmts = body.stmts.iter().filter(|stmt| !matches!(stmt, crate::ir::Stmt::While(_)));
                self.next_state(of, state, || stmts.for_each(|stmt| self.repeat(stmt)))
            };
            let state = [flatten(number + stride), counting(stride, &all[1..width], round)].concat();
            let columns = stack.holding(&all[width + 1..]).with(depth, &state);
            [state, flatten(depth + (number + stride).lt(target).cast::<usize>()), columns].concat()
        });
        let mut stack = last.split_off(width);
        stack[0] = (Usize::from_handle(stack[0]) - is_kept.cast::<usize>()).handle();
        [last, stack]
    }

    pub(super) fn rounds(&self, init: &[Id], body: &Region, results: &[Id], slopes: &mut Slopes) {
        let Checkpoints { rounds, stack, is_complete, decisions, mask } =
            self.checkpoints.borrow_mut().remove(&results[0]).expect("the loop has been swept");
        for (&result, &arg) in results.iter().zip(&body.args) {
            self.take(slopes, result).into_iter().for_each(|seed| self.give(slopes, arg, seed));
        }
        let own = body.args.iter().copied().filter(|arg| self.is_active(arg));
        let carried = Vec::from_iter(own.chain(self.active_around(&[body])));
        let depth: Usize = select(rounds.le(lit(stack.places)), rounds, lit(1));
        let held = if is_complete { Vec::new() } else { [&[depth.handle()], &stack.columns[..]].concat() };

        let (of, start) = ((init, body, &decisions), [held.clone(), self.pack(slopes, &carried)].concat());
        let last = counting(rounds, &[&start, mask.as_slice()].concat(), |done, all| {
            let ((held, packed), target) = (all[..start.len()].split_at(held.len()), rounds - done - lit(1));
            let [state, held] = match held.split_first() {
                None => [stack.at(target), Vec::new()],
                Some((&depth, columns)) => {
                    self.state_before(target, (&stack.holding(columns), Val::from_handle(depth)), of)
                }
            };
            let mut slopes = Slopes::default();
            self.unpack(&mut slopes, &carried, packed);
            self.next_state(of, &state[1..], || decisions.sweep(self, body, all.get(start.len()).copied()));
            self.back_from(body, &body.args, self.take_all(&mut slopes, &body.args), &mut slopes);
            [held, self.pack(&mut slopes, &carried), Vec::from_iter(mask.and(state.last().copied()))].concat()
        });
        self.unpack(slopes, &carried, &last[held.len()..start.len()]);
        for (&arg, &start) in body.args.iter().zip(init) {
            self.take(slopes, arg).into_iter().for_each(|slope| self.hand_back(slopes, arg, start, slope));
        }
    }
}
