//! Takes the steps of a loop: one at a time, several in a kernel, or by replaying a recording of some.

use std::rc::Rc;

use super::{Executable, Progress, read};
use crate::Result;
use crate::error::Caller;
use crate::lower::Turn;
use crate::plan::StepPlan;
use crate::runtime::runner::{Guard, Programs, Runner};
use crate::runtime::snapshot::Snapshot;
use crate::runtime::{Activity, Buffer, Device, Recording, Replay};

/// A recording has about this many commands, and never more than that many.
const RECORDED: usize = 128;
const MAX_RECORDED: usize = 4096;
/// It goes on for up to this many more steps, until the state is back in its first buffers.
const STEPS_TO_CLOSE: usize = 5;

/// One plan of the step, with the buffers that all its runs share.
struct Way<'a> {
    plan: &'a StepPlan,
    programs: &'a Programs,
    /// There is none until the first step, so a way that is never taken compiles nothing.
    runner: Option<Runner<'a>>,
}

/// Recorded steps, which leave the state in the buffers in which they found it.
struct Recorded {
    replay: Box<dyn Replay>,
    steps: usize,
    passes: u64,
    launches: u64,
}

pub(super) struct Stepper<'a> {
    device: &'a Device,
    snapshot: &'a Snapshot,
    caller: Caller,
    single: Way<'a>,
    fused: Option<Way<'a>>,
    recorded: Option<Recorded>,
    recording: Option<Rc<Recording>>,
    /// The clock's buffer, if the step reads it, and the number that it holds.
    clock: (Option<Buffer>, usize),
    fixed: Vec<Buffer>,
    pub state: Vec<Buffer>,
    pub taken: usize,
    /// Whether the last step has said that it ends the loop.
    pub stop: Option<Buffer>,
}

/// What the steps of a batch share.
#[derive(Clone, Copy)]
pub(super) struct Batch<'a> {
    /// The cell of the step's faults. Each step has codes of its own, from the batch's `first` on, unless it is fused
    /// or replayed.
    pub cell: Option<&'a Buffer>,
    pub first: usize,
    /// Whether a stop sets the cell as a fault does.
    pub is_armed: bool,
    /// For the loops within the step.
    pub progress: Option<&'a Progress<'a>>,
}

impl<'a> Stepper<'a> {
    /// A stepper within `outer`, from the columns of a state that are followed by those of the fixed arrays.
    pub fn new(
        outer: &Runner<'a>,
        executable: &'a Executable,
        snapshot: &'a Snapshot,
        caller: Caller,
        mut state: Vec<Buffer>,
    ) -> Result<Self> {
        let (device, recording, Executable { plan, programs, .. }) =
            (outer.device, outer.recording.clone(), executable);
        let way = |plan, programs| Way { plan, programs, runner: None };
        let (single, fused) =
            (way(&plan.single, &programs[0]), plan.fused.as_ref().map(|plan| way(plan, &programs[1])));
        let reads_clock = |plan: &StepPlan| plan.plan.tasks.iter().any(|task| task.inputs.contains(&0));
        let clock = match &recording {
            _ if !reads_clock(&plan.single) && !plan.fused.iter().any(reads_clock) => None,
            Some(recording) => Some(recording.allocate(size_of::<u64>()).inspect(|clock| recording.clear(clock, 2))?),
            None => Some(device.zeroed(2)?),
        };
        let (fixed, clock, recorded) = (state.split_off(plan.single.state.len()), (clock, 0), None);
        Ok(Self {
            device,
            snapshot,
            caller,
            single,
            fused,
            recorded,
            recording,
            clock,
            fixed,
            state,
            taken: 0,
            stop: None,
        })
    }

    /// The steps that go together: those of a kernel or of a replay.
    pub fn stride(&self) -> usize {
        let recorded = self.recorded.as_ref().map_or(1, |recorded| recorded.steps);
        self.fused.as_ref().map_or(recorded, |way| way.plan.depth)
    }

    pub fn is_fused(&self) -> bool {
        self.fused.is_some()
    }

    /// Whether it takes one step at a time.
    pub fn is_slow(&self) -> bool {
        self.fused.is_none() && self.recorded.is_none()
    }

    /// From now on, takes one step at a time.
    pub fn slow_down(&mut self) {
        (self.fused, self.recorded) = (None, None);
    }

    /// A state that later steps leave alone.
    pub fn checkpoint(&self) -> Result<Vec<Buffer>> {
        let kept = |buffer: &Buffer| match self.recorded {
            Some(_) => self.device.duplicate(buffer, buffer.bytes()),
            None => Ok(buffer.clone()),
        };
        self.state.iter().map(kept).collect()
    }

    /// Readies the way that the next step takes, and does the work that all steps share.
    fn prepare(&mut self) -> Result<()> {
        let way = self.fused.as_mut().unwrap_or(&mut self.single);
        if way.runner.is_some() {
            return Ok(());
        }
        let StepPlan { plan, hoisted, state, .. } = way.plan;
        let mut slots = vec![None; plan.slots];
        slots[0] = self.clock.0.clone();
        slots[state.end..].iter_mut().zip(&self.fixed).for_each(|(slot, buffer)| *slot = Some(buffer.clone()));
        let runner = Runner { recording: self.recording.clone(), ..Runner::new(self.snapshot, self.device, slots) };
        let programs = way.programs.of(&plan.tasks, self.snapshot, self.device)?;
        way.runner.insert(runner).launch_all(&plan.tasks[..*hoisted], programs, None, None)
    }

