//! Figures, names and tables as text. Reports, advice and error messages all use these.

mod table;
mod terminal;
pub mod units;

pub use table::{Align, Cell, Table};
pub use terminal::plain_text;
pub(crate) use terminal::{ACCENT, BOLD, DIM, NOTICE, PLAIN, counted, name, paragraph};
