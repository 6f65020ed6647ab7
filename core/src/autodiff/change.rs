//! Arithmetic on tangents, in which a zero stays zero whatever it meets.

use std::ops::Neg;

use crate::ir::Binary;
use crate::scalar::custom_jvp;
use crate::{Float, Val, lit, select};

/// A tangent on its way through an operation, and whether it is guarded. Each method is linear in it. One that is not guarded may
/// become NaN instead of zero.
#[derive(Clone, Copy)]
pub(super) struct Change<T>(pub Val<T>, pub bool);

impl<T: Float> Change<T> {
    pub fn new(tangent: Val<T>) -> Self {
        Self(tangent, true)
    }

    /// The plain operation serves where no zero can meet an infinity, and is cheaper.
    fn apply(self, [plain, guarded]: [Binary; 2], other: Val<T>) -> Self {
        let is_ordinary = |x: Val<T>| x.as_lit().is_some_and(|x| x.is_finite() && x != T::of(0.0));
        let is_plain = !self.1 || is_ordinary(self.0) || is_ordinary(other);
        Self(self.0.binary(if is_plain { plain } else { guarded }, other), self.1)
    }

    pub fn times(self, factor: Val<T>) -> Self {
        if self.0.as_lit() == Some(T::of(1.0)) {
            return Self(factor, self.1);
        }
        self.apply([Binary::Mul, Binary::MulUnlessZero], factor)
    }

    pub fn over(self, divisor: Val<T>) -> Self {
        self.apply([Binary::Div, Binary::DivUnlessZero], divisor)
    }

    /// The `share` of a side of a choice, which is zero if that side is not taken.
    pub fn shared(self, share: Val<T>) -> Self {
        Self(share.binary(Binary::MulUnlessZero, self.0), self.1)
    }

    /// Zero where the tangent is not finite and `is_flat` says that it cannot matter. A finite one is left alone even
    /// there, since its own derivative may matter.
    pub fn unless_flat(self, is_flat: Val<bool>) -> Self {
        fn settled<T: Float>(change: Val<T>, is_flat: Val<bool>) -> Val<T> {
            custom_jvp(
                |(change, is_flat): (Val<T>, Val<bool>)| {
                    select::<Val<T>>(is_flat & !change.is_finite(), lit(T::of(0.0)), change)
                },
                |(change, is_flat), (next, _)| (settled(change, is_flat), settled(next, is_flat)),
                (change, is_flat),
            )
        }
        if self.1 { Self::new(settled(self.0, is_flat)) } else { self }
    }
}

impl<T: Float> Neg for Change<T> {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0, self.1)
    }
}
