//! Tables of figures, and paragraphs, for a terminal or a report.

use std::fmt;

const WIDTH: usize = 80;

/// A table whose first `labels` columns are words, and the others numbers.
pub struct Sheet {
    pub labels: usize,
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl fmt::Display for Sheet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = || std::iter::once(&self.header).chain(&self.rows);
        let width = |column: usize| lines().map(|row| row[column].len()).max().unwrap_or(0);
        let widths: Vec<_> = (0..self.header.len()).map(width).collect();
        for row in lines() {
            for (column, (cell, &width)) in row.iter().zip(&widths).enumerate() {
                if column < self.labels {
                    write!(f, "  {cell:<width$}")?;
                } else {
                    write!(f, "  {cell:>width$}")?;
                }
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

/// A count in full, and anything else to three digits or more. What is not a number is a dash.
pub fn figure(value: f64) -> String {
    if !value.is_finite() {
        return "-".into();
    }
    let decimals = if value.fract() == 0.0 { 0.0 } else { 2.0 - value.abs().log10().floor() };
    format!("{value:.*}", decimals.clamp(0.0, 6.0) as usize)
}

/// `text` in lines that fit a terminal.
pub fn paragraph(text: &str) -> String {
    textwrap::fill(text, WIDTH)
}

#[test]
fn figures_keep_three_digits_and_counts_keep_all() {
    let shown = [0.0, 136.0, 0.40012, 13.849, 2352.9, 1234567.0, f64::NAN].map(figure);
    assert_eq!(shown, ["0", "136", "0.400", "13.8", "2353", "1234567", "-"]);
}
