//! Everything that CUDA C and OpenCL C spell differently.

use foldwork_core::internal::ir::{Binary, Id, Math, Ty};

use crate::{Dialect, FIRST_TO_WAIT};

impl Dialect {
    fn pick<T>(self, cuda: T, opencl: T) -> T {
        match self {
            Self::Cuda => cuda,
            Self::OpenCl => opencl,
        }
    }

    /// Gives the scalar types their Rust names. CUDA's contraction is turned off by a compiler option.
    pub(super) fn prelude(self, uses_f64: bool, is_nvidia: bool) -> String {
        let mut prelude = String::from(self.pick("", "#pragma OPENCL FP_CONTRACT OFF\n"));
        if uses_f64 {
            prelude += self.pick("", "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n");
            prelude += "typedef double f64;\n";
        }
        prelude += "typedef float f32;\n";
        for (bits, name) in [(8, "char"), (16, "short"), (32, "int"), (64, self.pick("long long", "long"))] {
            prelude += &format!("typedef signed {name} i{bits}; typedef unsigned {name} u{bits};\n");
        }
        let floats = [("f32", "f"), ("f64", "d")].into_iter().take(1 + usize::from(uses_f64));
        for (ty, register) in floats.filter(|_| is_nvidia && self == Self::OpenCl) {
            let mov = format!("asm(\"mov.{ty} %0, %1;\" : \"={register}\"(y) : \"{register}\"(x));");
            prelude += &format!(
                "static __attribute__((always_inline)) {ty} opaque_{ty}({ty} x) {{ {ty} y; {mov} return y; }}\n"
            );
        }
        prelude
    }

    /// `a / b` for NVIDIA's compilers. They leave a constant that is divided by zero unevaluated, and then take it to
    /// equal itself, even if it is a NaN. This keeps them from seeing such a quotient, and gives the same instructions.
    pub(super) fn guarded_quotient(self, ty: Ty, a: Id, b: Id) -> String {
        match self {
            Self::Cuda if ty == Ty::F32 => format!("{a} / {b}"),
            Self::Cuda => format!("__ddiv_rn({a}, {b})"),
            Self::OpenCl => format!("{a} / opaque_{ty}({b})"),
        }
    }

    /// Defines `fast_rsqrt`, the hardware's approximate `f32` reciprocal square root. NVIDIA's own functions spend three
    /// more instructions on subnormal arguments. For NVIDIA, it also defines `fast_sqrt`.
    pub(super) fn fast_prelude(self, is_nvidia: bool) -> String {
        let define =
            |name: &str, body: &str| format!("{} f32 {name}(f32 x) {{ {body} }}\n", self.helper_qualifiers(true));
        let by = |instruction: &str| format!(r#"asm("{instruction}.f32 %0, %0;" : "+f"(x)); return x;"#);
        match is_nvidia {
            true => define("fast_rsqrt", &by("rsqrt.approx.ftz")) + &define("fast_sqrt", &by("sqrt.approx")),
            false => define("fast_rsqrt", "return native_rsqrt(x);"),
        }
    }

    /// Defines `moderate_quotient`, which is NVIDIA's exact `f32` division without its branch for extreme operands. A branch
    /// also keeps the compiler from interleaving a thread's elements.
    pub(super) fn moderate_quotient(self) -> String {
        let fma = self.float_function("fma", Ty::F32);
        let reciprocal = format!(
            r#"f32 r; asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(b)); r = {fma}(r, {fma}(-b, r, 1.0f), r);"#
        );
        let body = format!("{reciprocal} f32 q = a * r; return {fma}(r, {fma}(-b, q, a), q);");
        format!("{} f32 moderate_quotient(f32 a, f32 b) {{ {body} }}\n", self.helper_qualifiers(true))
    }

    /// Defines NVIDIA's conversion of the float type `from` to an integer of 32 or 64 bits. Spelled out in C, its
    /// saturation becomes a chain of branches.
    pub(super) fn truncation(self, from: Ty, to: Ty) -> String {
        let (source, target) = (if from == Ty::F32 { 'f' } else { 'd' }, if to.size() == 4 { 'r' } else { 'l' });
        let instruction = format!("cvt.rzi.{}{}.{from} %0, %1;", if to.is_signed() { 's' } else { 'u' }, to.bits());
        let body = format!(r#"{to} y; asm("{instruction}" : "={target}"(y) : "{source}"(x)); return y;"#);
        format!("{} {to} truncate_{from}_{to}({from} x) {{ {body} }}\n", self.helper_qualifiers(true))
    }

    pub(super) fn entry_qualifiers(self, threads: u32, resident: Option<u32>) -> String {
        let resident = resident.map_or(String::new(), |groups| format!(", {groups}"));
        match self {
            Self::Cuda => format!("extern \"C\" __global__ void __launch_bounds__({threads}{resident})"),
            Self::OpenCl => format!("__kernel __attribute__((reqd_work_group_size({threads}, 1, 1))) void"),
        }
    }

    /// The first lines of an entry, which CUDA may start before the stores of the last kernel have arrived. They wait for those.
    /// The compiler takes inputs to be constant, and may move their loads above a bare wait, but not above an exit that depends
    /// on it. The clock never has that value.
    pub(super) fn wait_for_earlier(self) -> String {
        let wait = r#"asm volatile("griddepcontrol.wait; mov.u64 %0, %%clock64;" : "=l"(now) :: "memory");"#;
        let lines =
            format!("#if __CUDA_ARCH__ >= {FIRST_TO_WAIT}0\n  u64 now; {wait}\n  if (now == ~0ULL) return;\n#endif\n");
        self.pick(lines, String::new())
    }

    pub(super) fn helper_qualifiers(self, inline: bool) -> &'static str {
        match inline {
            true => self.pick("static __device__ __forceinline__", "static __attribute__((always_inline))"),
            false => self.pick("static __device__ __noinline__", "static __attribute__((noinline))"),
        }
    }

    /// With a trailing space, unless it is empty.
    pub(super) fn global_space(self) -> &'static str {
        self.pick("", "__global ")
    }

