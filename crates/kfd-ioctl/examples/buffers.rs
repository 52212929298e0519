//! Lists the GPUs, and takes memory from each, with nothing but the driver's interface.

use std::sync::Arc;

use kfd_ioctl::{Buffer, Gpu, Kfd, Memory, topology};
use kfd_sim::{Config, SoftwareGpu};

const SIZE: usize = 64 << 20;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // With `kfd_ioctl::Linux` in its place, this runs on the machine's own GPUs.
    let driver = SoftwareGpu::new(Config::new("gfx90a,gfx1100")?)?;
    let kfd = Kfd::open(Arc::new(driver))?;
    for node in topology::gpus(kfd.driver())? {
        let (name, units) = (node.processor(), node.compute_units);
        let gpu = Gpu::acquire(&kfd, node)?;
        let free = gpu.available_memory()?;
        println!("{name}: {units} compute units, {} MiB free", free >> 20);

        let buffer = Buffer::new(&gpu, Memory::Device, SIZE)?;
        println!("  {} MiB at {:#x}", buffer.size() >> 20, buffer.address());
        assert!(gpu.available_memory()? <= free - SIZE as u64);
        drop(buffer);
        assert!(gpu.available_memory()? > free - SIZE as u64);
    }
    Ok(())
}

#[test]
fn the_example_gets_its_results() {
    main().unwrap();
}
