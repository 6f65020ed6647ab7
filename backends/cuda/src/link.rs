//! Links objects that were compiled apart, with the driver's linker.

use std::ffi::c_void;

use cudarc::driver::sys::{self, CUjit_option, CUjitInputType};
use foldwork_core::Result;

use crate::context::{Context, check, with_log};

/// The cubin that these relocatable ones make.
pub fn link(context: &Context, objects: &mut [Vec<u8>]) -> Result<Vec<u8>> {
    context.enter()?;
    let kind = CUjitInputType::CU_JIT_INPUT_CUBIN;
    let (mut state, mut log) = (std::ptr::null_mut(), [0u8; 4096]);
    let mut options = [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values = [log.as_mut_ptr().cast(), std::ptr::without_provenance_mut::<c_void>(log.len() - 1)];
    // SAFETY: each option has its value, and they outlive the state. The image is the state's, and is copied before that ends.
    let linked = unsafe {
        check(
            "link a kernel",
            sys::cuLinkCreate_v2(2, options.as_mut_ptr(), values.as_mut_ptr(), &mut state).result(),
        )?;
        let (mut image, mut size, none) = (std::ptr::null_mut(), 0, std::ptr::null_mut::<c_void>());
        let added = objects.iter_mut().try_for_each(|object| {
            let (bytes, len) = (object.as_mut_ptr().cast(), object.len());
            sys::cuLinkAddData_v2(state, kind, bytes, len, c"unit".as_ptr(), 0, none.cast(), none.cast()).result()
        });
        let linked = added.and_then(|()| sys::cuLinkComplete(state, &mut image, &mut size).result());
        let linked = linked.map(|()| std::slice::from_raw_parts(image.cast::<u8>(), size).to_vec());
        let _ = sys::cuLinkDestroy(state);
        linked
    };
    check("link a kernel", linked).map_err(|error| with_log(&error, &log))
}
