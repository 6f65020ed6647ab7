//! The laws of the algebra, for random closures and data.

use foldwork::__derive::Handle;
use foldwork::prelude::*;
use foldwork::{Result, Traced};
use proptest::collection::vec;
use proptest::prelude::any;

use crate::choices::Choices;
use crate::closure::{Closure, Generator};
use crate::step::Arrays;
use crate::support::{assert_same, awkward, devices, property_on};
use crate::table::Kind;

type Pair = (i16, f32);
type PairVal = (Val<i16>, Val<f32>);
const PAIR: Kind = Kind(6);

/// Checks `law` for random data, and with a way to make random closures from pairs to a pair.
fn holds(law: impl Fn(&Array<Pair>, &mut dyn FnMut(usize) -> Closure) -> Result<()>) {
    for dev in devices() {
        // Each case is new code, which only the CPU takes quickly.
        let cases = if dev.to_string().contains("threads") { 60 } else { 2 };
        property_on(vec![dev], cases, (vec(any::<u16>(), 400), any::<u64>()), |dev, (list, seed)| {
            let mut choices = Choices(&list);
            let a = dev.array(&awkward(seed, choices.length().min(5000)))?;
            let types = PAIR.types();
            law(&a, &mut |args| {
                Generator::new(&mut choices, &[], 1000, false).closure(&types.repeat(args), &types, None)
            })
        });
    }
}

fn call(closure: &Closure, args: impl Traced) -> PairVal {
    let mut handles: Vec<Handle> = Vec::new();
    args.each_handle(&mut |handle| handles.push(handle));
    let results = closure.trace(&handles, &Arrays(Vec::new()));
    (Val::from_handle(results[0]), Val::from_handle(results[1]))
}

#[test]
fn two_maps_are_the_map_of_both() {
    holds(|a, closure| {
        let (f, g) = (closure(1), closure(1));
        let both = a.map(|x| call(&g, call(&f, x))).to_vec()?;
        assert_same(&a.map(|x| call(&f, x)).map(|x| call(&g, x)).to_vec()?, &both);
        assert_same(&a.map(|x| call(&f, x)).eval()?.map(|x| call(&g, x)).to_vec()?, &both);
        assert_same(&a.map(|x| x).to_vec()?, &a.to_vec()?);
        Ok(())
    });
}

#[test]
fn zip_and_unzip_undo_each_other() {
    holds(|a, closure| {
        let f = closure(1);
        let mapped = || a.map(|x| call(&f, x));
        let ((left, right), (first, second)) = (mapped().unzip(), zip(a, mapped()).unzip());
        let want = mapped().to_vec()?;
        assert_same(&zip(left, right).to_vec()?, &want);
        assert_same(&[first.to_vec()?, second.to_vec()?].concat(), &[a.to_vec()?, want].concat());
        Ok(())
    });
}

#[test]
fn each_item_of_a_scan_is_the_fold_of_its_prefix() {
    holds(|a, closure| {
        let (op, init, len) = (closure(2), (7, 0.5), a.len());
        let op = || assume_associative(|x: PairVal, y: PairVal| call(&op, (x, y)));
        let all = [vec![init], a.scan(init, op()).to_vec()?].concat();
        assert_same(&a.exclusive_scan(init, op()).to_vec()?, &all[..len]);
        for end in (0..len.min(40)).chain([len / 3, len / 2, len]) {
            assert_same(&[a.slice(..end).fold(init, op()).get()?], &[all[end]]);
        }
        Ok(())
    });
}

#[test]
fn a_hylo_is_an_unfold_and_then_a_fold() {
    holds(|a, closure| {
        let (item, next, op) = (closure(1), closure(1), closure(2));
        let seeds = a.map(|x| (x.0.cast::<u8>() % 9, x));
        let step = |(left, x): (Val<u8>, PairVal)| maybe(left.gt(0), || (call(&item, x), (left - 1, call(&next, x))));
        let op = |sum: PairVal, x: PairVal| call(&op, (sum, x));
        let at_once = seeds.map(|seed| hylo::<_, PairVal, PairVal, _>(seed, step, seed.1, op));

        let rows = seeds.unfold::<PairVal>(8, step);
        let (items, lengths) = eval((rows.items, rows.lengths))?;
        let in_turn = zip(a.enumerate(), lengths).map(|((row, x), len)| {
            Seq::<Val<usize>>::range(0, len).map(|k| items.at([row, k])).fold::<PairVal, _>(x, op)
        });
        assert_same(&at_once.to_vec()?, &in_turn.to_vec()?);
        Ok(())
    });
}
