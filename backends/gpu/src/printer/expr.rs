//! Expressions in C, with Rust's meaning.
//!
//! C leaves signed overflow, wide shifts and out-of-range casts undefined, so integer arithmetic is done unsigned
//! and each of those cases is spelled out.

use foldwork_core::internal::ir::{Binary, Compare, Expr, Id, Ty, Unary};

use super::stmt::Body;
use super::{buffer_name, helper_name, word_name};
use crate::kernel::{Global, Word};

/// The unsigned type in which C computes with the integer type `ty`.
fn promoted(ty: Ty) -> Ty {
    if ty.size() == 8 { Ty::U64 } else { Ty::U32 }
}

impl Body<'_> {
    pub(super) fn expression(&self, expr: Expr, fast: bool) -> String {
        let (dialect, signature) = (self.dialect, self.program.map(|program| &program.signature));
        if let Some(approximate) = fast.then(|| self.approximation(expr)).flatten() {
            return approximate;
        }
        match expr {
            Expr::Const(Ty::F64, bits)
                if signature.is_some_and(|own| own.positions.contains_key(&Word::Literal(bits))) =>
            {
                self.word_as(Ty::F64, &word_name(Word::Literal(bits)))
            }
            Expr::Const(ty, word) if ty.is_float() => format!("{} /* {} */", self.literal(ty, word), ty.show(word)),
            Expr::Const(ty, word) => self.literal(ty, word),
            Expr::Param(ty, position) => match signature.filter(|own| own.has_table) {
                Some(own) => self.word_as(ty, &format!("table[{}]", own.positions[&Word::Param(position)])),
                None => self.word_as(ty, &word_name(Word::Param(position))),
            },
            Expr::Unary(op, a) => self.unary(op, a),
            Expr::Binary(op, a, b) if self.ty(a).is_float() => self.float_binary(op, a, b),
            Expr::Binary(op, a, b) => self.integer_binary(op, a, b),
            Expr::Compare(op, a, b) => {
                let op = match op {
                    Compare::Lt => "<",
                    Compare::Le => "<=",
                    Compare::Eq => "==",
                    Compare::Ne => "!=",
                };
                format!("{a} {op} {b}")
            }
            Expr::MulAdd(a, b, c) => format!("{}({a}, {b}, {c})", dialect.float_function("fma", self.ty(a))),
            Expr::Select(c, a, b) => format!("{c} ? {a} : {b}"),
            Expr::Cast(to, a) => self.cast(to, a),
            Expr::Bitcast(to, a) if to.is_float() => self.word_as(to, &a.to_string()),
            Expr::Bitcast(to, a) => format!("({to}){}", dialect.float_to_bits(self.ty(a), &a.to_string())),
            Expr::Math(op, a, b) if op.arity() == 2 => format!("{}({a}, {b})", helper_name(op, self.ty(a))),
            Expr::Math(op, a, _) => format!("{}({a})", helper_name(op, self.ty(a))),
            Expr::Read { array, index, .. } => format!("{}[{index}]", buffer_name(Global::Input(array))),
            Expr::Write { column, index, value } => {
                format!("{}[{index}] = {value}", buffer_name(Global::Output(column)))
            }
            Expr::Load { buffer, index, .. } => self.scratch_cell(buffer, index),
            Expr::Store { buffer, index, value } => format!("{} = {value}", self.scratch_cell(buffer, index)),
            Expr::Fill { .. } | Expr::Get { .. } | Expr::Set { .. } => unreachable!("scratch arrays are in buffers"),
            Expr::Check { value, .. } | Expr::After(value, _) => value.to_string(),
        }
    }

    /// The value of type `ty` whose bits are the low bits of the integer `word`.
    fn word_as(&self, ty: Ty, word: &str) -> String {
        match ty {
            Ty::F32 => self.dialect.float_from_bits(ty, &format!("(u32){word}")),
            Ty::F64 => self.dialect.float_from_bits(ty, word),
            _ => format!("({ty}){word}"),
        }
    }

    /// Floats are written by their bits, which no locale, parser or special value can disturb.
    fn literal(&self, ty: Ty, word: u64) -> String {
        let suffix = if ty.size() == 8 { self.dialect.suffix_64() } else { "U" };
        let digits = if word < 1 << 16 { word.to_string() } else { format!("{word:#x}") };
        self.word_as(ty, &format!("{digits}{suffix}"))
    }

    fn unary(&self, op: Unary, a: Id) -> String {
        let (ty, dialect) = (self.ty(a), self.dialect);
        let call = |name: &str| format!("{}({a})", dialect.float_function(name, ty));
        let (unsigned, wide) = (format!("({})({}){a}", promoted(ty), ty.unsigned()), ty.size() == 8);
        match op {
            Unary::Neg if ty.is_float() => format!("-{a}"),
            Unary::Neg => format!("({ty})(0 - {unsigned})"),
            Unary::Abs if ty.is_float() => call("fabs"),
            Unary::Abs => format!("{a} < 0 ? ({ty})(0 - {unsigned}) : {a}"),
            Unary::Not if ty == Ty::Bool => format!("!{a}"),
            Unary::Not => format!("({ty})~{a}"),
            Unary::CountOnes => format!("({ty}){}({unsigned})", dialect.count_ones(wide)),
            Unary::LeadingZeros => {
                format!("({ty})({}({unsigned}) - {})", dialect.leading_zeros(wide), promoted(ty).bits() - ty.bits())
            }
            Unary::Sqrt => call("sqrt"),
            Unary::Floor => call("floor"),
            Unary::Ceil => call("ceil"),
            Unary::Trunc => call("trunc"),
            Unary::RoundTiesEven => call("rint"),
        }
    }

    fn float_binary(&self, op: Binary, a: Id, b: Id) -> String {
        let (ty, dialect) = (self.ty(a), self.dialect);
        let call = |name: &str| format!("{}({a}, {b})", dialect.float_function(name, ty));
        let extreme = |name: &str, on_ties: &str| {
            if self.is_nvidia || !self.may_be_opposite_zeros(a, b) {
                return call(name);
            }
            let [x, y] = [a, b].map(|id| dialect.float_to_bits(ty, &id.to_string()));
            format!("{a} == {b} ? {} : {}", dialect.float_from_bits(ty, &format!("({x} {on_ties} {y})")), call(name))
        };
        match op {
            Binary::Add => format!("{a} + {b}"),
            Binary::Sub => format!("{a} - {b}"),
            Binary::Mul => format!("{a} * {b}"),
            Binary::Div if self.is_moderate => format!("moderate_quotient({a}, {b})"),
            Binary::Div if self.is_nvidia && self.may_become_zero(b) => dialect.guarded_quotient(ty, a, b),
            Binary::Div => format!("{a} / {b}"),
            Binary::MulUnlessZero => format!("{a} == 0 ? {a} : {a} * {b}"),
            Binary::DivUnlessZero => format!("{a} == 0 ? {a} : ({})", self.float_binary(Binary::Div, a, b)),
            Binary::Rem => call("fmod"),
            Binary::Min => extreme("fmin", "|"),
            Binary::Max => extreme("fmax", "&"),
            Binary::And | Binary::Or | Binary::Xor | Binary::Shl | Binary::Shr | Binary::MulHigh => {
                unreachable!("a bit operation on a float")
            }
        }
    }

    fn may_be_opposite_zeros(&self, a: Id, b: Id) -> bool {
        let is_abs = |id| matches!(self.definition(id), Some((Expr::Unary(Unary::Abs, _), _)));
        !((is_abs(a) && is_abs(b)) || self.is_nonzero_literal(a) || self.is_nonzero_literal(b))
    }

    /// Whether the compiler might work out that a float is zero.
    fn may_become_zero(&self, id: Id) -> bool {
        !self.is_nonzero_literal(id) && !matches!(self.definition(id), Some((Expr::Param(..), _)))
    }

    fn is_nonzero_literal(&self, id: Id) -> bool {
        matches!(self.definition(id), Some((Expr::Const(ty, word), _)) if word << (65 - ty.bits()) != 0)
    }

    fn integer_binary(&self, op: Binary, a: Id, b: Id) -> String {
        let (ty, wide) = (self.ty(a), promoted(self.ty(a)));
        let wrapping = |op: &str| format!("({ty})(({wide}){a} {op} ({wide}){b})");
        let count = format!("({b} & {})", ty.bits() - 1);
        match op {
            Binary::Add => wrapping("+"),
            Binary::Sub => wrapping("-"),
            Binary::Mul => wrapping("*"),
            Binary::Div if ty.is_signed() => format!("{b} == -1 ? ({ty})(0 - ({wide}){a}) : ({ty})({a} / {b})"),
            Binary::Div => format!("({ty})({a} / {b})"),
            Binary::Rem if ty.is_signed() => format!("({ty})({b} == -1 ? 0 : {a} % {b})"),
            Binary::Rem => format!("({ty})({a} % {b})"),
            Binary::Min => format!("{a} < {b} ? {a} : {b}"),
            Binary::Max => format!("{a} > {b} ? {a} : {b}"),
            Binary::And => format!("({ty})({a} & {b})"),
            Binary::Or => format!("({ty})({a} | {b})"),
            Binary::Xor => format!("({ty})({a} ^ {b})"),
            Binary::Shl => format!("({ty})(({wide}){a} << {count})"),
            Binary::Shr => format!("({ty})({a} >> {count})"),
            Binary::MulHigh => format!("{}({a}, {b})", self.dialect.mul_high(ty.size() == 8)),
            Binary::MulUnlessZero | Binary::DivUnlessZero => unreachable!("a float operation on an integer"),
        }
    }

    fn cast(&self, to: Ty, a: Id) -> String {
        let from = self.ty(a);
        if to == Ty::Bool {
            return format!("{a} != 0");
        }
        if !from.is_float() || to.is_float() {
            return format!("({to}){a}");
        }
        if self.is_nvidia && to.size() >= 4 {
            // The instruction saturates, but only from `f32` to 32 bits does it make zero of NaN.
            let truncated = format!("truncate_{from}_{to}({a})");
            return if from.size() + to.size() == 8 { truncated } else { format!("{a} == {a} ? {truncated} : 0") };
        }
        // Both bounds are powers of two or zero, so the float type holds them exactly.
        let digits = to.bits() - u32::from(to.is_signed());
        let (least, greatest) = (if to.is_signed() { 1 << digits } else { 0 }, u64::MAX >> (64 - digits));
        let float =
            |x: f64| self.literal(from, if from == Ty::F32 { (x as f32).to_bits().into() } else { x.to_bits() });
        let (low, high) = (float(0.0 - least as f64), float(2f64.powi(digits as i32)));
        let (least, greatest) = (self.literal(to, least), self.literal(to, greatest));
        format!("{a} != {a} ? ({to})0 : {a} <= {low} ? {least} : {a} >= {high} ? {greatest} : ({to}){a}")
    }

    /// A faster form of an expression that is marked as approximate, if there is one.
    fn approximation(&self, expr: Expr) -> Option<String> {
        let (dialect, ty) = (self.dialect, expr.ty(&self.function.types));
        let marked = |id: Id| self.definition(id).filter(|&(_, fast)| fast).map(|(expr, _)| expr);
        let fma = dialect.float_function("fma", ty);
        match expr {
            Expr::Binary(op @ (Binary::Add | Binary::Sub), a, b) => {
                let sign = if op == Binary::Sub { "-" } else { "" };
                match (marked(a), marked(b)) {
                    (_, Some(Expr::Binary(Binary::Mul, x, y))) => Some(format!("{fma}({sign}{x}, {y}, {a})")),
                    (Some(Expr::Binary(Binary::Mul, x, y)), _) => Some(format!("{fma}({x}, {y}, {sign}{b})")),
                    _ => None,
                }
            }
            _ if !self.is_gpu => None,
            Expr::Binary(Binary::Div, a, b) if ty == Ty::F32 => Some(match marked(b) {
                Some(Expr::Unary(Unary::Sqrt, x)) => format!("{a} * fast_rsqrt({x})"),
                _ => format!("{}({a}, {b})", dialect.fast_divide()),
            }),
            Expr::Binary(Binary::DivUnlessZero, a, b) => self
                .approximation(Expr::Binary(Binary::Div, a, b))
                .map(|quotient| format!("{a} == 0 ? {a} : {quotient}")),
            Expr::Unary(Unary::Sqrt, a) if ty == Ty::F32 && self.is_nvidia => Some(format!("fast_sqrt({a})")),
            Expr::Math(op, a, _) if ty == Ty::F32 => dialect.fast_math(op).map(|name| format!("{name}({a})")),
            _ => None,
        }
    }
}
