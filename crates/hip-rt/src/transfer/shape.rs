//! The geometry of copies and fills.

/// Rows of bytes, each `pitch` bytes after the one before.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pitched {
    /// The address of the first row.
    pub address: u64,
    /// The distance between rows, which is ignored if there is only one.
    pub pitch: usize,
}

/// How much is copied or filled.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Extent {
    /// Bytes in each row.
    pub width: usize,
    /// Rows.
    pub rows: usize,
}

impl Pitched {
    /// One row at `address`.
    pub fn linear(address: u64) -> Self {
        Self { address, pitch: 0 }
    }

    /// Where `tile` starts.
    pub(super) fn at(self, tile: &Tile) -> Self {
        let address = self.address + (tile.row * self.pitch + tile.column) as u64;
        Self { address, ..self }
    }

    fn row(self, row: usize) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.address as usize + row * self.pitch)
    }
}

impl Extent {
    /// One row of `width` bytes.
    pub fn linear(width: usize) -> Self {
        Self { width, rows: 1 }
    }

    pub(super) fn is_empty(self) -> bool {
        self.width == 0 || self.rows == 0
    }

    /// Bytes in all rows, without gaps.
    pub(super) fn bytes(self) -> usize {
        self.width.saturating_mul(self.rows)
    }

    /// Bytes from the start of the first row to the end of the last, if that can be counted.
    pub(super) fn span(self, pitch: usize) -> Option<u64> {
        let before_last = pitch.checked_mul(self.rows.checked_sub(1)?)?;
        Some(before_last.checked_add(self.width)? as u64)
    }

    /// Rows with no gaps between them, at `address`.
    pub(super) fn packed_at(self, address: u64) -> Pitched {
        let pitch = self.width;
        Pitched { address, pitch }
    }

    /// Cuts a non-empty extent into tiles of at most `limit` bytes.
    pub(super) fn tiles(self, limit: usize) -> impl Iterator<Item = Tile> {
        let width = self.width.min(limit);
        let rows = limit / width;
        (0..self.rows).step_by(rows).flat_map(move |row| {
            (0..self.width).step_by(width).map(move |column| Tile {
                row,
                column,
                extent: Self {
                    width: width.min(self.width - column),
                    rows: rows.min(self.rows - row),
                },
            })
        })
    }
}

/// A part of an [`Extent`].
#[derive(Clone, Copy)]
pub(super) struct Tile {
    row: usize,
    column: usize,
    pub(super) extent: Extent,
}

/// Copies on the host.
///
/// # Safety
///
/// The host can read all of `source` and write all of `target`.
pub(super) unsafe fn copy_on_host(target: Pitched, source: Pitched, extent: Extent) {
    for row in 0..extent.rows {
        // SAFETY: the caller vouches for each row, and the two may overlap.
        unsafe { target.row(row).copy_from(source.row(row), extent.width) };
    }
}
