//! Folds and ensembles over MPI. Each test starts itself under `mpirun`.

use std::process::Command;

use foldwork::ErrorKind::*;
use foldwork::mpi::Ranks;
use foldwork::prelude::*;
use foldwork::{Result, device};

use crate::support::{assert_fails, child, hash, is_child, ordinary, printed, traced_hash, tree_fold};

/// Runs `test` in each rank of jobs of these `sizes`. The test that calls it has this `name`.
fn on_ranks(name: &str, sizes: &[usize], test: impl FnOnce(Ranks) -> Result<()>) {
    if is_child() {
        let (ranks, all) = (Ranks::start().unwrap(), device::all());
        // Each rank has another kind of device, as far as there are any.
        let dev = all[ranks.rank() % all.len()].clone();
        test(ranks.with_device(dev)).unwrap();
        return println!("this rank is done");
    }
    for size in sizes {
        let (rank, mut job) = (child(&format!("mpi::{name}")), Command::new("mpirun"));
        job.args(["--oversubscribe", "--allow-run-as-root", "--timeout", "300", "-n", &size.to_string()]);
        let output =
            job.arg(rank.get_program()).args(rank.get_args()).env("FOLDWORK_TEST_CHILD", "1").output().unwrap();
        let (is_success, report) = (output.status.success(), printed(output));
        assert!(is_success && report.matches("this rank is done").count() == *size, "{report}");
    }
}

#[test]
fn any_number_of_ranks_gives_the_same_bits() {
    on_ranks("any_number_of_ranks_gives_the_same_bits", &[1, 2, 3], |ranks| {
        for len in [0, 1, 2, 1000, 70_001] {
            let items = ordinary::<u64>(1, len);
            let own = ranks.device().array(&items[ranks.share(len)])?;
            assert_eq!(ranks.fold(&own, 9, traced_hash)?, tree_fold(&items, 9, hash));
            assert_eq!(ranks.gather(&own)?, items);
        }
        let rates: Vec<f64> = (0..101).map(|k| if k == 77 { f64::NAN } else { f64::from(k) / 30.0 }).collect();
        let ensemble = || {
            Ensemble::new(Solver::<f64>::new(Method::Tsit5), &[1.0], &rates, &[0.0, 0.5, 1.0], |_t, y, k| -k * y)
                .batch_size(16)
        };
        assert_eq!(
            format!("{:?}", ranks.run(ensemble(), &[0.25])?),
            format!("{:?}", ensemble().run(&device::cpu(), &[0.25])?)
        );

        let last = ranks.size() - 1;
        let stop = |_, _| {
            if ranks.rank() == last { std::ops::ControlFlow::Break(()) } else { std::ops::ControlFlow::Continue(()) }
        };
        let cut = ranks.run(ensemble().progress(stop), &[])?;
        assert_eq!((cut.ends.len(), cut.summary.is_cancelled), (101 * last / ranks.size() + 16, true));
        Ok(())
    });
}

#[test]
fn an_error_on_one_rank_reaches_all() {
    on_ranks("an_error_on_one_rank_reaches_all", &[2, 3], |ranks| {
        let (rank, cpu) = (ranks.rank(), device::cpu());
        let divisors = cpu.array(&[rank as i32 - 1])?;
        assert_fails(ranks.fold(&(6 / &divisors), 0, add), DivisionByZero, "rank 1 failed: integer division by zero");
        assert_fails(ranks.gather(&divisors.reshape([1, 1 + rank])), ShapeMismatch, "rank 1 failed");
        assert_fails(
            ranks.agree(device::named(if rank == 1 { "abacus" } else { "cpu" })),
            DeviceUnavailable,
            "`abacus`",
        );
        let differing =
            if rank == 1 { ranks.gather(&divisors).map(drop) } else { ranks.fold(&divisors, 0, add).map(drop) };
        assert_fails(differing, InvalidArgument, "rank 0 is at `fold` of (usize, i32) and rank 1 at `gather` of i32");
        let rates = vec![1.0; 2 + rank];
        let ensemble =
            || Ensemble::new(Solver::<f64>::new(Method::Tsit5), &[1.0], &rates, &[0.0, 1.0], |_t, y, k| -k * y);
        assert_fails(ranks.run(ensemble(), &[]), ShapeMismatch, "rank 1 has 3 members");
        assert_fails(ranks.run(ensemble(), &[2.0 * rank as f64]), InvalidArgument, "rank 1 failed: the level");
        let rate = [rank as f64];
        let other_rate =
            Ensemble::new(Solver::<f64>::new(Method::Tsit5), &[1.0], &rate, &[0.0, 1.0], |_t, y, k| -k * y);
        assert_fails(ranks.run(other_rate, &[]), InvalidArgument, "rank 1 has other inputs");
        assert_fails(ranks.fold(&divisors, rank as i32, add), InvalidArgument, "rank 1 has another");
        assert_eq!(ranks.fold(&cpu.full(1, 1), 0, add)?, ranks.size());

        if rank != 1 {
            (0..2).for_each(|_| _ = assert_fails(ranks.gather(&divisors), RankLost, "rank 1 has finished"));
        }
        Ok(())
    });
}

#[test]
fn a_panic_on_one_rank_holds_up_none() {
    on_ranks("a_panic_on_one_rank_holds_up_none", &[3], |ranks| {
        let (rank, ones) = (ranks.rank(), device::cpu().full(5, 1));
        let op = |a: Val<i32>, b: Val<i32>| if rank == 2 { panic!("on purpose") } else { a + b };
        match std::panic::catch_unwind(std::panic::AssertUnwindSafe(move || ({ ranks }).fold(&ones, 0, op))) {
            Ok(result) => _ = assert_fails(result, RankLost, "rank 2 has panicked"),
            Err(_) => assert_eq!(rank, 2),
        }
        Ok(())
    });
}
