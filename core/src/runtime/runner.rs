//! Launches the tasks of a plan, and keeps their buffers.

use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use super::snapshot::Snapshot;
use super::time_loop::{self, Progress};
use super::{Activity, Buffer, Device, Launch, Program, Recording};
use crate::Result;
use crate::plan::{Form, Slot, Task};

/// A fault cell, and the code of the first site that uses it.
pub(super) type Guard<'a> = Option<(&'a Buffer, u32)>;

/// From a plan's first run on, the program of each task that is not a loop.
#[derive(Default)]
pub(super) struct Programs(OnceLock<Vec<Option<Arc<dyn Program>>>>);

impl Programs {
    pub fn of(&self, tasks: &[Task], snapshot: &Snapshot, device: &Device) -> Result<&[Option<Arc<dyn Program>>]> {
        if let Some(programs) = self.0.get() {
            return Ok(programs);
        }
        let has_program = |task: &Task| task.kernel.form != Form::Loop;
        let kernels = tasks.iter().filter(|task| has_program(task));
        let kernels = Vec::from_iter(kernels.map(|task| (&task.kernel, snapshot.entries[task.lead].node.caller)));
        let mut programs = device.programs(&kernels)?.into_iter();
        Ok(self.0.get_or_init(|| tasks.iter().map(|task| has_program(task).then(|| programs.next())?).collect()))
    }
}

pub(super) struct Runner<'a> {
    pub snapshot: &'a Snapshot,
    pub device: &'a Device,
    pub slots: Vec<Option<Buffer>>,
    /// In a loop, the word of each [`Turn`](crate::lower::Turn).
    pub turn: [u64; 3],
    /// It takes the launches instead of the device.
    pub recording: Option<Rc<Recording>>,
}

impl<'a> Runner<'a> {
    pub fn new(snapshot: &'a Snapshot, device: &'a Device, slots: Vec<Option<Buffer>>) -> Self {
        Self { snapshot, device, slots, turn: [0; 3], recording: None }
    }

    pub fn buffer(&self, slot: Slot) -> &Buffer {
        self.slots[slot as usize].as_ref().expect("a slot is filled before its use")
    }

    pub fn buffers<C: FromIterator<Buffer>>(&self, slots: &[Slot]) -> C {
        slots.iter().map(|&slot| self.buffer(slot).clone()).collect()
    }

    pub fn launch_all(
        &mut self,
        tasks: &[Task],
        programs: &[Option<Arc<dyn Program>>],
        mut guard: Guard,
        progress: Option<&Progress>,
    ) -> Result<()> {
        for (task, program) in tasks.iter().zip(programs) {
            match program {
                Some(program) => self.launch(task, &**program, guard.filter(|_| task.kernel.guarded)),
                None => self.run_loop(task, guard, progress),
            }
            .map_err(|error| error.at(self.snapshot.entries[task.lead].node.caller))?;
            guard.iter_mut().for_each(|(_, code)| *code += task.sites.len() as u32);
            task.release.iter().for_each(|&slot| self.slots[slot as usize] = None);
        }
        Ok(())
    }

    /// A loop is given the inputs that nothing else wants, so that it can write them in place.
    fn run_loop(&mut self, task: &Task, guard: Guard, progress: Option<&Progress>) -> Result<()> {
        let inputs = self.buffers(&task.inputs);
        task.release.iter().for_each(|&slot| self.slots[slot as usize] = None);
        let results = time_loop::run(self, task.lead, inputs, guard.map(|(cell, _)| cell), progress)?;
        task.outputs.iter().zip(results).for_each(|(&(slot, _), buffer)| self.slots[slot as usize] = Some(buffer));
        Ok(())
    }

    /// A buffer that starts as the one in `slot`: that buffer itself, if nothing else wants it.
    fn inherit(&mut self, task: &Task, slot: Slot) -> Result<Buffer> {
        let uses = task.inputs.iter().chain(&task.base).filter(|&&used| used == slot).count();
        let is_unique = |buffer: &mut Buffer| match &self.recording {
            Some(recording) => recording.lends_once(buffer),
            None => buffer.is_unique(),
        };
        let is_free = |buffer: &mut Buffer| uses == 1 && task.release.contains(&slot) && is_unique(buffer);
        if let Some(buffer) = self.slots[slot as usize].take_if(is_free) {
            return Ok(buffer);
        }
        match (&self.recording, self.buffer(slot)) {
            (Some(recording), original) => recording.duplicate(original),
            (None, original) => self.device.duplicate(original, original.bytes()),
        }
    }

    fn launch(&mut self, task: &Task, program: &dyn Program, faults: Guard) -> Result<()> {
        let mut outputs = SmallVec::<[Buffer; 8]>::new();
        for (position, &(slot, bytes)) in task.outputs.iter().enumerate() {
            let buffer = match (task.base.get(position), &self.recording) {
                (Some(&base), _) => self.inherit(task, base)?,
                (None, Some(recording)) => recording.allocate(bytes)?,
                (None, None) => self.device.allocate(bytes)?,
            };
            self.slots[slot as usize] = Some(buffer.clone());
            outputs.push(buffer);
        }
        let form = &task.kernel.form;
        if task.len == 0 && !matches!(form, Form::Fold { .. } | Form::Tally(_)) {
            return Ok(());
        }
        let params: SmallVec<[u64; 16]> =
            task.params.iter().map(|&word| self.snapshot.param(word, self.turn)).collect();
        let inputs: SmallVec<[Buffer; 8]> = self.buffers(&task.inputs);
        let (device, params, inputs, outputs) = (self.device, &params[..], &inputs[..], &outputs[..]);
        let recording = self.recording.as_deref();
        let launch = Launch { device, len: task.len, extent: task.extent, params, inputs, outputs, faults, recording };
        if let Some(recording) = recording {
            recording.count_pass();
            return program.run(&launch);
        }
        device.count_passes(1);
        device
            .observe(Activity::Run(form.name()), self.snapshot.entries[task.lead].node.caller, || program.run(&launch))
    }
}
