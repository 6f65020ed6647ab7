//! Compiles CUDA C with NVRTC. It needs no GPU.

use std::ffi::CString;
use std::ptr::{null, null_mut};

use foldwork_core::{Error, ErrorKind, Result};
use rayon::prelude::*;

use crate::api::nvrtc::{Nvrtc, files};
use crate::api::{Handle, Status, output};
use crate::driver::text;
use crate::unavailable;

/// The oldest version of CUDA that will do, and the oldest architectures that it and the next compile for.
const OLDEST: i32 = 12;
const OLDEST_ARCHITECTURES: [i32; 2] = [50, 75];

/// These keep arithmetic as IEEE 754 and the source have it.
const EXACT: [&str; 4] = ["--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true"];

/// A multiprocessor has so many. A linked function must leave enough of them for all the threads of its caller.
const REGISTERS: u32 = 1 << 16;
const MILDLY: &str = "--ptxas-options=-O1";
const STACK_BYTES: usize = 8 << 20;

/// NVRTC, set up for one architecture.
pub struct Compiler {
    library: Nvrtc,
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
        let Self { version, minor, architecture, native, .. } = self;
        write!(
            f,
            "NVRTC {version}.{minor} for {}_{architecture} {}",
            if *native { "sm" } else { "compute" },
            EXACT.join(" ")
        )
    }
}

fn check<T>(result: Result<T, i32>) -> Result<T> {
    result.map_err(|code| Error::new(ErrorKind::Driver, format!("NVRTC failed with error {code}")))
}

struct Program<'a>(&'a Nvrtc, Handle);

impl Program<'_> {
    /// # Safety
    /// The functions must give the size of one output, and then that output.
    unsafe fn fetch(
        &self,
        size: unsafe fn(&Nvrtc, Handle, *mut usize) -> Status,
        get: unsafe fn(&Nvrtc, Handle, *mut u8) -> Status,
    ) -> Result<Vec<u8>> {
        // SAFETY: the program is alive, and the buffer has the size asked for.
        unsafe {
            let mut bytes = vec![0; check(output(|len| size(self.0, self.1, len)))?];
            check(get(self.0, self.1, bytes.as_mut_ptr())).map(|()| bytes)
        }
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // SAFETY: the program is ours. A failure leaves nothing to do.
        let _ = unsafe { self.0.nvrtcDestroyProgram(&mut self.1) };
    }
}

impl Compiler {
    /// A compiler for a compute capability, such as 90, whatever the driver.
    pub fn new(architecture: i32) -> Result<Self> {
        Self::for_driver(architecture, i32::MAX)
    }

    /// The first NVRTC that suits the GPU, and a `driver` of this major version. The error says what to install.
    pub(crate) fn for_driver(architecture: i32, driver: i32) -> Result<Self> {
        if architecture < OLDEST_ARCHITECTURES[0] {
            return Err(unavailable(format!(
                "CUDA {OLDEST} no longer supports sm_{architecture}; use it through OpenCL"
            )));
        }
        if driver < OLDEST {
            return Err(unavailable(format!(
                "the driver is of CUDA {driver}; update it to one of CUDA {OLDEST} or later"
            )));
        }
        let is_old = architecture < OLDEST_ARCHITECTURES[1] || driver == OLDEST;
        let (version, package) =
            if is_old { (OLDEST, "nvidia-cuda-nvrtc-cu12") } else { (OLDEST + 1, "nvidia-cuda-nvrtc") };
        let mut flaws = Vec::new();
        for library in files(version, cfg!(windows)).iter().filter_map(|file| Nvrtc::load(file)) {
            match Self::of(library, architecture, driver).map_err(|flaw| flaw.to_string()) {
                Ok(compiler) => return Ok(compiler),
                Err(flaw) if flaws.contains(&flaw) => {}
                Err(flaw) => flaws.push(flaw),
            }
        }
        let found = if flaws.is_empty() { "NVRTC (libnvrtc) was not found".into() } else { flaws.join(", and ") };
        let path = if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" };
        Err(unavailable(format!(
            "{found}; install the toolkit of CUDA {version} or the Python package `{package}`, and put its library folder on {path}"
        )))
    }

    fn of(library: Nvrtc, architecture: i32, driver: i32) -> Result<Self> {
        let (mut version, mut minor) = (0, 0);
        // SAFETY: the pointers are to locals.
        check(unsafe { library.nvrtcVersion(&mut version, &mut minor) })?;
        let unfit = |flaw: &str| unavailable(format!("NVRTC {version}.{minor} {flaw}"));
        if version < OLDEST {
            return Err(unfit("is too old"));
        } else if version > driver {
            return Err(unfit(&format!("is newer than the driver, which is of CUDA {driver}")));
        }
        // SAFETY: the pointer is to a local.
        let mut known = vec![0; check(output(|count| unsafe { library.nvrtcGetNumSupportedArchs(count) }))? as usize];
        // SAFETY: the list has the length that NVRTC asked for.
        check(unsafe { library.nvrtcGetSupportedArchs(known.as_mut_ptr()) })?;
        let nearest = known.into_iter().filter(|&known| known <= architecture).max();
        let nearest = nearest.ok_or_else(|| unfit(&format!("no longer supports sm_{architecture}")))?;
        Ok(Self { library, version, minor, architecture: nearest, native: nearest == architecture })
    }

    /// The major version of CUDA that it is of.
    pub(crate) fn version(&self) -> i32 {
        self.version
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
        let (library, c_string) = (&self.library, |text: &str| CString::new(text).expect("it has no zero byte"));
        let architecture =
            format!("--gpu-architecture={}_{}", if self.native { "sm" } else { "compute" }, self.architecture);
        let options = [&EXACT[..], &[&architecture, "--disable-warnings"], options].concat();
        let (source, options) = (c_string(source), Vec::from_iter(options.into_iter().map(c_string)));
        let pointers = Vec::from_iter(options.iter().map(|option| option.as_ptr()));
        // SAFETY: the texts outlive the program, and each output is fetched with its own size.
        unsafe {
            let create =
                |program| library.nvrtcCreateProgram(program, source.as_ptr(), null(), 0, null_mut(), null_mut());
            let program = Program(library, check(output(create))?);
            if let Err(code) = library.nvrtcCompileProgram(program.1, pointers.len() as i32, pointers.as_ptr()) {
                let log = text(&program.fetch(Nvrtc::nvrtcGetProgramLogSize, Nvrtc::nvrtcGetProgramLog)?);
                return Err(Error::new(
                    ErrorKind::Driver,
                    format!("NVRTC could not compile a kernel (error {code}):\n{log}"),
                ));
            }
            match self.native {
                true => program.fetch(Nvrtc::nvrtcGetCUBINSize, Nvrtc::nvrtcGetCUBIN),
                false => program.fetch(Nvrtc::nvrtcGetPTXSize, Nvrtc::nvrtcGetPTX),
            }
        }
    }
}
