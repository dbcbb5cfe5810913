//! Aligned columns.

use std::fmt::{self, Write};

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::terminal::{DIM, PAGE_COLUMNS, PLAIN};

/// The side of a column that its text keeps to.
#[derive(Clone, Copy, Debug)]
pub enum Align {
    /// For words.
    Left,
    /// For figures.
    Right,
}

/// Text with a style.
#[derive(Clone, Debug)]
pub struct Cell(pub Style, pub String);

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self(PLAIN, text)
    }
}

#[derive(Debug)]
enum Line {
    Cells(Vec<Cell>),
    /// Text that takes no part in the layout.
    Note(String),
}

/// A table that leaves out the columns in which no row has anything. A column without a title is an
/// ornament, and goes too if the page is too narrow.
#[derive(Debug)]
pub struct Table {
    columns: Vec<(&'static str, Align)>,
    widths: Vec<usize>,
    lines: Vec<Line>,
}

impl Table {
    /// An empty table with these titles.
    pub fn new(columns: impl Into<Vec<(&'static str, Align)>>) -> Self {
        let columns = columns.into();
        Self { widths: vec![0; columns.len()], columns, lines: Vec::new() }
    }

    /// Adds a row, with a cell for each column.
    pub fn row(&mut self, cells: impl Into<Vec<Cell>>) {
        let cells = cells.into();
        self.widths
            .iter_mut()
            .zip(&cells)
            .for_each(|(width, cell)| *width = cell.1.width().max(*width));
        self.lines.push(Line::Cells(cells));
    }

    /// Adds a dim line that spans the columns.
    pub fn note(&mut self, text: String) {
        self.lines.push(Line::Note(text));
    }

    /// Appends the table to `out`, with ANSI styles.
    pub fn render(mut self, out: &mut String) -> fmt::Result {
        for (width, (title, _)) in
            self.widths.iter_mut().zip(&self.columns).filter(|(width, _)| **width > 0)
        {
            *width = title.width().max(*width);
        }
        if self.widths.iter().filter(|&&width| width > 0).map(|width| width + 2).sum::<usize>()
            > PAGE_COLUMNS
        {
            let columns = self.widths.iter_mut().zip(&self.columns);
            columns.filter(|(_, (title, _))| title.is_empty()).for_each(|(width, _)| *width = 0);
        }
        let titles = self.columns.iter().map(|(title, _)| Cell(DIM, title.to_string())).collect();
        for line in std::iter::once(&Line::Cells(titles)).chain(&self.lines) {
            match line {
                Line::Note(text) => writeln!(out, "  {DIM}{text}{DIM:#}")?,
                Line::Cells(cells) => self.render_row(out, cells)?,
            }
        }
        Ok(())
    }

    fn render_row(&self, out: &mut String, cells: &[Cell]) -> fmt::Result {
        // Padding is held back until text follows it, so that no line ends in spaces.
        let mut spaces = 0;
        for ((Cell(style, text), (_, align)), &width) in
            cells.iter().zip(&self.columns).zip(&self.widths)
        {
            if width == 0 {
                continue;
            }
            let padding = width - text.width();
            let (before, after) =
                if matches!(align, Align::Left) { (0, padding) } else { (padding, 0) };
            spaces += 2 + before;
            if !text.is_empty() {
                out.extend(std::iter::repeat_n(' ', std::mem::take(&mut spaces)));
                write!(out, "{style}{text}{style:#}")?;
            }
            spaces += after;
        }
        writeln!(out)
    }
}