    pub(super) fn shared_space(self) -> &'static str {
        self.pick("__shared__", "__local")
    }

    /// With a trailing space, unless it is empty.
    pub(super) fn shared_pointer_space(self) -> &'static str {
        self.pick("", "__local ")
    }

    pub(super) fn restrict(self) -> &'static str {
        self.pick("__restrict__", "restrict")
    }

    pub(super) fn thread_id(self) -> &'static str {
        self.pick("threadIdx.x", "(u32)get_local_id(0)")
    }

    pub(super) fn group_id(self) -> &'static str {
        self.pick("blockIdx.x", "(u32)get_group_id(0)")
    }

    pub(super) fn barrier(self) -> &'static str {
        self.pick("__syncthreads()", "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)")
    }

    pub(super) fn warp_barrier(self) -> &'static str {
        self.pick("__syncwarp()", "barrier(CLK_LOCAL_MEM_FENCE)")
    }

    /// The function that does `op` atomically. CUDA's takes a pointer that is not volatile.
    pub(super) fn atomic(self, op: Binary) -> (String, &'static str) {
        self.pick((format!("atomic{op:?}"), ""), (format!("atomic_{op:?}").to_lowercase(), "volatile "))
    }

    pub(super) fn compare_and_swap(self) -> &'static str {
        self.pick("atomicCAS", "atomic_cmpxchg")
    }

    pub(super) fn is_fault_free(self) -> &'static str {
        self.pick("*(volatile u32*)faults == 0", "*(volatile __global u32*)faults == 0")
    }

    pub(super) fn suffix_64(self) -> &'static str {
        self.pick("ULL", "UL")
    }

    pub(super) fn vector_type(self, ty: Ty, lanes: usize) -> String {
        let name = match ty {
            Ty::F32 => "float",
            Ty::F64 => "double",
            Ty::Bool | Ty::I8 | Ty::U8 => "char",
            Ty::I16 | Ty::U16 => "short",
            Ty::I32 | Ty::U32 => "int",
            Ty::I64 | Ty::U64 => self.pick("longlong", "long"),
        };
        format!("{}{name}{lanes}", if ty.is_float() || ty.is_signed() { "" } else { "u" })
    }

    /// The name of a function of the C library on the float type `ty`.
    pub(super) fn float_function(self, name: &str, ty: Ty) -> String {
        format!("{name}{}", if ty == Ty::F32 { self.pick("f", "") } else { "" })
    }

    /// The float of type `ty` whose bits are the unsigned `bits`.
    pub(super) fn float_from_bits(self, ty: Ty, bits: &str) -> String {
        match ty {
            Ty::F32 => format!("{}({bits})", self.pick("__uint_as_float", "as_float")),
            _ => format!("{}((i64){bits})", self.pick("__longlong_as_double", "as_double")),
        }
    }

    /// The bits of a float of type `ty`, as an unsigned integer.
    pub(super) fn float_to_bits(self, ty: Ty, float: &str) -> String {
        match ty {
            Ty::F32 => format!("{}({float})", self.pick("__float_as_uint", "as_uint")),
            _ => format!("(u64){}({float})", self.pick("__double_as_longlong", "as_long")),
        }
    }

    pub(super) fn count_ones(self, wide: bool) -> &'static str {
        self.pick(if wide { "__popcll" } else { "__popc" }, "popcount")
    }

    pub(super) fn leading_zeros(self, wide: bool) -> &'static str {
        self.pick(if wide { "__clzll" } else { "__clz" }, "clz")
    }

    pub(super) fn mul_high(self, wide: bool) -> &'static str {
        self.pick(if wide { "__umul64hi" } else { "__umulhi" }, "mul_hi")
    }

    /// The hardware's approximate `f32` division.
    pub(super) fn fast_divide(self) -> &'static str {
        self.pick("__fdividef", "native_divide")
    }

    /// The hardware's approximation of an `f32` function, if it has one for all arguments.
    pub(super) fn fast_math(self, op: Math) -> Option<&'static str> {
        Some(match op {
            Math::Exp => self.pick("__expf", "native_exp"),
            Math::Exp2 => self.pick("exp2f", "native_exp2"),
            Math::Ln => self.pick("__logf", "native_log"),
            Math::Log2 => self.pick("__log2f", "native_log2"),
            Math::Sin => self.pick("__sinf", "native_sin"),
            Math::Cos => self.pick("__cosf", "native_cos"),
            _ => return None,
        })
    }
}
