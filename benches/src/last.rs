//! x

use crate::Family;

/// x
pub const LAST: [Family; 0] = [];
