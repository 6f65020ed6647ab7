//! Matrix products by cuBLAS, for `fast_math` alone.

use std::sync::Arc;

use foldwork_core::internal::Blocks;
use foldwork_core::internal::ir::Ty;
use foldwork_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;

use crate::Memory;
use crate::api::blas::{ALLOC_FAILED, Cublas, OP_N, files};
use crate::api::{Handle, output};
use crate::context::Context;

pub struct Blas {
    library: Cublas,
    handle: Mutex<Handle>,
    context: Arc<Context>,
}

// SAFETY: a handle may be used from any thread that has made its context current.
unsafe impl Send for Blas {}
// SAFETY: as above, and the lock admits one at a time.
unsafe impl Sync for Blas {}

fn check<T>(result: Result<T, i32>) -> Result<T> {
    result.map_err(|code| match code {
        ALLOC_FAILED => Error::new(ErrorKind::OutOfMemory, "cuBLAS is out of memory"),
        _ => Error::new(ErrorKind::Driver, format!("cuBLAS failed with status {code}")),
    })
}

impl Blas {
    /// The first cuBLAS that starts, if any. That of the `preferred` version is known to suit the driver and the GPU.
    pub fn new(context: &Arc<Context>, preferred: i32) -> Result<Option<Self>> {
        let stream = context.enter()?;
        for file in files(preferred, cfg!(windows)) {
            let Some(library) = Cublas::load(&file).filter(Cublas::has_products) else { continue };
            // SAFETY: the context is current, and the handle keeps it.
            let started =
                check(output(|handle| unsafe { library.cublasCreate_v2(handle) })).and_then(|handle| unsafe {
                    let blas = Self { library, handle: Mutex::new(handle), context: context.clone() };
                    check(blas.library.cublasSetStream_v2(handle, stream)).map(|()| blas)
                });
            match started {
                Err(error) if error.kind() != ErrorKind::OutOfMemory => {
                    tracing::warn!(target: "foldwork", %error, file, "a cuBLAS that does not start is passed over");
                }
                started => return started.map(Some),
            }
        }
        Ok(None)
    }

    pub fn multiply(
        &self,
        ty: Ty,
        ([batch, m, k, n], blocks): ([usize; 4], Blocks),
        buffers: [&Memory; 3],
    ) -> Result<()> {
        let (Blocks { start, len, count }, cells) = (blocks, [m * k, k * n, m * n]);
        let matrices = [batch, batch, count * batch];
        let starts = [0, 1, 2].map(|i| buffers[i].range(0, matrices[i] * cells[i] * ty.size()));
        let pointers = |matrix: usize, block: usize| {
            let along = start + block * len;
            let offsets =
                [matrix * cells[0] + along, matrix * cells[1] + along * n, (block * batch + matrix) * cells[2]];
            [0, 1, 2].map(|i| starts[i] + (offsets[i] * ty.size()) as u64)
        };
        // A call steps through the whole blocks or through the batch, whichever is longer.
        let stepped = Some(((k - start) / len).min(count)).filter(|&whole| whole > batch).unwrap_or(0);
        for matrix in (0..batch).take_while(|_| stepped > 0) {
            self.call(ty, [stepped, m, len, n, k], pointers(matrix, 0), [len, len * n, batch * cells[2]])?;
        }
        (stepped..count).try_for_each(|block| {
            self.call(ty, [batch, m, len.min(k - start - block * len), n, k], pointers(0, block), cells)
        })
    }

    /// The sizes are `[batch, m, k, n]`, and the distance between the left rows. The matrices lie `strides` apart.
    fn call(&self, ty: Ty, sizes: [usize; 5], [a, b, c]: [u64; 3], strides: [usize; 3]) -> Result<()> {
        let ([batch, m, k, n, pitch], [sa, sb, sc]) = (sizes.map(|len| len as i64), strides.map(|len| len as i64));
        self.context.enter()?;
        // cuBLAS is column-major, so it is given the product of the transposes in the other order.
        macro_rules! multiply {
            ($function:ident) => {{
                let (library, handle) = (&self.library, self.handle.lock());
                // SAFETY: the context is current, and each buffer's length was checked.
                unsafe {
                    library.$function(*handle, OP_N, OP_N, n, m, k, &1.0, b, n, sb, a, pitch, sa, &0.0, c, n, sc, batch)
                }
            }};
        }
        check(if ty == Ty::F32 {
            multiply!(cublasSgemmStridedBatched_64)
        } else {
            multiply!(cublasDgemmStridedBatched_64)
        })
    }
}

impl Drop for Blas {
    fn drop(&mut self) {
        // SAFETY: the handle is ours. A failure leaves nothing to do.
        let _ = self.context.wait().map(|()| unsafe { self.library.cublasDestroy_v2(*self.handle.get_mut()) });
    }
}
