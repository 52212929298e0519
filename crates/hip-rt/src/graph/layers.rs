//! Graphs that fork and join in layers, each of which waits for the whole of the one before.
//!
//! One indirect buffer can run such a graph with a barrier between layers, and no task then waits for one
//! that it does not depend on. Any other graph needs [branches](super::schedule) for that.

use super::tasks::Task;

/// For each task, whether it shares its layer. `None` if none does, or the graph is not in layers.
/// `order` respects the edges.
pub(super) fn in_wide_layers(tasks: &[Task], order: &[u32]) -> Option<Vec<bool>> {
    let runs = |task: usize| !tasks[task].work.is_instant();
    let before = |task: usize| tasks[task].before.iter().map(|&from| from as usize);
    // An instant task counts to the layer that it follows. Layer 0 is before all.
    let (mut layers, mut widths) = (vec![0; tasks.len()], vec![0; tasks.len() + 1]);
    for task in order.iter().map(|&it| it as usize) {
        let follows = before(task).map(|from| layers[from]).max().unwrap_or(0);
        layers[task] = follows + usize::from(runs(task));
        widths[layers[task]] += usize::from(runs(task));
    }
    if widths.iter().all(|&width| width <= 1) {
        return None;
    }

    let mut follows_all = vec![false; tasks.len()];
    for task in order.iter().map(|&it| it as usize) {
        let layer = layers[task] - usize::from(runs(task));
        let nearest = || before(task).filter(|&from| layers[from] == layer);
        follows_all[task] = nearest().filter(|&from| runs(from)).count() == widths[layer]
            || nearest().any(|from| !runs(from) && follows_all[from]);
        if runs(task) && !follows_all[task] {
            return None;
        }
    }
    let is_wide = |task| runs(task) && widths[layers[task]] > 1;
    Some((0..tasks.len()).map(is_wide).collect())
}
