//! A short array that follows from the host's numbers. The host works it out and uploads it, which needs no compiler.

use std::sync::Arc;

use super::{Launch, Program};
use crate::Result;
use crate::ir::{Bindings, Function, Ty, interpret};
use crate::plan::{Form, Kernel};

pub(super) struct List {
    elements: Function,
    types: Vec<Ty>,
}

impl List {
    /// The program of `kernel`, if it is a list.
    pub fn of(kernel: &Kernel) -> Option<Arc<dyn Program>> {
        let Form::List { elements, types } = &kernel.form else { return None };
        Some(Arc::new(Self { elements: elements.clone(), types: types.clone() }))
    }
}

impl Program for List {
    fn run(&self, launch: &Launch) -> Result<()> {
        if let Some(recording) = launch.recording {
            recording.spoil();
            return Ok(());
        }
        let bindings = Bindings { params: launch.params, read: &|_, _, _| None };
        let words = interpret(&self.elements, &[], &bindings, 0).expect("a list has no reads, checks or loops");
        self.types.iter().zip(launch.outputs).enumerate().try_for_each(|(column, (ty, output))| {
            let own = words[column..].iter().step_by(self.types.len());
            let bytes: Vec<u8> = own.flat_map(|word| word.to_le_bytes().into_iter().take(ty.size())).collect();
            launch.device.backend().upload(output.memory(), &bytes)
        })
    }
}
