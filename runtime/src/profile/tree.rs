//! Walking a tree that is given by each node's parent.

/// Orders nodes so that each is followed by its descendants, siblings keeping their order. Returns
/// each one's depth and index. A node whose parent does not come before it is a root.
pub fn depth_first(parents: impl IntoIterator<Item = Option<usize>>) -> Vec<(usize, usize)> {
    let parents = parents.into_iter().enumerate();
    let parents: Vec<_> =
        parents.map(|(node, parent)| parent.filter(|&parent| parent < node)).collect();
    let mut sizes = vec![1; parents.len()];
    for (node, parent) in parents.iter().enumerate().rev() {
        if let Some(parent) = *parent {
            sizes[parent] += sizes[node];
        }
    }
    // Per node: its depth, and where its next child goes.
    let mut placed: Vec<(usize, usize)> = Vec::with_capacity(parents.len());
    let (mut order, mut next_root) = (vec![(0, 0); parents.len()], 0);
    for (node, parent) in parents.iter().enumerate() {
        let (depth, next) = match *parent {
            Some(parent) => (placed[parent].0 + 1, &mut placed[parent].1),
            None => (0, &mut next_root),
        };
        let place = *next;
        *next += sizes[node];
        order[place] = (depth, node);
        placed.push((depth, place + 1));
    }
    order
}
