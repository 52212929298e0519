//! Matrix products, checked against their buffers.

use std::borrow::Borrow;
use std::ffi::c_void;

use hip_rt::{DeviceView, DeviceViewMut, Pod, Stream};

use crate::{Blas, Error};

/// Values of `rocblas_operation`.
const AS_IT_IS: i32 = 111;
const TRANSPOSED: i32 = 112;

/// What a matrix can hold: `f32`, `f64`, and `half`'s `f16` and `bf16`, whose sums are made in `f32`.
pub trait Element: Pod + sealed::Datatype {}

mod sealed {
    pub trait Datatype {
        /// Its `rocblas_datatype`.
        const CODE: i32;
    }
}

macro_rules! elements {
    ($($element:ty = $code:literal),*) => {$(
        impl Element for $element {}
        impl sealed::Datatype for $element {
            const CODE: i32 = $code;
        }
    )*};
}

elements!(half::f16 = 150, f32 = 151, f64 = 152, half::bf16 = 168);

/// The shape of `C = alpha × A × B + beta × C`. Matrices are stored row after row, as in Rust and PyTorch.
#[derive(Debug, Clone, Copy, PartialEq)]
#[must_use]
pub struct Gemm {
    m: usize,
    n: usize,
    k: usize,
    /// Of A and B.
    is_transposed: [bool; 2],
    pitches: Option<[usize; 3]>,
    batch: usize,
    alpha: f64,
    beta: f64,
}

/// One operand, as rocBLAS takes it.
#[derive(Debug, PartialEq)]
struct Layout {
    pitch: i32,
    stride: i64,
}

impl Gemm {
    /// `C = A × B`, where A has `m` rows of `k` elements, B has `k` of `n`, and C has `m` of `n`.
    pub fn new(m: usize, n: usize, k: usize) -> Self {
        Self {
            m,
            n,
            k,
            is_transposed: [false; 2],
            pitches: None,
            batch: 1,
            alpha: 1.0,
            beta: 0.0,
        }
    }

    /// With A stored as `k` rows of `m`.
    pub fn transpose_a(mut self) -> Self {
        self.is_transposed[0] = true;
        self
    }

    /// With B stored as `n` rows of `k`, as a linear layer's weights are.
    pub fn transpose_b(mut self) -> Self {
        self.is_transposed[1] = true;
        self
    }

    /// With these factors, in place of 1 and 0.
    pub fn scale(self, alpha: f64, beta: f64) -> Self {
        Self {
            alpha,
            beta,
            ..self
        }
    }

    /// With the stored rows of each matrix this many elements apart.
    pub fn pitches(self, a: usize, b: usize, c: usize) -> Self {
        let pitches = Some([a, b, c]);
        Self { pitches, ..self }
    }

    /// For `count` products, whose matrices follow each other in each buffer.
    pub fn batch(self, count: usize) -> Self {
        Self {
            batch: count,
            ..self
        }
    }

    /// The layout of A, B or C, by its `index`, if it fits in `len` elements.
    fn layout(&self, index: usize, len: usize) -> Result<Layout, Error> {
        let (name, rows, width) = match (index, self.is_transposed) {
            (0, [false, _]) => ('A', self.m, self.k),
            (0, _) => ('A', self.k, self.m),
            (1, [_, false]) => ('B', self.k, self.n),
            (1, _) => ('B', self.n, self.k),
            _ => ('C', self.m, self.n),
        };
        let pitch = self.pitches.map_or(width, |all| all[index]);
        let needed = match rows.saturating_mul(self.batch).checked_sub(1) {
            Some(last) if width > 0 => last.saturating_mul(pitch).saturating_add(width),
            _ => 0,
        };
        if pitch < width {
            let why =
                format!("{name} has rows of {width} elements, so its pitch cannot be {pitch}");
            return Err(Error::Operand(why));
        } else if needed > len {
            let why = format!("{name} needs {needed} elements, and its buffer or view has {len}");
            return Err(Error::Operand(why));
        }
        let pitch = narrow(pitch.max(1))?;
        let stride = i64::from(narrow(rows)?) * i64::from(pitch);
        Ok(Layout { pitch, stride })
    }
}

