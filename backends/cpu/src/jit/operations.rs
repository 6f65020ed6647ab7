//! The pure operations in Cranelift's instructions. One that has none with its exact meaning calls the narrow tape's step.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32, F64, I32, I64};
use cranelift_codegen::ir::{AbiParam, InstBuilder, MemFlagsData, SigRef, Signature, Type, Value};
use cranelift_codegen::isa::TargetIsa;
use cranelift_frontend::FunctionBuilder;
use foldwork_core::internal::ir::{Binary, Compare, Expr, Ty, Unary};

use crate::lanes::{InstructionSet, Operation};
use crate::narrow::step::{self, Step};

/// A `bool` is a byte that is 0 or 1.
pub fn type_of(ty: Ty) -> Type {
    match ty {
        Ty::F32 => F32,
        Ty::F64 => F64,
        _ => Type::int_with_byte_size(ty.size() as u16).expect("it is a machine's width"),
    }
}

/// Applies `operation` to words.
extern "C" fn apply(operation: &Operation, a: u64, b: u64, c: u64) -> u64 {
    let steps = [operation.one, step::end].map(|run| Step { run, at: [0, 8, 16, 24], number: 0 });
    let mut file = [0, a, b, c].map(u64::to_le);
    // SAFETY: the operation is of an instruction set that was detected, and has no column. The file holds its registers.
    unsafe { (operation.one)(steps.as_ptr(), file.as_mut_ptr().cast(), std::ptr::null()) };
    u64::from_le(file[0])
}

pub struct Operations<'a> {
    pub builder: FunctionBuilder<'a>,
    set: InstructionSet,
    /// That of [`apply`].
    signature: SigRef,
}

impl<'a> Operations<'a> {
    pub fn new(mut builder: FunctionBuilder<'a>, set: InstructionSet, isa: &dyn TargetIsa) -> Self {
        let [params, returns] = [4, 1].map(|count| vec![AbiParam::new(I64); count]);
        let signature = builder.import_signature(Signature { params, returns, call_conv: isa.default_call_conv() });
        Self { builder, set, signature }
    }

    fn ty(&self, value: Value) -> Type {
        self.builder.func.dfg.value_type(value)
    }

    fn bitcast(&mut self, to: Type, value: Value) -> Value {
        if self.ty(value) == to { value } else { self.builder.ins().bitcast(to, MemFlagsData::new(), value) }
    }

    fn resize(&mut self, to: Type, value: Value, is_signed: bool) -> Value {
        match self.ty(value).bits().cmp(&to.bits()) {
            std::cmp::Ordering::Equal => value,
            std::cmp::Ordering::Greater => self.builder.ins().ireduce(to, value),
            std::cmp::Ordering::Less if is_signed => self.builder.ins().sextend(to, value),
            std::cmp::Ordering::Less => self.builder.ins().uextend(to, value),
        }
    }

    /// The word of a value.
    pub fn widen(&mut self, value: Value) -> Value {
        let bits = self.bitcast(self.ty(value).as_int(), value);
        self.resize(I64, bits, false)
    }

    /// The value of a word.
    pub fn narrow(&mut self, word: Value, ty: Ty) -> Value {
        let bits = self.resize(type_of(ty).as_int(), word, false);
        self.bitcast(type_of(ty), bits)
    }

    fn constant(&mut self, ty: Ty, word: u64) -> Value {
        match ty {
            Ty::F32 => self.builder.ins().f32const(f32::from_bits(word as u32)),
            Ty::F64 => self.builder.ins().f64const(f64::from_bits(word)),
            _ => self.builder.ins().iconst(type_of(ty), word as i64),
        }
    }

    pub fn call(&mut self, operation: &'static Operation, operands: &[Value], ty: Ty) -> Value {
        let addresses = [apply as *const (), std::ptr::from_ref(operation).cast()];
        let [callee, operation] = addresses.map(|address| self.constant(Ty::U64, address.expose_provenance() as u64));
        let [a, b, c] = [0, 1, 2].map(|k| self.widen(*operands.get(k).unwrap_or(&operands[0])));
        let call = self.builder.ins().call_indirect(self.signature, callee, &[operation, a, b, c]);
        self.narrow(self.builder.inst_results(call)[0], ty)
    }

    /// The value of `expr`, whose operands have these `values`.
    pub fn pure(&mut self, expr: Expr, types: &[Ty], values: &[Value]) -> Value {
        let own = match (expr, values) {
            (Expr::Const(ty, word), _) => Some(self.constant(ty, word)),
            (Expr::Unary(op, a), &[x]) => self.unary(op, types[a.index()], x),
            (Expr::Binary(op, a, _), &[x, y]) => self.binary(op, types[a.index()], x, y),
            (Expr::Compare(op, a, _), &[x, y]) => Some(self.compare(op, types[a.index()], x, y)),
            (Expr::MulAdd(..), &[x, y, z]) => self.set.has_fma().then(|| self.builder.ins().fma(x, y, z)),
            (Expr::Select(..), &[cond, x, y]) => Some(self.builder.ins().select(cond, x, y)),
            (Expr::Cast(to, a), &[x]) => self.cast(types[a.index()], to, x),
            (Expr::Bitcast(to, _), &[x]) => Some(self.bitcast(type_of(to), x)),
            (Expr::After(..), &[x, _]) => Some(x),
            _ => None,
        };
        own.unwrap_or_else(|| self.call(self.set.of_expression(expr, types), values, expr.ty(types)))
    }

