//! Styles, and users' text made fit for a terminal.

use std::borrow::Cow;
use std::fmt::{self, Write};

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const ACCENT: Style = AnsiColor::Cyan.on_default();
pub(crate) const NOTICE: Style = AnsiColor::Yellow.on_default();

pub(crate) const PAGE_COLUMNS: usize = 100;
const NAME_COLUMNS: usize = 48;

/// `text` with its control characters spelled out, so that it stays text on one line of a terminal.
pub fn plain_text(text: &str) -> Cow<'_, str> {
    let acts =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(acts) {
        return text.into();
    }
    let spelled =
        text.chars().map(|c| if acts(c) { c.escape_default().to_string() } else { c.to_string() });
    spelled.collect::<String>().into()
}

/// A name that fits a table: plain, and cut if very long.
pub(crate) fn name(name: &str) -> String {
    let mut name: String = plain_text(name).chars().take(4 * NAME_COLUMNS).collect();
    if name.width() > NAME_COLUMNS {
        while name.width() >= NAME_COLUMNS {
            name.pop();
        }
        name.push('…');
    }
    name
}

pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", super::units::count(count), if count == 1 { "" } else { "s" })
}

/// Writes `text` after `lead`, wrapped to the page and indented to match.
pub(crate) fn paragraph(out: &mut String, lead: &str, text: &str) -> fmt::Result {
    let indent = " ".repeat(textwrap::core::display_width(lead));
    let options =
        textwrap::Options::new(PAGE_COLUMNS).initial_indent(lead).subsequent_indent(&indent);
    writeln!(out, "{}", textwrap::fill(text, options))
}
