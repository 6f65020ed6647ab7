//! Puts scratch arrays in buffers, and updates them in place.
//!
//! Each array value owns its buffer. Whatever uses a value last may take the buffer over: a `Set`, the arms of a branch
//! or the state of a loop. Any earlier use that would change it works on a copy. The technique is known as bufferisation.
//!
//! An update is first moved as late as it can go, so that reading the old array after it, as a swap does, costs no copy.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Binary, Builder, Compare, Expr, Function, Id, Region, Stmt, Ty};

/// The type and the length of a scratch array's buffer.
pub type Buffer = (Ty, u32);

impl Region {
    /// The length of each value that comes from a `Fill` or a `Set` in the region.
    pub fn scratch_arrays(&self) -> FxHashMap<Id, u32> {
        self.scratch_arrays_with(Vec::new())
    }

    /// The same, with those that come from some arrays that are known already.
    pub(crate) fn scratch_arrays_with(&self, mut unseen: Vec<(Id, u32)>) -> FxHashMap<Id, u32> {
        let mut flows = FxHashMap::<Id, Vec<Id>>::default();
        self.each_expr(|id, expr| {
            if let Expr::Fill { len, .. } | Expr::Set { len, .. } = expr {
                unseen.push((id, len));
            }
        });
        if unseen.is_empty() {
            return FxHashMap::default();
        }
        let mut flow = |from: &[Id], to: &[Id]| {
            from.iter().zip(to).for_each(|(&from, &to)| flows.entry(from).or_default().push(to))
        };
        self.walk(&mut |stmt| match stmt {
            &Stmt::Let { id, expr: Expr::Select(_, a, b), .. } => flow(&[a, b], &[id; 2]),
            Stmt::If { then, otherwise, results, .. } => {
                [then, otherwise].into_iter().for_each(|arm| flow(&arm.results, results))
            }
            Stmt::Loop { init, body, results } => {
                [init, &body.results].into_iter().for_each(|from| flow(from, &body.args));
                flow(&body.args, results);
            }
            Stmt::Custom { args, body, results, .. } => {
                flow(args, &body.args);
                flow(&body.results, results);
            }
            Stmt::Let { .. } | Stmt::While(_) | Stmt::Effect { .. } => {}
        });
        let mut lens = FxHashMap::default();
        while let Some((id, len)) = unseen.pop() {
            if lens.insert(id, len).is_none() {
                unseen.extend(flows.get(&id).into_iter().flatten().map(|&next| (next, len)));
            }
        }
        lens
    }
}

impl Function {
    /// This simplified function with `Load` and `Store` in place of its scratch arrays, and the buffers that those name.
    /// It is `None` if there are no such arrays.
    pub fn in_place(&self) -> Option<(Self, Vec<Buffer>)> {
        let mut has_scratch = false;
        self.body.each_expr(|_, expr| {
            has_scratch |= matches!(expr, Expr::Fill { .. } | Expr::Get { .. } | Expr::Set { .. })
        });
        if !has_scratch {
            return None;
        }
        let mut pass = Pass {
            function: self,
            lens: self.body.scratch_arrays(),
            builder: Builder::default(),
            copies: vec![Id(0); self.types.len()],
            homes: FxHashMap::default(),
            buffers: Vec::new(),
            busy: FxHashSet::default(),
        };
        self.body.args.iter().for_each(|arg| pass.copies[arg.index()] = pass.builder.function_arg(self.ty(*arg)));
        pass.region(&self.body, FxHashSet::default());
        let results = pass.scalars(&self.body.results);
        Some((pass.builder.finish(results), pass.buffers))
    }
}

/// What an array's cells are to be.
#[derive(Clone, Copy, PartialEq)]
enum Content {
    Buffer(u32),
    Scalar(Id),
}

/// The arrays whose buffers some code may take over.
type Owned = FxHashSet<Id>;

struct Pass<'a> {
    function: &'a Function,
    lens: FxHashMap<Id, u32>,
    builder: Builder,
    /// What each scalar has become.
    copies: Vec<Id>,
    /// The buffer of each array.
    homes: FxHashMap<Id, u32>,
    buffers: Vec<Buffer>,
    busy: FxHashSet<u32>,
}

