//! Puts each lane's message together from the pieces in which it arrives.

use std::collections::HashMap;

use super::hostcall::Request;

/// The fields of a piece's first word. Up to seven words of content follow it.
const FIRST: u64 = 1;
const LAST: u64 = 2;
const COUNT_SHIFT: u32 = 5;
const ID_SHIFT: u32 = 8;

const MAX_MESSAGE_BYTES: usize = 1 << 20;
/// For all unfinished messages, which a kernel could otherwise begin without end.
const MAX_TOTAL_BYTES: usize = 256 << 20;
/// What a message counts as, beyond its content.
const OVERHEAD: usize = 128;

/// What `printf` returns for an error.
pub(super) const FAILED: i32 = -1;

#[derive(Default)]
pub(super) struct Messages {
    unfinished: HashMap<u64, Vec<u8>>,
    total_bytes: usize,
    last_id: u64,
}

impl Messages {
    /// Takes one piece. The answer is the first word for the next piece, or after the last one what
    /// `deliver` returns for the message. A message that breaks a limit is dropped, and fails.
    pub(super) fn receive(&mut self, piece: Request, deliver: impl FnOnce(&[u8]) -> i32) -> u64 {
        let [control, content @ ..] = piece;
        let (id, message) = if control & FIRST != 0 {
            self.last_id += 1;
            (self.last_id, Some(Vec::new()))
        } else {
            let id = control >> ID_SHIFT;
            let message = self.unfinished.remove(&id);
            self.total_bytes -= message.as_deref().map_or(0, cost);
            (id, message)
        };
        let message = message.and_then(|mut message| {
            let count = (control >> COUNT_SHIFT & 7) as usize;
            message.extend_from_slice(bytemuck::cast_slice(&content[..count]));
            (message.len() <= MAX_MESSAGE_BYTES).then_some(message)
        });
        if control & LAST != 0 {
            let result = message.as_deref().map_or(FAILED, deliver);
            return i64::from(result).cast_unsigned();
        }
        if let Some(message) = message
            && self.total_bytes + cost(&message) <= MAX_TOTAL_BYTES
        {
            self.total_bytes += cost(&message);
            self.unfinished.insert(id, message);
        }
        id << ID_SHIFT
    }
}

fn cost(message: &[u8]) -> usize {
    OVERHEAD + message.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn piece(control: u64, text: &[u8; 8]) -> Request {
        [
            control | 1 << 5,
            u64::from_le_bytes(*text),
            9,
            9,
            9,
            9,
            9,
            9,
        ]
    }

    fn never(_: &[u8]) -> i32 {
        panic!("nothing should be delivered")
    }

    #[test]
    fn interleaved_messages_stay_apart() {
        let mut messages = Messages::default();
        let a = messages.receive(piece(FIRST, b"a first "), never);
        let b = messages.receive(piece(FIRST, b"b first "), never);
        for (id, end, whole) in [
            (a, b"a second", "a first a second"),
            (b, b"b second", "b first b second"),
        ] {
            let answer = messages.receive(piece(id | LAST, end), |message| {
                assert_eq!(message, whole.as_bytes());
                7
            });
            assert_eq!(answer, 7);
        }
        assert_eq!((messages.unfinished.len(), messages.total_bytes), (0, 0));
    }

    #[test]
    fn a_message_that_is_unknown_or_too_long_fails() {
        let mut messages = Messages::default();
        assert_eq!(
            messages.receive(piece(77 << 8 | LAST, b"stranger"), never),
            u64::MAX
        );
        let mut id = messages.receive(piece(FIRST, b"too long"), never);
        for _ in 0..MAX_MESSAGE_BYTES / 8 {
            id = messages.receive(piece(id, b"too long"), never);
        }
        assert_eq!(messages.total_bytes, 0);
        assert_eq!(
            messages.receive(piece(id | LAST, b"too long"), never),
            u64::MAX
        );
    }

    #[test]
    fn unfinished_messages_are_bounded() {
        let mut messages = Messages {
            total_bytes: MAX_TOTAL_BYTES - 3 * (OVERHEAD + 8),
            ..Messages::default()
        };
        for _ in 0..10 {
            messages.receive(piece(FIRST, b"unending"), never);
        }
        assert_eq!(messages.unfinished.len(), 3);
    }
}