fn narrow(size: usize) -> Result<i32, Error> {
    let too_large = |_| format!("{size} is more than rocBLAS's limit of {}", i32::MAX);
    i32::try_from(size)
        .map_err(too_large)
        .map_err(Error::Operand)
}

impl<S: Borrow<Stream>> Blas<S> {
    /// Starts a matrix product after the stream's earlier work. The host does not wait.
    ///
    /// A matrix that does not fit its buffer or view, or is not on the stream's device, is an error.
    #[doc(alias("rocblas_sgemm", "rocblas_gemm_ex", "hipblasSgemm", "hipblasGemmEx"))]
    pub fn gemm<'a, T: Element>(
        &self,
        shape: Gemm,
        a: impl Into<DeviceView<'a, T>>,
        b: impl Into<DeviceView<'a, T>>,
        c: impl Into<DeviceViewMut<'a, T>>,
    ) -> Result<(), Error> {
        let (a, b, c) = (a.into(), b.into(), c.into());
        let own = self.stream().device();
        if let Some(other) = [a.device(), b.device(), c.device()]
            .iter()
            .find(|it| **it != own)
        {
            let why = format!("a matrix is on {other:?}, and the stream on {own:?}; copy it over");
            return Err(Error::Operand(why));
        }
        let (of_a, of_b) = (shape.layout(0, a.len())?, shape.layout(1, b.len())?);
        let of_c = shape.layout(2, c.len())?;
        let (m, n, k) = (narrow(shape.m)?, narrow(shape.n)?, narrow(shape.k)?);
        let batch = narrow(shape.batch)?;
        let [op_a, op_b] = (shape.is_transposed).map(|it| if it { TRANSPOSED } else { AS_IT_IS });

        let (wide, single) = (
            [shape.alpha, shape.beta],
            [shape.alpha as f32, shape.beta as f32],
        );
        let (compute, [alpha, beta]): (_, [*const c_void; 2]) = match size_of::<T>() {
            8 => (
                T::CODE,
                wide.each_ref().map(|it| std::ptr::from_ref(it).cast()),
            ),
            _ => (
                <f32 as sealed::Datatype>::CODE,
                single.each_ref().map(|it| std::ptr::from_ref(it).cast()),
            ),
        };
        // rocBLAS stores column after column, and so sees each matrix transposed: Cᵀ = Bᵀ × Aᵀ.
        // SAFETY: each matrix lies within its view, and the factors have the type of the sums.
        #[rustfmt::skip]
        let gemm = |handle| unsafe {
            (self.library.gemm)(
                handle, op_b, op_a, n, m, k,
                alpha,
                b.address(), T::CODE, of_b.pitch, of_b.stride,
                a.address(), T::CODE, of_a.pitch, of_a.stride,
                beta,
                c.address(), T::CODE, of_c.pitch, of_c.stride,
                c.address(), T::CODE, of_c.pitch, of_c.stride,
                batch, compute, 0, 0, 0,
            )
        };
        self.call(&[&a, &b, &c], gemm)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_matrix_must_fit_to_the_element() {
        let plain = Gemm::new(2, 3, 5);
        let padded = plain.pitches(10, 10, 10);
        for (shape, needed) in [
            (plain, [10, 15, 6]),
            (padded, [15, 43, 13]),
            (padded.transpose_a().transpose_b(), [42, 25, 13]),
            (padded.batch(2), [35, 93, 33]),
        ] {
            for (index, len) in needed.into_iter().enumerate() {
                shape.layout(index, len).unwrap();
                let error = shape.layout(index, len - 1).unwrap_err().to_string();
                assert!(error.contains(&format!("needs {len} elements")), "{error}");
            }
        }
        assert!(plain.pitches(4, 3, 3).layout(0, 100).is_err());
        assert!(plain.batch(usize::MAX).layout(0, 1 << 40).is_err());
        assert!(Gemm::new(1 << 31, 1, 1).layout(0, 1 << 40).is_err());
        assert_eq!(Gemm::new(2, 3, 0).layout(0, 0).unwrap().pitch, 1);
    }
}