    fn unary(&mut self, op: Unary, ty: Ty, x: Value) -> Option<Value> {
        if ty == Ty::Bool {
            let one = self.constant(ty, 1);
            return Some(self.builder.ins().bxor(x, one));
        }
        let ins = self.builder.ins();
        Some(match op {
            Unary::Neg if ty.is_float() => ins.fneg(x),
            Unary::Abs if ty.is_float() => ins.fabs(x),
            Unary::Neg => ins.ineg(x),
            Unary::Abs => ins.iabs(x),
            Unary::Not => ins.bnot(x),
            Unary::CountOnes => ins.popcnt(x),
            Unary::LeadingZeros => ins.clz(x),
            Unary::Sqrt => ins.sqrt(x),
            // Whatever has the one instruction has the others.
            _ if !self.set.has_fma() => return None,
            Unary::Floor => ins.floor(x),
            Unary::Ceil => ins.ceil(x),
            Unary::Trunc => ins.trunc(x),
            Unary::RoundTiesEven => ins.nearest(x),
        })
    }

    fn binary(&mut self, op: Binary, ty: Ty, x: Value, y: Value) -> Option<Value> {
        if ty.is_float() {
            return self.on_floats(op, ty, x, y);
        }
        let (ins, is_signed) = (self.builder.ins(), ty.is_signed());
        Some(match op {
            Binary::Add => ins.iadd(x, y),
            Binary::Sub => ins.isub(x, y),
            Binary::Mul => ins.imul(x, y),
            Binary::Min if is_signed => ins.smin(x, y),
            Binary::Max if is_signed => ins.smax(x, y),
            Binary::Min => ins.umin(x, y),
            Binary::Max => ins.umax(x, y),
            Binary::And => ins.band(x, y),
            Binary::Or => ins.bor(x, y),
            Binary::Xor => ins.bxor(x, y),
            Binary::Shl => ins.ishl(x, y),
            Binary::Shr if is_signed => ins.sshr(x, y),
            Binary::Shr => ins.ushr(x, y),
            Binary::MulHigh => ins.umulhi(x, y),
            // The machine's division traps where ours wraps or gives zero.
            Binary::Div | Binary::Rem if !is_signed => {
                let [zero, one] = [0, 1].map(|word| self.constant(ty, word));
                let divisor = self.builder.ins().umax(y, one);
                let ins = self.builder.ins();
                let found = if op == Binary::Div { ins.udiv(x, divisor) } else { ins.urem(x, divisor) };
                self.builder.ins().select(y, found, zero)
            }
            _ => return None,
        })
    }

    fn on_floats(&mut self, op: Binary, ty: Ty, x: Value, y: Value) -> Option<Value> {
        let ins = self.builder.ins();
        Some(match op {
            Binary::Add => ins.fadd(x, y),
            Binary::Sub => ins.fsub(x, y),
            Binary::Mul => ins.fmul(x, y),
            Binary::Div => ins.fdiv(x, y),
            Binary::MulUnlessZero | Binary::DivUnlessZero => {
                let usual = if op == Binary::MulUnlessZero { ins.fmul(x, y) } else { ins.fdiv(x, y) };
                let zero = self.constant(ty, 0);
                let is_zero = self.builder.ins().fcmp(FloatCC::Equal, x, zero);
                self.builder.ins().select(is_zero, x, usual)
            }
            // Cranelift's order the zeros as ours do, but pass a NaN on.
            Binary::Min | Binary::Max => {
                let usual = if op == Binary::Min { ins.fmin(x, y) } else { ins.fmax(x, y) };
                let (rare, after) = (self.builder.create_block(), self.builder.create_block());
                let (has_nan, found) = (
                    self.builder.ins().fcmp(FloatCC::Unordered, x, y),
                    self.builder.append_block_param(after, type_of(ty)),
                );
                self.builder.ins().brif(has_nan, rare, &[], after, &[usual.into()]);
                self.builder.set_cold_block(rare);
                self.builder.switch_to_block(rare);
                let is_nan = self.builder.ins().fcmp(FloatCC::Unordered, y, y);
                let other = self.builder.ins().select(is_nan, x, y);
                self.builder.ins().jump(after, &[other.into()]);
                self.builder.switch_to_block(after);
                found
            }
            _ => return None,
        })
    }

    fn compare(&mut self, op: Compare, ty: Ty, x: Value, y: Value) -> Value {
        let (float, signed) = match op {
            Compare::Lt => (FloatCC::LessThan, IntCC::SignedLessThan),
            Compare::Le => (FloatCC::LessThanOrEqual, IntCC::SignedLessThanOrEqual),
            Compare::Eq => (FloatCC::Equal, IntCC::Equal),
            Compare::Ne => (FloatCC::NotEqual, IntCC::NotEqual),
        };
        let ins = self.builder.ins();
        if ty.is_float() {
            ins.fcmp(float, x, y)
        } else {
            ins.icmp(if ty.is_signed() { signed } else { signed.unsigned() }, x, y)
        }
    }

    fn cast(&mut self, from: Ty, to: Ty, x: Value) -> Option<Value> {
        let target = type_of(to);
        Some(match (from.is_float(), to.is_float()) {
            _ if from == to => x,
            _ if to == Ty::Bool => {
                let zero = self.constant(from, 0);
                self.compare(Compare::Ne, from, x, zero)
            }
            (false, false) => self.resize(target, x, from.is_signed()),
            (false, true) if from == Ty::U64 => self.builder.ins().fcvt_from_uint(target, x),
            (false, true) => {
                let whole = self.resize(I64, x, from.is_signed());
                self.builder.ins().fcvt_from_sint(target, whole)
            }
            (true, true) if to == Ty::F64 => self.builder.ins().fpromote(target, x),
            (true, true) => self.builder.ins().fdemote(target, x),
            (true, false) if target.bits() < I32.bits() => return None,
            (true, false) if to.is_signed() => self.builder.ins().fcvt_to_sint_sat(target, x),
            (true, false) => self.builder.ins().fcvt_to_uint_sat(target, x),
        })
    }
}
