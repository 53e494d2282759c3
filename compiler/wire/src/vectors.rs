//! Chooses, at run time, the instructions that a hot loop is compiled for.
//!
//! The loops are plain Rust over arrays, which the compiler turns into vector code. So there is one source, and the
//! portable path cannot drift from the other. Every 64-bit Arm CPU has NEON, so there the portable path uses it.

/// The instructions that hot loops may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vectors {
    has_avx2: bool,
}

impl Vectors {
    /// What every CPU of this architecture has.
    pub const PORTABLE: Self = Self { has_avx2: false };

    /// The best that this CPU has.
    pub fn detect() -> Self {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2") && is_x86_feature_detected!("movbe") {
            return Self { has_avx2: true };
        }
        Self::PORTABLE
    }

    /// Does the work with these instructions. Only what is inlined gets them, so mark it `#[inline(always)]`.
    ///
    /// `state` is what the work changes most. As an argument of its own, the compiler may keep it in registers.
    #[inline(always)]
    pub fn run<S: ?Sized, T>(self, state: &mut S, work: impl FnOnce(&mut S) -> T) -> T {
        #[cfg(target_arch = "x86_64")]
        if self.has_avx2 {
            // SAFETY: only `detect` sets the flag, and only on a CPU that has these instructions.
            #[allow(unsafe_code)]
            return unsafe { with_avx2(state, work) };
        }
        portably(state, work)
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,bmi2,movbe")]
#[inline(never)]
fn with_avx2<S: ?Sized, T>(state: &mut S, work: impl FnOnce(&mut S) -> T) -> T {
    work(state)
}

#[inline(never)]
fn portably<S: ?Sized, T>(state: &mut S, work: impl FnOnce(&mut S) -> T) -> T {
    work(state)
}
