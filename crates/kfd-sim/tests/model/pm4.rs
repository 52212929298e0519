//! Compute by PM4, in AQL's vendor packet and in PM4 queues.

mod buffers;
mod caches;
mod dispatches;
mod order;
mod queues;
mod registers;

use crate::client::pm4::*;
use crate::client::*;
use crate::generations::{GFX1030, GFX1100, GFX1201, Model};

const RDNA: [Model; 3] = [GFX1030, GFX1100, GFX1201];

/// A GPU with the test kernels and an AQL queue.
struct Bench<'a> {
    model: Model,
    client: &'a Client,
    code: Code<'a>,
    queue: Queue<'a>,
}

fn on(model: Model, options: &str, test: impl FnOnce(&Bench)) {
    let client = &model.client(options);
    test(&Bench {
        model,
        client,
        code: model.code(client),
        queue: model.queue(client),
    });
}

impl Bench<'_> {
    fn launch(&self, name: &str, groups: u32, arguments: &[u64]) -> Launch {
        Launch::new(&self.code, self.model.name, name, groups, arguments)
    }

    fn page(&self) -> Buffer {
        self.client.buffer(PAGE, GTT)
    }

    /// A launch that writes 1 to a page of its own.
    fn one(&self) -> Launch {
        self.launch("one", 1, &[self.page().address])
    }

    /// A vendor packet with the barrier bit and no fence.
    fn bare(&self, commands: &[Vec<u32>]) -> Packet {
        let packet = Packet::pm4(self.client, &commands.concat(), GTT);
        packet.words(0, &[packet.0[0] | BARRIER])
    }

    fn packet(&self, commands: &[Vec<u32>]) -> Packet {
        self.bare(commands).fences(SYSTEM, SYSTEM)
    }

    #[track_caller]
    fn run(&self, commands: &[Vec<u32>]) {
        self.queue.run(self.packet(commands));
    }

    /// The commands stop the queue, with a report.
    #[track_caller]
    fn refuses(&self, commands: &[Vec<u32>], phrase: &str) {
        let signal = self.queue.start(self.packet(commands));
        self.client.expect_report(phrase);
        assert!(self.client.has_reported("stopped") && signal.value() == 1);
    }

    /// Of work that has ended.
    #[track_caller]
    fn expect(&self, report: Option<&str>) {
        match report {
            Some(phrase) => self.client.expect_report(phrase),
            None => self.client.expect_silence(),
        }
    }

    fn pm4_queue(&self) -> Pm4Queue<'_> {
        Pm4Queue::new(self.client, self.model.plan(self.client))
    }
}

fn words(buffer: &Buffer, count: u64) -> Vec<u32> {
    (0..count).map(|word| buffer.get(word)).collect()
}
