use hip_rt::StreamKind::{Blocking, NonBlocking};
use hip_rt::{Device, Event, LaunchConfig};
use kfd_sim::Config;

use crate::{Rig, SUITE, folded, launch};

/// Folds numbers into one word, passing it between streams, buffers and modules at random.
fn wander(device: &Device, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut stream, mut module) = (device.default_stream(), device.load_module(SUITE).unwrap());
    let mut state = stream.upload(&[0u32]).unwrap();
    let mut values = Vec::new();
    for _ in 0..150 {
        match random.u32(0..12) {
            0 => {
                let event = Event::new();
                stream.record(&event).unwrap();
                stream = match random.u32(0..3) {
                    0 => device.default_stream(),
                    kind => device.create_stream([Blocking, NonBlocking][kind as usize - 1]),
                };
                stream.wait_for(&event).unwrap();
            }
            1 => {
                let moved = device.allocate(1).unwrap();
                stream.copy(&moved, &state).unwrap();
                state = moved;
            }
            2 => module = device.load_module(SUITE).unwrap(),
            3 => assert_eq!(stream.download(&state).unwrap(), [folded(values.clone())]),
            4 => stream.run_on_host(Result::unwrap).unwrap(),
            5 => {
                let name = *random.choice(&["private_64", "private_4096"]).unwrap();
                let (kernel, out) = (module.function(name).unwrap(), device.allocate::<u32>(1));
                launch(&stream, &kernel, LaunchConfig::new(1, 1), &[&out.unwrap()]).unwrap();
            }
            6 if !stream.is_idle().unwrap() => device.synchronize().unwrap(),
            _ => {
                let (fold, value) = (module.function("fold").unwrap(), random.u32(..));
                launch(&stream, &fold, LaunchConfig::new(1, 1), &[&state, &value]).unwrap();
                values.push(value);
            }
        }
    }
    assert_eq!(stream.download(&state).unwrap(), [folded(values)]);
}

#[test]
fn threads_that_mix_every_kind_of_call_keep_their_results() {
    for options in ["hostile=6", "small-bar"] {
        let rig = Rig::new(
            Config::new("gfx90a,gfx90a")
                .unwrap()
                .options(options)
                .unwrap(),
        );
        std::thread::scope(|scope| {
            for seed in 0..8 {
                let device = rig.device.runtime().device(seed % 2).unwrap();
                scope.spawn(move || wander(&device, seed as u64));
            }
        });
    }
}
