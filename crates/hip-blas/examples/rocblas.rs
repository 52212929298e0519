//! rocBLAS multiplies matrices in hip-rt buffers: on a stream, beside another, and in a graph.
//!
//! `barehip run --sim gfx90a -- target/debug/examples/rocblas`

use std::error::Error;
use std::ffi::c_void;

use half::{bf16, f16};
use hip_blas::{Blas, Element, Gemm};
use hip_rt::{Stream, StreamKind};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

/// Two rows of three, times three rows of two.
const A: [f32; 6] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
const B: [f32; 6] = [7.0, 8.0, 9.0, 10.0, 11.0, 12.0];
const PRODUCT: [f32; 4] = [58.0, 64.0, 139.0, 154.0];

/// The product in another type, with B stored as a linear layer's weights are.
fn linear<T: Element + PartialEq>(blas: &Blas<&Stream>, convert: fn(f32) -> T) -> Result {
    let stream = blas.stream();
    let a = stream.upload(&A.map(convert))?;
    let weights = stream.upload(&[0, 2, 4, 1, 3, 5].map(|at| convert(B[at])))?;
    let mut c = stream.allocate(4)?;
    blas.gemm(Gemm::new(2, 2, 3).transpose_b(), &a, &weights, &mut c)?;
    assert!(stream.download(&c)? == PRODUCT.map(convert));
    Ok(())
}

fn main() -> Result {
    let device = hip_blas::runtime()?.device(0)?;
    let [stream, other] = [(); 2].map(|()| device.create_stream(StreamKind::NonBlocking));
    let blas = Blas::new(&stream)?;

    // The buffers order the two streams, so this needs no event.
    let (a, b, mut c) = (other.upload(&A)?, other.upload(&B)?, other.zeros(4)?);
    blas.gemm(Gemm::new(2, 2, 3), &a, &b, &mut c)?;
    assert_eq!(other.download(&c)?, PRODUCT);

    linear(&blas, f64::from)?;
    linear(&blas, f16::from_f32)?;
    linear(&blas, bf16::from_f32)?;

    // Each row of A, as a column, times the first two of the same row of B.
    let mut outer = stream.allocate(12)?;
    let rows = Gemm::new(3, 2, 1).transpose_a().pitches(3, 3, 2).batch(2);
    blas.gemm(rows, &a, &b, &mut outer)?;
    let expected = [7u8, 8, 14, 16, 21, 24, 40, 44, 50, 55, 60, 66];
    assert_eq!(stream.download(&outer)?, expected.map(f32::from));

    // Any other function of rocBLAS is one call away.
    type Scale = unsafe extern "C" fn(*mut c_void, i32, *const f32, u64, i32) -> i32;
    // SAFETY: that is the function's type, and `c` has four floats.
    unsafe {
        let scale = blas.function::<Scale>("rocblas_sscal")?;
        blas.call(&[&c], |handle| scale(handle, 4, &-1.0, c.address(), 1))?;
    }

    // Each replay adds twice the product. The graph keeps all that it needs.
    let (graph, captured) = stream
        .capture_with(|| Ok(blas.gemm(Gemm::new(2, 2, 3).scale(2.0, 1.0), &a, &b, &mut c)))?;
    captured?;
    drop((a, b, blas));
    let executable = graph.instantiate()?;
    for stream in [&stream, &other] {
        // SAFETY: the product was checked against its buffers.
        unsafe { stream.replay(&executable) }?;
    }
    assert_eq!(stream.download(&c)?, PRODUCT.map(|it| 3.0 * it));
    println!("rocBLAS found {PRODUCT:?}");
    Ok(())
}
