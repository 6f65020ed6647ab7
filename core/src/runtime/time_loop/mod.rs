//! Runs a loop over arrays.
//!
//! The host starts its steps in *batches*, and looks at the device only between those. A stop is a check that the step has,
//! so the first stop or fault leaves its code in the loop's cell, and no loop of a closure runs after it. The host then goes back
//! to the start of the batch, and takes exactly the steps that are due. So no result depends on when it looks. A kernel that takes
//! several steps judges the stop itself, and is taken back only for a fault, to find its step.

mod body;
mod stepper;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) use body::{Body, Count, StandIns};
use stepper::{Batch, Stepper};

use super::runner::{Programs, Runner};
use super::{Buffer, Device};
use crate::graph::{Loop, Op};
use crate::plan::{Form, LoopPlan};
use crate::trace::{Fault, Site};
use crate::{Error, ErrorKind, Result};

/// It is told how many steps of how many are done.
pub(crate) type Progress<'a> = dyn Fn(usize, usize) -> ControlFlow<()> + 'a;

/// Batches grow by this factor while they take less time than that.
const GROWTH: usize = 4;
const BATCH_TIME: Duration = Duration::from_millis(25);
/// The first has this many strides, unless progress is reported or the loop may stop.
const FIRST_BATCH: usize = 256;
/// A replay gains nothing on launches that take longer than this, and a loop must be this many times a recording's length.
const SHORT_LAUNCH_NANOSECONDS: u64 = 20_000;
const MIN_REPLAYS: usize = 4;
const MIN_REPLAYED_LAUNCHES: usize = 64;
/// A loop that may stop looks after each of its first steps. Later it looks after about this time.
const FIRST_LOOKS: usize = 8;
const LOOK_NANOSECONDS: u64 = 300_000;
const MAX_STEPS_TO_LOOK: u64 = 32;
/// A batch needs a copy of the state, which must take no longer than a look.
const MAX_CHECKPOINT_BYTES: usize = 32 << 20;

/// The plans of a loop, and the programs of the single and the fused one.
pub(super) struct Executable {
    pub plan: LoopPlan,
    programs: [Programs; 2],
    /// Roughly the time of a single step.
    nanoseconds: u64,
}

impl Executable {
    pub fn of(of: &Arc<Loop>, device: &Device) -> Arc<Self> {
        device.loops().get(of).unwrap_or_else(|| {
            let plan = LoopPlan::new(of, device);
            let nanoseconds = plan.single.nanoseconds().max(1);
            device.loops().insert(of.clone(), Arc::new(Self { plan, programs: Default::default(), nanoseconds }))
        })
    }

    fn has_inner_loops(&self) -> bool {
        self.plan.single.repeated().iter().any(|task| task.kernel.form == Form::Loop)
    }

    /// Whether this many single `steps` are worth recording.
    pub fn is_replayed(&self, steps: usize, device: &Device) -> bool {
        let launches = self.plan.single.repeated().len();
        device.backend().replays()
            && self.nanoseconds <= launches as u64 * SHORT_LAUNCH_NANOSECONDS
            && steps >= MIN_REPLAYS
            && (steps.saturating_mul(launches) >= MIN_REPLAYED_LAUNCHES || self.has_inner_loops())
    }
}

fn read<const N: usize>(device: &Device, buffer: &Buffer) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    device.download(buffer, 0, &mut bytes).map(|()| bytes)
}

/// One run of a loop that the host must look at.
struct Watch<'a> {
    device: &'a Device,
    executable: &'a Executable,
    stepper: Stepper<'a>,
    count: Count,
    /// Those of one step, and the cell for them.
    sites: Vec<Site>,
    cell: Option<Buffer>,
    progress: Option<&'a Progress<'a>>,
}

