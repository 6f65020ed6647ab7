//! Each row of the guide's table of NumPy's calls, against the results that `tools/numpy_reference.py` has stored.

use foldwork::prelude::*;
use foldwork::{Result, Scalar};
use serde_json::Value;

use crate::support::{assert_same, each_device, own_cpu};

/// The shape and the elements of a result.
type Found = Result<(Vec<usize>, Vec<f64>)>;

fn found<T: Scalar, const R: usize>(array: Array<T, R>) -> Found {
    Ok((array.shape().to_vec(), array.cast::<f64>().to_vec()?))
}

fn stored(array: &Value) -> (Vec<usize>, Vec<f64>) {
    let numbers = |key: &str| {
        array[key]
            .as_array()
            .unwrap()
            .iter()
            .map(|x| x.as_f64().unwrap_or_else(|| x.as_str().unwrap().parse().unwrap()))
    };
    (numbers("shape").map(|len| len as usize).collect(), numbers("cells").collect())
}

fn without_spaces(call: &str) -> String {
    call.split_whitespace().collect()
}

/// The text of each call, and what it gives for the inputs of a `case`.
fn calls(dev: &Device, case: &Value) -> Result<Vec<(String, Found)>> {
    macro_rules! each {
        ($($call:expr;)*) => { vec![$((without_spaces(stringify!($call)), found($call))),*] };
    }
    let [(shape, x), (_, v), (_, i)] = ["x", "v", "i"].map(|name| stored(&case[name]));
    let (rows, v, i) = (shape[0], dev.array(&v)?, dev.array(&i)?.cast::<usize>());
    let x = dev.array(&x)?.reshape([rows, shape[1]]);
    Ok(each! {
        &x - &v;
        &x / x.sum_axis(1).reshape([rows, 1]);
        (-x.powi(2)).exp();
        x.cast::<i32>();
        x.maximum(&v);
        x.clamp(-1.0, 2.0);
        x.is_nan();
        x.gt(0.0) & !x.gt(&v);
        x.gt(0.0).select(&x, &v);
        x.sum();
        x.sum_axis(0);
        x.mean_axis(1);
        x.variance_axis(0);
        x.variance_axis(1).sqrt();
        x.min_axis(0);
        x.max_axis(1);
        x.argmin_axis(0);
        x.argmax_axis(1);
        x.fold_axis(0, 1.0, mul);
        x.norm_axis(1);
        x.dot_axis(0, &x);
        x.gt(0.0).any_axis(1);
        x.gt(0.0).all_axis(0);
        x.gt(0.0).count_axis(1);
        x.median();
        x.median_axis(1);
        x.quantiles_axis(0, &[0.1, 0.5, 1.0]);
        x.quantiles_axis(1, &[0.25, 0.9]);
        x.scan_axis(1, 0.0, add);
        x.matvec(&v);
        x.transpose().matmul(&x);
        x.row(0);
        x.column(0);
        x.slice((every(2, ..), ..)).reverse(1);
        x.take(1, &i);
        x.filter(|x| x.gt(0.0));
        x.compress(0, x.sum_axis(1).gt(0.0));
        x.reshape(x.len());
        stack(1, [&x, &-&x]);
        x.concatenate(1, &x);
        x.pad(Boundary::Constant(0.0), [[1, 2], [0, 1]]);
        x.pad(Boundary::Mirror, [[2, 9], [9, 1]]);
        x.roll(1, -4);
        x.diff(0);
        x.sort_axis(1);
        v.argsort();
        v.sort().searchsorted(&x);
        v.sort().searchsorted_right(&x);
        x.unique();
        x.unique_counts().1;
    })
}

fn cases() -> serde_json::Map<String, Value> {
    serde_json::from_str(include_str!("../data/numpy_reference.json")).unwrap()
}

#[test]
fn the_table_of_the_guide_has_exactly_these_calls() -> Result<()> {
    let table = include_str!("../../docs/guide.md").split("\n| NumPy | Foldwork |").nth(1).unwrap();
    let rows = table.lines().skip(2).map_while(|row| row.split("` | `").nth(1)?.split("` |").next());
    let own = calls(&own_cpu(), &cases()["single"])?.into_iter().map(|(call, _)| call);
    assert_eq!(Vec::from_iter(rows.map(|call| without_spaces(&call.replace("\\|", "|")))), Vec::from_iter(own));
    Ok(())
}

#[test]
fn each_call_gives_what_numpy_does() -> Result<()> {
    for (name, case) in cases() {
        let results = case["results"].as_object().unwrap();
        for (call, found) in calls(&own_cpu(), &case)? {
            let want =
                results.iter().find(|(own, _)| without_spaces(own) == call).expect("the reference has each call").1;
            let is_empty_line = matches!(
                (&name[..], &call[..]),
                ("no rows" | "no columns", "x.median()") | ("no columns", "x.median_axis(1)")
            );
            if want.is_null() || is_empty_line {
                assert!(found.is_err(), "{call} of {name} gives {found:?}, and no error");
                continue;
            }
            let (found, want) = (found.unwrap_or_else(|error| panic!("{call} of {name}: {error}")), stored(want));
            let is_close = |(a, b): (&f64, &f64)| {
                a == b || (a - b).abs() <= 1e-13 * b.abs().max(1.0) || (a.is_nan() && b.is_nan())
            };
            assert!(
                found.0 == want.0 && found.1.iter().zip(&want.1).all(is_close),
                "{call} of {name}: {found:?} {want:?}"
            );
        }
    }
    Ok(())
}

#[test]
fn each_call_has_the_same_bits_everywhere() -> Result<()> {
    let case = &cases()["nan"];
    let want = calls(&own_cpu(), case)?;
    each_device(|dev| {
        for ((call, found), (_, want)) in calls(dev, case)?.into_iter().zip(&want) {
            println!("{call}");
            assert_same(&found?.1, &want.as_ref().unwrap().1);
        }
        Ok(())
    });
    Ok(())
}
