//! A function in executable memory, and the frame in which one thread runs it.

use std::sync::{LazyLock, Mutex};

use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};
use foldwork_core::internal::ir::{Function, Ty};

use super::translate::{self, Entry};
use crate::lanes::InstructionSet;
use crate::machine::{Bindings, Fault};
use crate::memory::Column;
use crate::narrow::{Bound, Cells};

static HOST: LazyLock<Result<OwnedTargetIsa, String>> = LazyLock::new(|| {
    let mut flags = settings::builder();
    let verifies = if cfg!(debug_assertions) { "true" } else { "false" };
    // A frame may be larger than the stack's guard page.
    let probes = [("enable_probestack", "true"), ("probestack_strategy", "inline")];
    for (flag, value) in [("opt_level", "speed"), ("enable_verifier", verifies)].into_iter().chain(probes) {
        flags.set(flag, value).map_err(|error| error.to_string())?;
    }
    cranelift_native::builder()?.finish(settings::Flags::new(flags)).map_err(|error| error.to_string())
});

/// Why this process cannot run machine code of its own, if it cannot.
pub fn refusal(set: InstructionSet) -> Option<String> {
    let nothing = Bindings { params: &[], inputs: Vec::new(), outputs: Vec::new() };
    Code::new(&Function::default(), &nothing, set).err()
}

/// It frees a module's executable memory.
struct Owner(Mutex<Option<JITModule>>);

impl Drop for Owner {
    fn drop(&mut self) {
        // SAFETY: whatever runs the code borrows the `Code` that owns this.
        self.0.get_mut().ok().and_then(Option::take).into_iter().for_each(|module| unsafe { module.free_memory() });
    }
}

pub struct Code {
    entry: Entry,
    scratch: Vec<(Ty, u32)>,
    words: usize,
    _owner: Owner,
}

impl Code {
    /// It serves launches that bind as many columns as `bindings` does.
    pub fn new(function: &Function, bindings: &Bindings, set: InstructionSet) -> Result<Self, String> {
        let in_place = function.in_place();
        let (function, scratch) =
            in_place.as_ref().map_or((function, Vec::new()), |(own, arrays)| (own, arrays.clone()));
        let mut owner =
            Owner(Some(JITModule::new(JITBuilder::with_isa(HOST.clone()?, default_libcall_names()))).into());
        let module = owner.0.get_mut().ok().and_then(Option::as_mut).expect("it was just made");
        let mut context = module.make_context();
        translate::function(function, Bound::first_columns(bindings), set, module.isa(), &mut context.func);
        let id = module.declare_anonymous_function(&context.func.signature).map_err(|error| error.to_string())?;
        module.define_function(id, &mut context).map_err(|error| error.to_string())?;
        module.finalize_definitions().map_err(|error| error.to_string())?;
        // SAFETY: the function has the signature of an entry, and lives as long as its owner.
        let entry = unsafe { std::mem::transmute::<*const u8, Entry>(module.get_finalized_function(id)) };
        Ok(Self { entry, scratch, words: function.body.args.len().max(function.body.results.len()), _owner: owner })
    }

    pub fn start<'a>(&'a self, bindings: &'a Bindings) -> Frame<'a> {
        let bound = Bound::new(bindings, &self.scratch, 1);
        let spans = bound.columns.iter().map(|&column: &Column| [column.cells(0).expose_provenance(), column.len()]);
        Frame { code: self, params: bindings.params, spans: spans.collect(), words: vec![0; self.words], _bound: bound }
    }
}

pub struct Frame<'a> {
    code: &'a Code,
    params: &'a [u64],
    spans: Vec<[usize; 2]>,
    words: Vec<u64>,
    _bound: Bound,
}

impl Frame<'_> {
    /// Applies the function to one `lane` of the `cells`.
    pub fn run(&mut self, cells: Cells, lane: usize) -> Result<(), Fault> {
        self.words.iter_mut().zip(cells.args).for_each(|(word, arg)| *word = arg.map_or(0, |arg| arg.word(lane)));
        // SAFETY: there are words for the arguments and the results, and the launch binds the function's parameters and columns.
        let status = unsafe { (self.code.entry)(self.words.as_mut_ptr(), self.params.as_ptr(), self.spans.as_ptr()) };
        if let Some(site) = status.checked_sub(1) {
            return Err(Fault(site));
        }
        cells.results.iter().zip(&self.words).for_each(|(to, &word)| to.from(lane).fill(1, word));
        Ok(())
    }
}
