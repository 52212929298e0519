//! Ending a reservation together with its mappings, with no wait.

use crate::memory::Allocator;

impl Allocator {
    /// Ends the reservation at `address`. Its mappings and addresses stay until the work that can reach
    /// them has finished.
    pub(crate) fn abandon_reservation(&self, address: u64) {
        let Some(reservation) = self.reservations.0.lock().remove(&address) else {
            return;
        };
        self.list_runs(&reservation, address..reservation.end(), []);
        if let Some(born) = reservation.mappings.values().map(|it| it.born).min() {
            self.retire(reservation, born);
        }
    }
}