    /// Runs the tasks of a step once, for `depth` steps.
    fn launch(&mut self, depth: usize, guard: Guard, batch: Batch) -> Result<()> {
        self.prepare()?;
        let way = self.fused.as_mut().unwrap_or(&mut self.single);
        let (plan, runner) = (way.plan, way.runner.as_mut().expect("it is prepared"));
        runner.recording = self.recording.clone();
        runner.turn[Turn::Ahead as usize] = self.taken.wrapping_sub(self.clock.1) as u64;
        runner.turn[Turn::Depth as usize] = depth as u64;
        runner.turn[Turn::IsArmed as usize] = batch.is_armed.into();
        self.stop = None;
        runner.slots[plan.state.clone()].iter_mut().zip(self.state.drain(..)).for_each(|(slot, own)| *slot = Some(own));
        let programs = &way.programs.of(&plan.plan.tasks, self.snapshot, self.device)?[plan.hoisted..];
        runner.launch_all(plan.repeated(), programs, guard, batch.progress)?;
        self.state.extend(plan.next.iter().map(|&slot| runner.buffer(slot).clone()));
        self.stop = plan.stop.map(|slot| runner.buffer(slot).clone());
        let count = plan.count.map(|slot| read(self.device, runner.buffer(slot))).transpose()?;
        runner
            .slots
            .iter_mut()
            .zip(&plan.is_fixed)
            .filter(|&(_, &is_fixed)| !is_fixed)
            .for_each(|(slot, _)| *slot = None);
        runner.recording = None;
        self.taken += count.map_or(depth, |count| usize::from_le_bytes(count).clamp(1, depth));
        Ok(())
    }

    /// Starts the steps before `end`. After a failure, `taken` is the step that has failed.
    pub fn advance(&mut self, end: usize, batch: Batch) -> Result<()> {
        let sites: usize = self.single.plan.repeated().iter().map(|task| task.sites.len()).sum();
        while self.taken < end {
            let rest = end - self.taken;
            match (&self.fused, &self.recorded) {
                // The host must see whether they have stopped.
                (Some(way), _) if way.plan.stop.is_some() => {
                    return self.launch(rest.min(way.plan.depth), batch.cell.map(|cell| (cell, 1)), batch);
                }
                (Some(way), _) => {
                    self.launch(rest.div_ceil(rest.div_ceil(way.plan.depth)), batch.cell.map(|cell| (cell, 1)), batch)?
                }
                (_, Some(Recorded { replay, steps, passes, launches })) if *steps <= rest => {
                    let number = self.clock.0.as_ref().map(|clock| (clock, self.taken as u64));
                    self.device.observe(Activity::Run("replay"), self.caller, || replay.run(number))?;
                    self.device.count_passes(*passes);
                    self.device.count_launches(*launches);
                    (self.clock.1, self.taken) = (self.taken, self.taken + steps);
                }
                _ => {
                    self.recorded = None;
                    let guard = batch.cell.map(|cell| (cell, 1 + ((self.taken - batch.first) * sites) as u32));
                    self.launch(1, guard, batch)?;
                }
            }
            if let Some(recording) = self.recording.as_ref().filter(|it| it.is_spoilt() || it.len() > MAX_RECORDED) {
                recording.spoil();
                break;
            }
        }
        Ok(())
    }

    /// Records up to about `most` steps to replay from now on, if the step allows that.
    pub fn record(&mut self, most: usize, batch: Batch) -> Result<()> {
        self.prepare()?;
        self.stop = None;
        for buffer in self.state.iter_mut() {
            if !buffer.is_unique() {
                *buffer = self.device.duplicate(buffer, buffer.bytes())?;
            }
        }
        let (start, clock, columns) = (self.taken, self.clock.1, self.state.len());
        let recording = Rc::new(Recording::new(self.device, std::mem::take(&mut self.state)));
        (self.state, self.recording, self.clock.1) = (recording.first(columns), Some(recording.clone()), start);
        let strays = |state: &[Buffer]| Vec::from_iter((0..columns).filter(|&k| recording.position(&state[k]) != k));
        let mut spare_steps = STEPS_TO_CLOSE.min(most / 4);
        while !recording.is_spoilt() {
            self.advance(self.taken + 1, Batch { first: start, progress: None, ..batch })?;
            if recording.len() >= RECORDED || self.taken - start >= most.min(RECORDED) {
                if spare_steps == 0 || recording.len() > 2 * RECORDED || strays(&self.state).is_empty() {
                    break;
                }
                spare_steps -= 1;
            }
        }
        // One stray column may lie where another belongs.
        let (first, strays) = (recording.first(columns), strays(&self.state));
        let is_in_the_way = |k: usize| strays.contains(&recording.position(&self.state[k]));
        let moved =
            |&k: &usize| if is_in_the_way(k) { recording.duplicate(&self.state[k]) } else { Ok(self.state[k].clone()) };
        let sources = strays.iter().map(moved).collect::<Result<Vec<_>>>()?;
        strays.iter().zip(sources).for_each(|(&k, source)| recording.copy(&source, &first[k]));

        let steps = self.taken - start;
        (self.state, self.recording, self.taken, self.clock.1, self.stop) = (first, None, start, clock, None);
        if !recording.is_spoilt() {
            let (passes, launches) = (recording.passes(), recording.len() as u64);
            let replay = self.device.backend().replay(recording.commands())?;
            self.recorded = Some(Recorded { replay, steps, passes, launches });
        }
        Ok(())
    }
}