/// Runs the loop at the node `lead` of what `outer` runs, and returns its columns. If the cell `guard` shows that the
/// `inputs` are garbage, so is the result.
pub(super) fn run(
    outer: &Runner,
    lead: usize,
    mut inputs: Vec<Buffer>,
    guard: Option<&Buffer>,
    progress: Option<&Progress>,
) -> Result<Vec<Buffer>> {
    let Op::Loop(of) = &outer.snapshot.graph.nodes[lead].op else { unreachable!("only a loop has this form") };
    let (device, entry) = (outer.device, &outer.snapshot.entries[lead]);
    let (executable, Body { snapshot, count }) = (&*Executable::of(of, device), entry.body());
    let single = &executable.plan.single;
    let sites: Vec<Site> =
        single.repeated().iter().flat_map(|task| &task.sites).map(|&site| snapshot.site(site)).collect();
    let guard = guard.filter(|_| single.plan.has_loops || !sites.is_empty());
    let is_skipped = match (&outer.recording, guard) {
        (Some(recording), _) => {
            (guard.is_some() || !sites.is_empty()).then(|| recording.spoil());
            recording.is_spoilt()
        }
        (None, Some(cell)) => read(device, cell)? != [0; 4],
        (None, None) => false,
    };
    let (mut columns, taken) = if is_skipped {
        inputs.truncate(single.state.len());
        (inputs, 0)
    } else {
        let mut stepper = Stepper::new(outer, executable, snapshot, entry.node.caller, inputs)?;
        if outer.recording.is_some() {
            stepper.advance(count.steps, Batch { cell: None, first: 0, is_armed: false, progress: None })?;
        } else {
            let cell = (!sites.is_empty()).then(|| device.zeroed(1)).transpose()?;
            stepper = Watch { device, executable, stepper, count: *count, sites, cell, progress }.run()?;
        }
        (stepper.state, stepper.taken)
    };
    if of.stop.is_some() {
        columns.push(device.upload(&taken.to_le_bytes())?);
    }
    Ok(columns)
}

impl<'a> Watch<'a> {
    fn run(mut self) -> Result<Stepper<'a>> {
        let (steps, executable) = (self.count.steps, self.executable);
        let stops = executable.plan.single.stop.is_some();
        let steps_to_look = (LOOK_NANOSECONDS / executable.nanoseconds).min(MAX_STEPS_TO_LOOK) as usize;
        let looks_at_each = !self.device.backend().replays()
            || steps_to_look < FIRST_LOOKS
            || self.stepper.state.iter().map(Buffer::bytes).sum::<usize>() > MAX_CHECKPOINT_BYTES;
        let looked_at = if looks_at_each { steps } else { steps.min(FIRST_LOOKS) };
        let mut reported = Instant::now();
        while stops && !self.stepper.is_fused() && self.stepper.taken < looked_at {
            if self.advance_unarmed(self.stepper.taken + 1)? {
                return self.finish();
            }
            self.report_after(&mut reported)?;
        }

