//! Printing arrays.

use foldwork::Result;
use foldwork::prelude::*;

use crate::support::{each_quick_device, own_cpu};

#[test]
fn an_array_prints_in_rows() -> Result<()> {
    let dev = own_cpu();
    assert_eq!(
        dev.range(12).reshape([2, 2, 3]).to_string(),
        "[[[ 0,  1,  2],\n  [ 3,  4,  5]],\n\n [[ 6,  7,  8],\n  [ 9, 10, 11]]]"
    );
    assert_eq!(format!("{:.2}", dev.array(&[(1.0 / 3.0, true), (f64::NAN, false)])?), "[(0.33, true), (NaN, false)]");
    assert_eq!(format!("{:.0}", dev.full(1, false)), "[false]");
    assert_eq!(format!("{:6.1} {}", dev.array(&[0.26, 7.0])?, dev.full([], 1e-9)), "[   0.3,    7.0] 1e-9");
    assert_eq!(format!("{:.1}", dev.full(1, Complex::new(1.0, -2.0))), "[1.0-2.0i]");
    assert_eq!(format!("{} {}", dev.range(0), dev.full([2, 0], 1)), "[] [] of shape [2, 0]");
    assert_eq!(dev.range(5).filter(|k| k.gt(2)).to_string(), "[3, 4]");
    assert_eq!(format!("{:#}", dev.range(2000)).split(',').count(), 2000);
    Ok(())
}

#[test]
fn a_large_array_copies_only_its_corners() {
    each_quick_device(|dev| {
        let x = dev.range(4000).cast::<u16>().reshape([2000, 2]).eval()?;
        let (text, profile) = dev.profile(|| x.to_string());
        let want =
            "[[   0,    1],\n [   2,    3],\n [   4,    5],\n ...,\n [3994, 3995],\n [3996, 3997],\n [3998, 3999]]";
        assert_eq!(text, want);
        assert!((24..200).contains(&profile.rows.iter().map(|row| row.bytes).sum::<u64>()), "{profile}");
        assert!(dev.range(1 << 50).to_string().ends_with("1125899906842623]"));
        Ok(())
    });
}

#[test]
fn an_error_is_printed_and_debug_runs_nothing() {
    let dev = own_cpu();
    let hidden = dev.range(5000).map(|k| 1 / (k - 2500));
    assert!(format!("{hidden:?}").contains("[5000]") && dev.stats().passes == 0);
    for (text, cause) in [
        (hidden.to_string(), "division by zero"),
        (dev.range(3).slice(..4).to_string(), "0..4"),
        ((dev.range(2) + dev.range(3)).to_string(), "[3]"),
    ] {
        assert!(text.starts_with("error: ") && text.contains(cause) && text.contains("display.rs"), "{text}");
    }
}
