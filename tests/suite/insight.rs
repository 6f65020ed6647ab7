//! `explain`, profiles, and the events for `tracing`.

use std::time::Duration;

use foldwork::ErrorKind::ShapeMismatch;
use foldwork::prelude::*;

use crate::support::{Log, assert_fails_here, child, each_device, is_child, passes, printed};

#[test]
fn explain_tells_what_a_read_will_run_and_runs_nothing() {
    each_device(|dev| {
        let (a, b) = (dev.array(&[1f32; 1000])?, dev.array(&[(2u8, 3f32); 1000])?);
        let (total, line) = (zip(&a, &b).map(|(x, (_, y))| x * y).fold(0.0, add), line!());
        let shares = a.map(|x| x / total.val());
        let text = shares.explain()?;
        let lines: Vec<&str> = text.lines().map(str::trim).collect();
        assert_eq!(lines[0], format!("2 kernels on {}: 12004 bytes read, 4004 written", dev.name()));
        assert!(lines[1].starts_with("1. fold of 1000 elements"), "{text}");
        assert_eq!(lines[2], "reads 8000 bytes in 2 columns, writes 4 in 1");
        assert!(lines[3..6].iter().all(|from| from.contains(&format!("insight.rs:{line}:"))), "{text}");
        assert!(
            lines[6].starts_with("2. map of 1000 elements") && lines[8].contains(&format!(":{}:", line + 1)),
            "{text}"
        );

        assert!(a.filter(|x| x.gt(0.0)).map(|x| -x).explain()?.contains("1. filter of 1000 elements"));
        assert!(dev.range(1 << 40).explain()?.contains("8796093022208 written"));
        assert_fails_here(a.reshape([7, 7]).explain(), ShapeMismatch, "[7, 7]");
        assert_eq!((dev.stats().compiles, dev.stats().passes), (0, 0));
        assert_eq!(passes(dev, || shares.eval())?, 2);
        assert!(shares.explain()?.starts_with("0 kernels"));
        Ok(())
    });
}

#[test]
fn a_profile_gives_each_time_to_its_line() {
    each_device(|dev| {
        let line = line!() + 1;
        let upload = || dev.array(&vec![1u32; 100_000]);
        let scan = |a: Array<u32>| a.scan(0, add).eval();
        let read = |a: Array<u32>| a.read_range(5, &mut [0; 3]);
        let (result, profile) = dev.profile(|| (0..2).try_for_each(|_| read(scan(upload()?)?)));
        let rows: Vec<_> =
            profile.rows.iter().map(|row| (row.what, row.location.line() - line, row.calls, row.bytes)).collect();
        assert_eq!(rows, [("upload", 0, 2, 800_000), ("scan", 1, 2, 0), ("download", 2, 2, 24)]);
        let spent =
            profile.rows.iter().map(|row| [row.compile, row.transfer, row.device].map(|time| time > Duration::ZERO));
        assert!(spent.eq([[false, true, false], [true, false, true], [false, true, false]]), "{profile}");
        assert!(profile.to_string().lines().nth(2).unwrap().contains(&format!("insight.rs:{}:", line + 1)));

        // Profiles nest, and a warm kernel costs no compile.
        let ((_, inner), outer) = dev.profile(|| upload().map(|a| dev.profile(|| scan(a))).unwrap());
        assert_eq!((inner.rows.len(), inner.rows[0].compile, outer.rows.len()), (1, Duration::ZERO, 2));
        result
    });
}

#[test]
fn events_go_to_tracing() {
    // A subscriber belongs to the whole process.
    if !is_child() {
        let report = printed(child("insight::events_go_to_tracing").env("FOLDWORK_TEST_CHILD", "1").output().unwrap());
        return assert!(report.contains("1 passed"), "{report}");
    }
    let log = Log::default();
    tracing::subscriber::set_global_default(log.clone()).unwrap();
    assert_eq!(foldwork::device::cpu().array(&[1, 2]).unwrap().fold(0, add).get().unwrap(), 3);
    let (events, line) = (log.lines(), format!("insight.rs:{}:", line!() - 1));
    let starts = [
        r#"DEBUG message=upload device="cpu" bytes=8"#,
        r#"DEBUG message=compile device="cpu" form="fold""#,
        r#"TRACE message=launch device="cpu" form="fold""#,
        r#"DEBUG message=download device="cpu" bytes=4"#,
    ];
    assert_eq!(events.len(), starts.len(), "{events:#?}");
    assert!(
        events.iter().zip(starts).all(|(event, start)| event.starts_with(start) && event.contains(&line)),
        "{events:#?}"
    );
}