        let rest = steps - self.stepper.taken;
        if !self.stepper.is_fused() && executable.is_replayed(rest, self.device) {
            let most = if stops { steps_to_look } else { usize::MAX }.min(rest / MIN_REPLAYS);
            let batch = Batch { cell: self.cell.as_ref(), first: 0, is_armed: true, progress: None };
            self.stepper.record(most, batch)?;
        }
        let mut strides = match (self.progress, &self.cell) {
            _ if stops => 1,
            (Some(_), _) => 1,
            (None, Some(_)) => FIRST_BATCH,
            (None, None) => usize::MAX,
        };
        while self.stepper.taken < steps {
            let (started, stride) = (Instant::now(), self.stepper.stride());
            // Each step of a batch has codes of its own.
            let room =
                self.cell.as_ref().map_or(usize::MAX, |_| i32::MAX as usize / self.sites.len() / stride * stride);
            let end =
                self.stepper.taken + strides.saturating_mul(stride).min(room.max(1)).min(steps - self.stepper.taken);
            let has_stopped = if stops && self.stepper.is_slow() {
                self.advance_unarmed(self.stepper.taken + 1)?
            } else {
                self.advance_armed(end)?
            };
            if has_stopped {
                break;
            }
            self.progress.map_or(Ok(()), |_| self.device.wait())?;
            self.report_after(&mut reported)?;
            if !stops && started.elapsed() < BATCH_TIME {
                strides = strides.saturating_mul(GROWTH);
            }
        }
        self.finish()
    }

    /// The steps of the user's that are done.
    fn done(&self) -> usize {
        self.count.first + self.stepper.taken * self.count.stride
    }

    /// A loop that has ended cannot be cancelled.
    fn finish(self) -> Result<Stepper<'a>> {
        _ = self.progress.map(|progress| progress(self.done(), self.count.total));
        Ok(self.stepper)
    }

    /// Reports the progress, if it was last `reported` some time ago.
    fn report_after(&self, reported: &mut Instant) -> Result<()> {
        let is_due = self.stepper.taken < self.count.steps && reported.elapsed() >= BATCH_TIME;
        let Some(progress) = self.progress.filter(|_| is_due) else { return Ok(()) };
        let (done, total) = (self.done(), self.count.total);
        if progress(done, total).is_break() {
            let cause = format!("the loop was cancelled after {done} of its {total} steps");
            return Err(Error::new(ErrorKind::Cancelled, cause));
        }
        *reported = Instant::now();
        Ok(())
    }

    /// `error`, which has come from the step of this `number`.
    fn blamed(&self, error: Error, number: usize) -> Error {
        error.in_steps(self.count.first + number * self.count.stride, self.count.stride)
    }

    /// Takes the steps before `end`, and returns the step and the site that have set the cell, if any. They are right if
    /// the steps were single, or one replay.
    fn batch(&mut self, end: usize, is_armed: bool) -> Result<Option<(usize, Site)>> {
        let (first, done, total) = (self.stepper.taken, self.done(), self.count.total);
        // A loop within the step reports too, so that a long one can be cancelled.
        let inner = self.progress.filter(|_| end == first + 1).map(|progress| {
            move |own: usize, of: usize| if own < of { progress(done, total) } else { ControlFlow::Continue(()) }
        });
        let batch =
            Batch { cell: self.cell.as_ref(), first, is_armed, progress: inner.as_ref().map(|inner| inner as _) };
        let started = self.stepper.advance(end, batch);
        started.map_err(|error| self.blamed(error, self.stepper.taken))?;
        let Some(cell) = &self.cell else { return Ok(None) };
        let code = u32::from_le_bytes(read(self.device, cell)?).checked_sub(1).map(|code| code as usize);
        code.map_or(Ok(()), |_| self.device.backend().clear(cell.memory(), 1))?;
        Ok(code.map(|code| (first + code / self.sites.len(), self.sites[code % self.sites.len()])))
    }

    /// Takes single steps up to `end`, of which only the last may stop the loop. Returns whether it does.
    fn advance_unarmed(&mut self, end: usize) -> Result<bool> {
        if let Some((number, site)) = self.batch(end, false)? {
            return Err(self.blamed(site.error(), number));
        }
        self.has_stopped()
    }

    fn has_stopped(&self) -> Result<bool> {
        self.stepper.stop.as_ref().map_or(Ok(false), |stop| Ok(read(self.device, stop)? != [0]))
    }

    /// Takes the steps up to `end` or to a stop before that. Returns whether there was one.
    fn advance_armed(&mut self, end: usize) -> Result<bool> {
        let (first, stride) = (self.stepper.taken, self.stepper.stride());
        let are_codes_exact = self.stepper.is_slow() || (!self.stepper.is_fused() && end - first <= stride);
        let may_go_back = self.cell.is_some() && (!are_codes_exact || self.executable.plan.single.stop.is_some());
        let checkpoint = may_go_back.then(|| self.stepper.checkpoint()).transpose()?;
        // A fused kernel comes to a stop by itself.
        let is_armed = !self.stepper.is_fused();
        let Some(mut found) = self.batch(end, is_armed)? else {
            return if is_armed { Ok(false) } else { self.has_stopped() };
        };
        self.stepper.slow_down();
        let go_back =
            |stepper: &mut Stepper| (stepper.state, stepper.taken) = (checkpoint.clone().unwrap_or_default(), first);
        if !are_codes_exact {
            go_back(&mut self.stepper);
            // Under `fast_math`, fused steps may round otherwise.
            let Some(exact) = self.batch(end, true)? else { return Ok(false) };
            found = exact;
        }
        let (number, site) = found;
        if site.fault != Fault::Stop {
            return Err(self.blamed(site.error(), number));
        }
        go_back(&mut self.stepper);
        self.advance_unarmed(number + 1)
    }
}
