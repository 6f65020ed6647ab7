//! Translates a function's branches, loops and memory into Cranelift's.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{self, AbiParam, Block, BlockArg, InstBuilder, MemFlagsData, Value};
use cranelift_codegen::isa::TargetIsa;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use foldwork_core::internal::ir::{Binary, Expr, Function, Id, Region, Stmt, Ty};

use super::operations::{Operations, type_of};
use crate::chains::{Chain, Chains};
use crate::lanes::InstructionSet;
use crate::lower;

/// Takes the words of the arguments, which those of the results replace; the parameters; and the address and the length of each
/// column. It returns zero, or one more than the site of a fault.
pub type Entry = unsafe extern "C" fn(*mut u64, *const u64, *const [usize; 2]) -> u32;

const WORD: i32 = size_of::<u64>() as i32;

struct Translator<'a> {
    source: &'a Function,
    ops: Operations<'a>,
    chains: Chains,
    values: Vec<Option<Value>>,
    params: Value,
    spans: Value,
    first_columns: [usize; 2],
}

/// Makes `target` the [`Entry`] for `source`, whose scratch arrays are in place.
pub fn function(
    source: &Function,
    first_columns: [usize; 2],
    set: InstructionSet,
    isa: &dyn TargetIsa,
    target: &mut ir::Function,
) {
    target.signature.params = vec![AbiParam::new(I64); 3];
    target.signature.returns = vec![AbiParam::new(I32)];
    let mut context = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(target, &mut context);
    let start = builder.create_block();
    builder.append_block_params_for_function_params(start);
    builder.switch_to_block(start);
    let &[words, params, spans] = builder.block_params(start) else { unreachable!("it has three") };
    let (ops, values) = (Operations::new(builder, set, isa), vec![None; source.types.len()]);
    let mut own = Translator { source, ops, chains: lower::chains(source, set), values, params, spans, first_columns };

    for (k, &arg) in (0..).zip(&source.body.args) {
        let word = own.ops.builder.ins().load(I64, MemFlagsData::trusted(), words, k * WORD);
        own.values[arg.index()] = Some(own.ops.narrow(word, source.ty(arg)));
    }
    own.statements(&source.body.stmts);
    for (k, &result) in (0..).zip(&source.body.results) {
        let word = own.ops.widen(own.value(result));
        own.ops.builder.ins().store(MemFlagsData::trusted(), word, words, k * WORD);
    }
    own.leave(0);
    own.ops.builder.seal_all_blocks();
    own.ops.builder.finalize(isa.frontend_config());
}

