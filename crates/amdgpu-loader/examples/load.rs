//! Picks one GPU's code from a bundle, and loads it into the host's memory, with no device.

use amdgpu_loader::{CodeObject, HostAllocator, select};

/// Built from `kernels/targets.hip`, for several GPUs.
const BUNDLE: &[u8] = include_bytes!("../kernels/targets.bundle");

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let code = select(BUNDLE, &"gfx90a:sramecc+:xnack-".parse()?)?;
    // The closure would give the addresses of symbols that the code imports.
    let loaded = CodeObject::parse(&code)?.load(&mut HostAllocator, |_| None)?;
    println!("{} bytes for {}", loaded.size(), loaded.target());
    assert!(loaded.target().to_string().starts_with("gfx90a"));
    assert_ne!(loaded.kernels().len(), 0);

    let image = loaded.address()..loaded.address() + loaded.size();
    for placed in loaded.kernels() {
        let (name, address) = (&placed.kernel.name, placed.descriptor_address);
        println!("a packet starts {name} by its descriptor at {address:#x}");
        assert!(image.contains(&address) && address % 64 == 0);
    }
    Ok(())
}

#[test]
fn the_example_gets_its_results() {
    main().unwrap();
}