impl Pass<'_> {
    fn is_array(&self, id: &Id) -> bool {
        self.lens.contains_key(id)
    }

    fn scalars(&self, ids: &[Id]) -> Vec<Id> {
        ids.iter().map(|id| self.copies[id.index()]).collect()
    }

    fn content(&self, id: Id) -> Content {
        if self.is_array(&id) { Content::Buffer(self.homes[&id]) } else { Content::Scalar(self.copies[id.index()]) }
    }

    /// The arrays that `stmts` use, at any depth.
    fn used_by(&self, stmts: &[Stmt], used: &mut Vec<Id>) {
        for stmt in stmts {
            let mut note = |ids: &[Id]| used.extend(ids.iter().filter(|id| self.is_array(id)));
            match stmt {
                Stmt::Let { expr, .. } => note(&expr.operands()),
                Stmt::If { then, otherwise, .. } => {
                    [then, otherwise].into_iter().for_each(|arm| note(&arm.results));
                    [then, otherwise].into_iter().for_each(|arm| self.used_by(&arm.stmts, used));
                }
                Stmt::Loop { init, body, .. } => {
                    [init, &body.results].into_iter().for_each(|ids| note(ids));
                    self.used_by(&body.stmts, used);
                }
                Stmt::While(_) | Stmt::Effect { .. } => {}
                Stmt::Custom { .. } => unreachable!("custom rules are inlined"),
            }
        }
    }

    /// The statements of `region`, each with the arrays that it uses. A `Fill` or a `Set` waits until its result is wanted.
    fn scheduled<'r>(&self, region: &'r Region) -> Vec<(&'r Stmt, Vec<Id>)> {
        let (mut order, mut waiting) = (Vec::new(), FxHashMap::<Id, (&Stmt, Vec<Id>)>::default());
        let release = |mut id: Id, waiting: &mut FxHashMap<Id, (&'r Stmt, Vec<Id>)>, order: &mut Vec<_>| {
            let first = order.len();
            while let Some((stmt, used)) = waiting.remove(&id) {
                id = used.first().copied().unwrap_or(id);
                order.push((stmt, used));
            }
            order[first..].reverse();
        };
        for stmt in &region.stmts {
            let mut used = Vec::new();
            self.used_by(std::slice::from_ref(stmt), &mut used);
            match stmt {
                &Stmt::Let { id, expr: Expr::Fill { .. } | Expr::Set { .. }, .. } => {
                    _ = waiting.insert(id, (stmt, used))
                }
                // A loop that leaves gives its state as it was.
                Stmt::While(_) => {
                    order.push((stmt, region.args.iter().copied().filter(|id| self.is_array(id)).collect()))
                }
                _ => {
                    used.iter().for_each(|&id| release(id, &mut waiting, &mut order));
                    order.push((stmt, used));
                }
            }
        }
        region.results.iter().for_each(|&id| release(id, &mut waiting, &mut order));
        order
    }

    /// Emits the statements of `region`, which starts with the arrays `owned`. Returns those that it still has at its end.
    fn region(&mut self, region: &Region, mut owned: Owned) -> Owned {
        let order = self.scheduled(region);
        let mut last_use = FxHashMap::default();
        for (position, (_, used)) in order.iter().enumerate() {
            last_use.extend(used.iter().map(|&id| (id, position)));
        }
        last_use.extend(region.results.iter().map(|&id| (id, usize::MAX)));
        owned.retain(|id| last_use.contains_key(id) || !self.busy.remove(&self.homes[id]));
        for (position, (stmt, used)) in order.into_iter().enumerate() {
            let spent = used.into_iter().filter(|id| last_use[id] == position && owned.remove(id)).collect();
            for made in self.statement(stmt, spent) {
                if last_use.contains_key(&made) {
                    owned.insert(made);
                } else {
                    self.busy.remove(&self.homes[&made]);
                }
            }
        }
        owned
    }

    /// Emits `stmt`, which takes over or frees the buffers of the arrays `spent`. Returns the arrays that it makes.
    fn statement(&mut self, stmt: &Stmt, mut spent: Owned) -> Vec<Id> {
        let mut made = Vec::new();
        match *stmt {
            Stmt::Let { id, expr: Expr::Fill { value, .. }, .. } => made.push(self.start(id, value, &mut spent)),
            Stmt::Let { id, expr: Expr::Set { array, index, value, .. }, .. } => {
                made.push(self.start(id, array, &mut spent));
                let [index, value] = [index, value].map(|id| self.copies[id.index()]);
                self.builder.emit(Expr::Store { buffer: self.homes[&id], index, value });
            }
            Stmt::Let { id, expr: Expr::Get { array, index }, .. } => {
                self.copies[id.index()] = self.cell(self.content(array), self.copies[index.index()]);
            }
            Stmt::Let { id, expr: Expr::Select(cond, a, b), .. } if self.is_array(&id) => {
                let arms = [a, b].map(|side| Region { results: vec![side], ..Region::default() });
                return self.branch(cond, arms.each_ref(), &[id], spent);
            }
            Stmt::Let { id, expr, fast } => {
                self.copies[id.index()] = self.builder.emit_marked(expr.map(|id| self.copies[id.index()]), fast);
            }
            Stmt::If { cond, ref then, ref otherwise, ref results } => {
                return self.branch(cond, [then, otherwise], results, spent);
            }
            Stmt::Loop { ref init, ref body, ref results } => made = self.repeat(init, body, results, &mut spent),
            Stmt::While(cond) => self.builder.proceed_while(self.copies[cond.index()]),
            Stmt::Effect { op, ref args, ref results } => {
                let copies = self.builder.effect(op, self.scalars(args), results.iter().map(|&(_, ty)| ty));
                results.iter().zip(copies).for_each(|((id, _), copy)| self.copies[id.index()] = copy);
            }
            Stmt::Custom { .. } => unreachable!("custom rules are inlined"),
        }
        spent.iter().for_each(|id| _ = self.busy.remove(&self.homes[id]));
        made
    }

    fn allocate(&mut self, buffer: Buffer) -> u32 {
        let is_free = |&number: &u32| self.buffers[number as usize] == buffer && !self.busy.contains(&number);
        let number = (0..self.buffers.len() as u32).find(is_free).unwrap_or(self.buffers.len() as u32);
        self.buffers.extend((number as usize == self.buffers.len()).then_some(buffer));
        self.busy.insert(number);
        number
    }

    /// Gives `array` a buffer that holds `source`: the source's own, if that is among the `owned`.
    fn start(&mut self, array: Id, source: Id, owned: &mut Owned) -> Id {
        let home = if owned.remove(&source) {
            self.homes[&source]
        } else {
            let home = self.allocate((self.function.ty(array), self.lens[&array]));
            self.copy(home, self.content(source));
            home
        };
        self.homes.insert(array, home);
        array
    }

    fn cell(&mut self, content: Content, index: Id) -> Id {
        match content {
            Content::Buffer(buffer) => {
                self.builder.emit(Expr::Load { ty: self.buffers[buffer as usize].0, buffer, index })
            }
            Content::Scalar(value) => value,
        }
    }

    fn copy(&mut self, buffer: u32, content: Content) {
        let [zero, one, len] =
            [0, 1, self.buffers[buffer as usize].1].map(|word| self.builder.emit(Expr::Const(Ty::U32, word.into())));
        let counter = self.builder.open([Ty::U32])[0];
        let goes_on = self.builder.emit(Expr::Compare(Compare::Lt, counter, len));
        self.builder.proceed_while(goes_on);
        let index = self.builder.emit(Expr::Cast(Ty::U64, counter));
        let value = self.cell(content, index);
        self.builder.emit(Expr::Store { buffer, index, value });
        let next = self.builder.emit(Expr::Binary(Binary::Add, counter, one));
        let body = self.builder.close(vec![next]);
        self.builder.repeat(vec![zero], body);
    }

    /// Gives each of the arrays among `targets`, which have buffers, the matching one of `sources`, all at once.
    fn assign(&mut self, targets: &[Id], sources: &[Id]) {
        let pairs = targets.iter().zip(sources).filter(|(target, _)| self.is_array(target));
        let mut moves: Vec<(u32, Content)> =
            pairs.map(|(target, &source)| (self.homes[target], self.content(source))).collect();
        self.busy.extend(moves.iter().map(|&(to, _)| to));
        moves.retain(|&(to, from)| from != Content::Buffer(to));
        while let Some(&(first, _)) = moves.first() {
            let is_wanted = |buffer: u32| moves.iter().any(|&(_, from)| from == Content::Buffer(buffer));
            if let Some(position) = moves.iter().position(|&(to, _)| !is_wanted(to)) {
                let (to, from) = moves.remove(position);
                self.copy(to, from);
                continue;
            }
            // What is left are cycles, and a spare buffer breaks one.
            let spare = self.allocate(self.buffers[first as usize]);
            self.copy(spare, Content::Buffer(first));
            moves
                .iter_mut()
                .filter(|(_, from)| *from == Content::Buffer(first))
                .for_each(|(_, from)| *from = Content::Buffer(spare));
        }
    }

    /// Those of `ids` that stand where `places` has no array, as they have become.
    fn scalars_for(&self, places: &[Id], ids: &[Id]) -> Vec<Id> {
        places
            .iter()
            .zip(ids)
            .filter(|(place, _)| !self.is_array(place))
            .map(|(_, id)| self.copies[id.index()])
            .collect()
    }

    /// Binds the scalars among `places` to `copies`, and returns the arrays.
    fn bind(&mut self, places: &[Id], copies: Vec<Id>) -> Vec<Id> {
        let (arrays, scalars): (Vec<Id>, Vec<Id>) = places.iter().partition(|id| self.is_array(id));
        scalars.into_iter().zip(copies).for_each(|(id, copy)| self.copies[id.index()] = copy);
        arrays
    }

    /// The results lie where the first arm leaves them, and the second moves its own there.
    fn branch(&mut self, cond: Id, [then, otherwise]: [&Region; 2], results: &[Id], spent: Owned) -> Vec<Id> {
        let before = self.busy.clone();
        self.builder.open([]);
        let mut left = self.region(then, spent.clone());
        for (&result, &source) in results.iter().zip(&then.results) {
            if self.is_array(&result) {
                self.start(result, source, &mut left);
            }
        }
        let then = self.builder.close(self.scalars_for(results, &then.results));
        let after = std::mem::replace(&mut self.busy, before);

        self.builder.open([]);
        self.region(otherwise, spent);
        self.assign(results, &otherwise.results);
        let otherwise = self.builder.close(self.scalars_for(results, &otherwise.results));
        self.busy = after;
        let copies = self.builder.branch(self.copies[cond.index()], then, otherwise);
        self.bind(results, copies)
    }

    fn repeat(&mut self, init: &[Id], body: &Region, results: &[Id], spent: &mut Owned) -> Vec<Id> {
        // What the body reads from outside, it needs in every round.
        let mut borrowed = body.results.clone();
        self.used_by(&body.stmts, &mut borrowed);
        let borrowed: Vec<Id> = borrowed.into_iter().filter(|id| spent.remove(id)).collect();
        let mut state = Owned::default();
        for ((&arg, &start), &result) in body.args.iter().zip(init).zip(results) {
            if self.is_array(&arg) {
                state.insert(self.start(arg, start, spent));
                self.homes.insert(result, self.homes[&arg]);
            }
        }
        spent.extend(borrowed);

        let (starts, before) = (self.scalars_for(&body.args, init), self.busy.clone());
        let types: Vec<Ty> = starts.iter().map(|&id| self.builder.ty(id)).collect();
        let args = self.builder.open(types);
        self.bind(&body.args, args);
        self.region(body, state);
        self.assign(&body.args, &body.results);
        let round = self.builder.close(self.scalars_for(&body.args, &body.results));
        self.busy = before;
        let copies = self.builder.repeat(starts, round);
        self.bind(results, copies)
    }
}
