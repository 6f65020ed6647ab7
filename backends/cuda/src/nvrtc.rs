//! Compiles CUDA C with NVRTC. It needs no GPU.

use std::ffi::{CStr, CString};

use cudarc::nvrtc::result::{self as nvrtc, NvrtcError};
use cudarc::nvrtc::sys;
use foldwork_core::{Error, ErrorKind, Result};
use rayon::prelude::*;

use crate::unavailable;

/// These keep arithmetic as IEEE 754 and the source have it.
const EXACT: [&str; 4] = ["--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true"];

/// A multiprocessor has so many. A linked function must leave enough of them for all the threads of its caller.
const REGISTERS: u32 = 1 << 16;
const MILDLY: &str = "--ptxas-options=-O1";
const STACK_BYTES: usize = 8 << 20;

/// NVRTC, set up for one architecture.
pub struct Compiler {
    /// The major version of NVRTC.
    version: i32,
    minor: i32,
    architecture: i32,
    /// Whether NVRTC knows the architecture. If not, it writes PTX for an older one, and the driver finishes the job.
    native: bool,
}

/// All that decides what a source compiles to.
impl std::fmt::Display for Compiler {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { version, minor, architecture, native } = self;
        write!(f, "NVRTC {version}.{minor} for {}_{architecture} {EXACT:?}", if *native { "sm" } else { "compute" })
    }
}

fn check<T>(result: Result<T, NvrtcError>) -> Result<T> {
    result.map_err(|NvrtcError(code)| Error::new(ErrorKind::Driver, format!("NVRTC failed: {code:?}")))
}

struct Program(sys::nvrtcProgram);

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the program is ours. A failure leaves nothing to do.
        let _ = unsafe { nvrtc::destroy_program(self.0) };
    }
}

impl Compiler {
    /// A compiler for a compute capability, such as 90. The error says what to install.
    pub fn new(architecture: i32) -> Result<Self> {
        // SAFETY: this only tries to load NVIDIA's library.
        if !unsafe { sys::is_culib_present() } {
            return Err(unavailable(
                "NVRTC (libnvrtc) was not found; install the CUDA toolkit or the `nvidia-cuda-nvrtc` package, and put \
                 its library folder on the library search path (LD_LIBRARY_PATH on Linux)",
            ));
        }
        let (mut version, mut minor, mut count) = (0, 0, 0);
        // SAFETY: the pointers are to locals.
        check(unsafe { sys::nvrtcVersion(&mut version, &mut minor) }.result())?;
        if version < 12 {
            return Err(unavailable(format!("NVRTC {version}.{minor} is too old; install that of CUDA 12 or later")));
        }
        // SAFETY: the pointer is to a local.
        check(unsafe { sys::nvrtcGetNumSupportedArchs(&mut count) }.result())?;
        let mut known = vec![0; count as usize];
        // SAFETY: the list has the length that NVRTC asked for.
        check(unsafe { sys::nvrtcGetSupportedArchs(known.as_mut_ptr()) }.result())?;
        match known.into_iter().filter(|&known| known <= architecture).max() {
            Some(nearest) => Ok(Self { version, minor, architecture: nearest, native: nearest == architecture }),
            None => Err(unavailable(format!(
                "NVRTC {version}.{minor} no longer supports sm_{architecture}; install an older one"
            ))),
        }
    }

    pub(crate) fn suits_driver(&self, driver: i32) -> Result<()> {
        if self.version <= driver {
            return Ok(());
        }
        let version = self.version;
        Err(unavailable(format!(
            "NVRTC is of CUDA {version} and the driver of CUDA {driver}; update the driver, or install NVRTC {driver}"
        )))
    }

    /// The architecture that it compiles for, such as 90 for `sm_90`.
    pub(crate) fn architecture(&self) -> i32 {
        self.architecture
    }

    /// The image that the driver loads.
    pub fn compile(&self, source: &str) -> Result<Vec<u8>> {
        self.compile_patiently(source, if foldwork_gpu::has_long_calls(source.as_bytes()) { &[MILDLY] } else { &[] })
    }

    /// The relocatable cubins of the units of a long `source`, compiled side by side. A short one has none.
    pub fn compile_units(&self, source: &str) -> Result<Vec<Vec<u8>>> {
        let units = if self.native { foldwork_gpu::units(source) } else { Vec::new() };
        if units.is_empty() {
            return Ok(Vec::new());
        }
        let compile = |(threads, source): &(u32, String)| {
            let registers = (REGISTERS / threads.next_multiple_of(128) / 8 * 8).min(255);
            self.compile_patiently(source, &["--relocatable-device-code=true", &format!("--maxrregcount={registers}")])
        };
        // A pool of its own has the deep stacks that NVRTC needs.
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(units.len());
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES).build();
        match pool {
            Ok(pool) => pool.install(|| units.par_iter().with_max_len(1).map(compile).collect()),
            Err(_) => units.iter().map(compile).collect(),
        }
    }

    fn compile_patiently(&self, source: &str, options: &[&str]) -> Result<Vec<u8>> {
        // When it optimises fully, `ptxas` can run out of predicate registers and give up.
        self.compile_with(source, options).or_else(|error| {
            match error.to_string().contains("Register allocation failed") {
                true => self.compile_with(source, &[options, &[MILDLY]].concat()),
                false => Err(error),
            }
        })
    }

    fn compile_with(&self, source: &str, options: &[&str]) -> Result<Vec<u8>> {
        let source = CString::new(source).expect("the source has no zero byte");
        let program = Program(check(nvrtc::create_program(&source, None))?);
        let architecture =
            format!("--gpu-architecture={}_{}", if self.native { "sm" } else { "compute" }, self.architecture);
        let options = [&EXACT[..], &[&architecture, "--disable-warnings"], options].concat();
        // SAFETY: the program is alive until the end of this function, and each buffer has the size asked for.
        unsafe {
            if let Err(NvrtcError(code)) = nvrtc::compile_program(program.0, &options) {
                let log = check(nvrtc::get_program_log(program.0))?;
                let log = CStr::from_ptr(log.as_ptr()).to_string_lossy();
                return Err(Error::new(
                    ErrorKind::Driver,
                    format!("NVRTC could not compile a kernel ({code:?}):\n{log}"),
                ));
            }
            if !self.native {
                #[allow(clippy::unnecessary_cast, reason = "the sign of a C character depends on the processor")]
                return Ok(check(nvrtc::get_ptx(program.0))?.into_iter().map(|byte| byte as u8).collect());
            }
            let mut size = 0;
            check(sys::nvrtcGetCUBINSize(program.0, &mut size).result())?;
            let mut image = vec![0u8; size];
            check(sys::nvrtcGetCUBIN(program.0, image.as_mut_ptr().cast()).result())?;
            Ok(image)
        }
    }
}
