//! The test kernels, put into GPU memory. They have no relocations.

use goblin::elf::Elf;
use goblin::elf::program_header::PT_LOAD;

use super::{AGENT, BARRIER, Buffer, Client, DISPATCH, GTT, PAGE, Packet, halves, u32_at};

const IMAGE: &[u8] = include_bytes!("../kernels/kernels.gfx90a.co");

pub(crate) struct Code<'a> {
    client: &'a Client,
    elf: Elf<'static>,
    pub buffer: Buffer,
}

impl<'a> Code<'a> {
    pub(crate) fn new(client: &'a Client) -> Self {
        Self::with_flags(client, GTT)
    }

    pub(crate) fn with_flags(client: &'a Client, flags: u32) -> Self {
        Self::load(client, IMAGE, flags)
    }

    /// Built to expect their first arguments in registers.
    pub(crate) fn preloading(client: &'a Client) -> Self {
        Self::load(
            client,
            include_bytes!("../kernels/kernels.preload.gfx90a.co"),
            GTT,
        )
    }

    pub(crate) fn load(client: &'a Client, image: &'static [u8], flags: u32) -> Self {
        let elf = Elf::parse(image).unwrap();
        let buffer = client.buffer(16 * PAGE, flags);
        for segment in elf
            .program_headers
            .iter()
            .filter(|segment| segment.p_type == PT_LOAD)
        {
            let words: Vec<_> = image[segment.file_range()]
                .as_chunks()
                .0
                .iter()
                .map(|&word| u32::from_le_bytes(word))
                .collect();
            buffer.set(segment.p_vaddr / 4, &words);
        }
        Self {
            client,
            elf,
            buffer,
        }
    }

    pub(crate) fn address(&self, name: &str) -> u64 {
        let symbol = self
            .elf
            .dynsyms
            .iter()
            .find(|symbol| self.elf.dynstrtab.get_at(symbol.st_name) == Some(name));
        self.buffer.address + symbol.unwrap().st_value
    }

    /// Overwrites the first 256 bytes of one kernel with another's.
    pub(crate) fn replace(&self, old: &str, new: &str) {
        let word = |name| (self.address(name) - self.buffer.address) / 4;
        let words: Vec<_> = (0..64)
            .map(|index| self.buffer.get(word(new) + index))
            .collect();
        self.buffer.set(word(old), &words);
    }

    /// A packet as AMD's runtime writes them: with the barrier bit and agent-scope fences.
    pub(crate) fn dispatch(&self, name: &str, items: u32, arguments: &[u64]) -> Packet {
        let kernarg = self.client.buffer(PAGE, GTT);
        kernarg.set(
            0,
            &arguments
                .iter()
                .flat_map(|&argument| halves(argument))
                .collect::<Vec<_>>(),
        );
        let descriptor = self.address(&format!("{name}.kd"));
        let [lds, private] = [0, 4]
            .map(|offset| u32_at(descriptor + offset).load(std::sync::atomic::Ordering::SeqCst));
        let packet = Packet::new(DISPATCH | BARRIER | 3 << 16).fences(AGENT, AGENT);
        packet
            .words(1, &[64 | 1 << 16, 1, items, 1, 1, private, lds])
            .field(32, descriptor)
            .field(40, kernarg.address)
    }
}
