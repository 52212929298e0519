//! Ways in which some drivers and firmware differ from the usual ones, and which AMD's runtime survives.
//!
//! Each is an option for `KFD_SIM_OPTIONS`, by the name that starts its comment.

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Quirks {
    /// `old-save-area`: as before Linux 6.18, the topology states no sizes for the context-save area, whose size must
    /// match exactly. A gfx1151 counts as having 256 KiB of registers in a compute unit.
    pub old_save_area: bool,
    /// `sleeping-cards`: from gfx11 on, a card sleeps until the process binds it, and its scheduler (MES) then answers
    /// nothing. So RUNTIME_ENABLE times out.
    pub sleeping_cards: bool,
    /// `repeated-scratch`: the firmware makes each request for scratch twice.
    pub repeated_scratch: bool,
    /// `reclaim-fields`: gfx942's and gfx950's firmware, which can reclaim scratch, uses `amd_queue_v2_t` even if the
    /// host does not ask for that.
    pub reclaim_fields: bool,
    /// `idle-notice`: the firmware stalls with the code 0x10 in the inactive signal whenever a queue drains.
    pub idle_notice: bool,
    /// `lost-interrupts`: the interrupts that waves send are lost.
    pub lost_interrupts: bool,
    /// `doorbell-buffer`: doorbells can be mapped only once they are a DOORBELL buffer.
    pub doorbell_buffer: bool,
    /// `pages-in-place`: a GPU reaches user pages only at the host's address for them.
    pub pages_in_place: bool,
    /// `whole-info`: `AMDGPU_INFO_DEV_INFO` is answered whole or not at all.
    pub whole_info: bool,
}

impl Quirks {
    /// Turns on the one with this option's name, if there is one.
    pub(crate) fn with(mut self, name: &str) -> Option<Self> {
        *match name {
            "old-save-area" => &mut self.old_save_area,
            "sleeping-cards" => &mut self.sleeping_cards,
            "repeated-scratch" => &mut self.repeated_scratch,
            "reclaim-fields" => &mut self.reclaim_fields,
            "idle-notice" => &mut self.idle_notice,
            "lost-interrupts" => &mut self.lost_interrupts,
            "doorbell-buffer" => &mut self.doorbell_buffer,
            "pages-in-place" => &mut self.pages_in_place,
            "whole-info" => &mut self.whole_info,
            _ => return None,
        } = true;
        Some(self)
    }
}