impl Translator<'_> {
    fn value(&self, id: Id) -> Value {
        self.values[id.index()].expect("a value is defined before its use")
    }

    fn arguments(&self, ids: &[Id]) -> Vec<BlockArg> {
        ids.iter().map(|&id| self.value(id).into()).collect()
    }

    /// A block whose parameters are `ids`.
    fn block(&mut self, ids: &[Id]) -> Block {
        let block = self.ops.builder.create_block();
        for &id in ids {
            self.values[id.index()] = Some(self.ops.builder.append_block_param(block, type_of(self.source.ty(id))));
        }
        block
    }

    fn jump(&mut self, to: Block, with: &[Id]) {
        let arguments = self.arguments(with);
        self.ops.builder.ins().jump(to, &arguments);
    }

    /// Ends the block with a branch, and returns the block for when `cond` holds.
    fn unless(&mut self, cond: Id, otherwise: Block) -> Block {
        let (cond, then) = (self.value(cond), self.block(&[]));
        self.ops.builder.ins().brif(cond, then, &[], otherwise, &[]);
        then
    }

    fn leave(&mut self, status: u32) {
        let status = self.ops.builder.ins().iconst(I32, i64::from(status));
        self.ops.builder.ins().return_(&[status]);
    }

    fn statements(&mut self, stmts: &[Stmt]) {
        for stmt in stmts {
            match stmt {
                Stmt::Let { id, expr, .. } => self.values[id.index()] = Some(self.expression(*id, *expr)),
                Stmt::If { cond, then, otherwise, results } => {
                    let (second, after) = (self.block(&[]), self.block(results));
                    for (block, arm) in [(self.unless(*cond, second), then), (second, otherwise)] {
                        self.ops.builder.switch_to_block(block);
                        self.statements(&arm.stmts);
                        self.jump(after, &arm.results);
                    }
                    self.ops.builder.switch_to_block(after);
                }
                Stmt::Loop { init, body, results } => self.repeat(init, body, results),
                Stmt::While(_) | Stmt::Effect { .. } | Stmt::Custom { .. } => {
                    unreachable!("loops translate their exits, effects are a GPU's, and custom rules are inlined")
                }
            }
        }
    }

    fn repeat(&mut self, init: &[Id], body: &Region, results: &[Id]) {
        let (top, after) = (self.block(&body.args), self.block(&[]));
        self.jump(top, init);
        self.ops.builder.switch_to_block(top);
        for stmt in &body.stmts {
            match stmt {
                Stmt::While(cond) => {
                    let rest = self.unless(*cond, after);
                    self.ops.builder.switch_to_block(rest);
                }
                _ => self.statements(std::slice::from_ref(stmt)),
            }
        }
        self.jump(top, &body.results);
        self.ops.builder.switch_to_block(after);
        results.iter().zip(&body.args).for_each(|(result, arg)| self.values[result.index()] = self.values[arg.index()]);
    }

    /// The address of the cell at `index` in the column of this `number`. As on the tape, an index outside means the first.
    fn cell(&mut self, number: usize, index: Id, ty: Ty) -> Value {
        let (index, builder) = (self.value(index), &mut self.ops.builder);
        let [start, len] = [0, 1].map(|k| builder.ins().load(I64, fixed(), self.spans, (2 * number as i32 + k) * WORD));
        let (is_within, zero) = (builder.ins().icmp(IntCC::UnsignedLessThan, index, len), builder.ins().iconst(I64, 0));
        let (index, shift) =
            (builder.ins().select(is_within, index, zero), builder.ins().iconst(I64, i64::from(ty.size().ilog2())));
        let offset = builder.ins().ishl(index, shift);
        builder.ins().iadd(start, offset)
    }

    fn load(&mut self, number: usize, index: Id, ty: Ty) -> Value {
        let cell = self.cell(number, index, ty);
        self.ops.builder.ins().load(type_of(ty), MemFlagsData::trusted(), cell, 0)
    }

    fn store(&mut self, number: usize, index: Id, value: Id) -> Value {
        let (cell, value) = (self.cell(number, index, self.source.ty(value)), self.value(value));
        self.ops.builder.ins().store(MemFlagsData::trusted(), value, cell, 0);
        value
    }

    fn expression(&mut self, id: Id, expr: Expr) -> Value {
        let [outputs, buffers] = self.first_columns;
        match (expr, self.chains.ends.get(&id)) {
            // Of the tape's chains, only the approximate root has bits of its own.
            (Expr::Binary(Binary::Div, ..), Some(&Chain::Vector(operation, operands))) => {
                self.ops.call(operation, &operands.map(|operand| self.value(operand)), Ty::F32)
            }
            (Expr::Param(ty, position), _) => {
                let word = self.ops.builder.ins().load(I64, fixed(), self.params, position as i32 * WORD);
                self.ops.narrow(word, ty)
            }
            (Expr::Read { ty, array, index, .. }, _) => self.load(array as usize, index, ty),
            (Expr::Load { ty, buffer, index }, _) => self.load(buffers + buffer as usize, index, ty),
            (Expr::Write { column, index, value }, _) => self.store(outputs + column as usize, index, value),
            (Expr::Store { buffer, index, value }, _) => self.store(buffers + buffer as usize, index, value),
            (Expr::Check { ok, value, site }, _) => {
                let fault = self.block(&[]);
                let rest = self.unless(ok, fault);
                self.ops.builder.set_cold_block(fault);
                self.ops.builder.switch_to_block(fault);
                self.leave(site + 1);
                self.ops.builder.switch_to_block(rest);
                self.value(value)
            }
            _ => {
                let operands = Vec::from_iter(expr.operands().into_iter().map(|operand| self.value(operand)));
                self.ops.pure(expr, &self.source.types, &operands)
            }
        }
    }
}

/// For what never changes during a launch, and so may be loaded before a loop.
fn fixed() -> MemFlagsData {
    MemFlagsData::trusted().with_readonly().with_can_move()
}
