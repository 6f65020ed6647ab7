//! Links objects that were compiled apart, with the driver's linker.

use std::ffi::c_void;

use foldwork_core::Result;

use crate::api::driver::jit;
use crate::context::Context;
use crate::driver::{check, cuda, with_log};

/// The cubin that these relocatable ones make.
pub fn link(context: &Context, objects: &mut [Vec<u8>]) -> Result<Vec<u8>> {
    context.enter()?;
    let (mut state, mut log) = (std::ptr::null_mut(), [0u8; 4096]);
    let mut options = [jit::ERROR_LOG_BUFFER, jit::ERROR_LOG_BUFFER_SIZE];
    let mut values = [log.as_mut_ptr().cast(), std::ptr::without_provenance_mut::<c_void>(log.len() - 1)];
    // SAFETY: each option has its value, and they outlive the state. The image is the state's, and is copied before that ends.
    let linked = unsafe {
        check("link a kernel", cuda().cuLinkCreate_v2(2, options.as_mut_ptr(), values.as_mut_ptr(), &mut state))?;
        let (mut image, mut size, none) = (std::ptr::null_mut(), 0, std::ptr::null_mut::<c_void>());
        let added = objects.iter_mut().try_for_each(|object| {
            let (bytes, len) = (object.as_mut_ptr(), object.len());
            cuda().cuLinkAddData_v2(state, jit::INPUT_CUBIN, bytes, len, c"unit".as_ptr(), 0, none.cast(), none.cast())
        });
        let linked = added.and_then(|()| cuda().cuLinkComplete(state, &mut image, &mut size));
        let linked = linked.map(|()| std::slice::from_raw_parts(image.cast::<u8>(), size).to_vec());
        let _ = cuda().cuLinkDestroy(state);
        linked
    };
    check("link a kernel", linked).map_err(|error| with_log(&error, &log))
}
