//! Arrays as bare columns: for moving them between devices, and for sharing them with other code.

use std::panic::Location;
use std::sync::Arc;

use smallvec::smallvec;

use super::Array;
use crate::error::{Caller, blame};
use crate::runtime::{self, Buffer, Columns, Faults, Memory, Node, State, Stored};
use crate::scalar::{Types, types_of};
use crate::trace::{Captured, Closure};
use crate::{Device, Element, Result};

impl Node {
    pub(crate) fn holding(
        device: &Device,
        shape: &[usize],
        types: Types,
        caller: Caller,
        columns: Columns,
    ) -> Arc<Self> {
        Arc::new(Self::new(device, shape, types, caller, Ok(State::Stored(Stored { columns, unchecked: Vec::new() }))))
    }

    /// Starts the node's work. It waits only if that could fault.
    pub(crate) fn columns(self: &Arc<Self>) -> Result<Columns> {
        if self.is_differentiated() {
            let cause = "this array depends on the argument of a derivative, which cannot follow it to the host, to another device \
                         or into a custom kernel. Keep the work in arrays, or read its `detach()`, or give that work a rule with \
                         `custom_pullback`";
            return Err(crate::Error::new(crate::ErrorKind::InvalidArgument, cause));
        }
        Ok(runtime::run(&[self], Faults::Check)?.remove(0).columns)
    }

    /// The bytes of each column.
    pub(crate) fn to_host(self: &Arc<Self>, caller: Caller) -> Result<Vec<Vec<u8>>> {
        let column = |(column, ty): (&_, &crate::ir::Ty)| {
            let mut bytes = self.device.blank::<u8>(self.len * ty.size())?;
            self.device.read(std::slice::from_ref(column), 0, &mut bytes, caller).map(|()| bytes)
        };
        blame(caller, || self.columns()?.iter().zip(&self.types).map(column).collect())
    }

    /// The same elements on `device`. A source that stores nothing is made again there.
    pub(crate) fn moved_to(self: &Arc<Self>, device: &Device, caller: Caller) -> Result<Arc<Self>> {
        let (len, types) = (self.len, self.types.clone());
        let state = self.state.as_ref().map_err(Clone::clone)?.lock().clone();
        match state {
            _ if self.device == *device => Ok(self.clone()),
            State::Lazy(recipe) if self.is_source() => {
                let node = Self::lazy(device, &self.shape, types, caller, (*recipe).clone(), Ok(()));
                node.state.as_ref().map_err(Clone::clone)?;
                Ok(Arc::new(node))
            }
            _ => {
                let (bytes, columns) = (self.to_host(caller)?, device.allocate_columns(&types, len)?);
                device.wait()?;
                bytes
                    .iter()
                    .zip(columns.chunks(1))
                    .try_for_each(|(bytes, column)| device.send(bytes, column, caller))?;
                Ok(Self::holding(device, &self.shape, types, caller, columns))
            }
        }
    }
}

impl Closure {
    /// The closure with copies on `device` of the arrays that it reads. A failure to copy one becomes its mistake.
    pub(crate) fn moved_to(&self, device: &Device, caller: Caller) -> Self {
        let mut moved = self.clone();
        let arrays = self.captures.arrays.iter().cloned().map(Node::of_captured);
        let copies: Result<Vec<Captured>> =
            arrays.clone().map(|array| Ok(array.moved_to(device, caller)? as Captured)).collect();
        moved.captures.arrays = copies.unwrap_or_else(|error| {
            let unreadable =
                |array: Arc<Node>| Node::new(device, &array.shape, array.types.clone(), caller, Err(error.clone()));
            arrays.map(|array| Arc::new(unreadable(array)) as Captured).collect()
        });
        moved
    }
}

/// The buffers of `array`. Its work has been started, and cannot fault.
#[track_caller]
pub fn columns<T: Element, const R: usize>(array: &Array<T, R>) -> Result<Columns> {
    columns_for(array, Location::caller())
}

/// [`columns`], for the line `caller`.
pub fn columns_for<T: Element, const R: usize>(array: &Array<T, R>, caller: Caller) -> Result<Columns> {
    blame(caller, || array.node().columns())
}

/// [`columns`] that may be written, since no other array has them from now on.
pub fn columns_mut<T: Element, const R: usize>(array: &mut Array<T, R>, caller: Caller) -> Result<Columns> {
    let device = array.device().clone();
    *array = from_columns(&device, array.shape(), columns_for(array, caller)?, caller);
    let state = &mut *array.node().state.as_ref().expect("it has just been made").lock();
    let State::Stored(stored) = state else { unreachable!("it has just been made") };
    for column in stored.columns.iter_mut() {
        if !column.is_unique() {
            *column = device.duplicate(column, column.bytes()).map_err(|error| error.at(caller))?;
        }
    }
    Ok(stored.columns.clone())
}

/// The array of `len` scalars in memory that other code made. `memory` gets their bytes, and is not called for none.
#[track_caller]
pub fn adopted<T: Element>(
    device: &Device,
    len: usize,
    memory: impl FnOnce(usize) -> Result<Box<Memory>>,
) -> Result<Array<T>> {
    if len == 0 {
        return device.array(&[]);
    }
    let (bytes, caller) = (len.saturating_mul(size_of::<T>()), Location::caller());
    let memory = device.admit(&types_of::<T>()).and_then(|()| memory(bytes)).map_err(|error| error.at(caller))?;
    Ok(from_columns(device, [len], smallvec![Buffer::foreign(memory, bytes)], caller))
}

/// The array of these buffers, which must have room for its columns.
fn from_columns<T: Element, const R: usize>(
    device: &Device,
    shape: [usize; R],
    columns: Columns,
    caller: Caller,
) -> Array<T, R> {
    let (len, types) = (super::shape::element_count(&shape).expect("the elements exist"), types_of::<T>());
    assert!(columns.len() == types.len() && columns.iter().zip(&types).all(|(c, ty)| c.bytes() >= ty.size() * len));
    Array::new(Node::holding(device, &shape, types, caller, columns), shape)
}
