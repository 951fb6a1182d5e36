//! A terminal's cells as SVG. Rules and bars are shapes, so that they join up whatever font the reader has.

use vt100::{Cell, Color, Screen};

const CELL_WIDTH: f64 = 8.4;
const CELL_HEIGHT: f64 = 18.0;
const BASELINE: f64 = 13.5;
const MARGIN: f64 = 14.0;
const FONTS: &str = "'DejaVu Sans Mono',Menlo,'Liberation Mono',monospace";

type Rgb = [u8; 3];

pub struct Palette {
    text: Rgb,
    background: Rgb,
}

pub const DARK: Palette = Palette { text: [0xdc, 0xde, 0xe2], background: [0x10, 0x12, 0x16] };
pub const LIGHT: Palette = Palette { text: [0x1c, 0x1e, 0x22], background: [0xff, 0xff, 0xff] };

pub fn draw(screen: &Screen, palette: &Palette) -> String {
    let (rows, columns) = screen.size();
    let (width, height) = (left(columns) + MARGIN, top(rows) + MARGIN);
    let (mut shapes, mut words) = (String::new(), String::new());
    for row in 0..rows {
        let cells: Vec<&Cell> = (0..columns).filter_map(|column| screen.cell(row, column)).collect();
        let is_letter = |cell: &Cell| cell.contents().chars().any(|letter| letter.is_ascii_graphic());
        let is_one_run = |a: &&Cell, b: &&Cell| {
            (palette.colours(a), a.bold()) == (palette.colours(b), b.bold())
                && ((is_letter(a) && is_letter(b))
                    || (a.contents() == b.contents() && bar(a.contents()).is_some()))
        };
        let mut column = 0;
        for run in cells.chunk_by(|a, b| palette.colours(a).1 == palette.colours(b).1) {
            let background = palette.colours(run[0]).1;
            if background != palette.background {
                shapes += &rectangle(row, column, run.len(), (0.0, 1.0), background);
            }
            for run in run.chunk_by(is_one_run) {
                let ink = palette.colours(run[0]).0;
                match bar(run[0].contents()) {
                    Some(extent) => shapes += &rectangle(row, column, run.len(), extent, ink),
                    None => words += &word(row, column, run, ink),
                }
                column += run.len() as u16;
            }
        }
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width:.0}\" height=\"{height:.0}\" \
         viewBox=\"0 0 {width:.0} {height:.0}\" font-family=\"{FONTS}\" font-size=\"14\">\n\
         <title>rocemon demo</title>\n<rect width=\"100%\" height=\"100%\" rx=\"8\" fill=\"{}\"/>\n\
         <g shape-rendering=\"crispEdges\">\n{shapes}</g>\n{words}</svg>\n",
        hex(palette.background)
    )
}

impl Palette {
    /// The text's and the background's.
    fn colours(&self, cell: &Cell) -> (Rgb, Rgb) {
        let (text, background) = (rgb(cell.fgcolor(), self.text), rgb(cell.bgcolor(), self.background));
        if cell.inverse() { (background, text) } else { (text, background) }
    }
}

/// The screen uses none of the first sixteen colours, which each terminal sets for itself.
fn rgb(colour: Color, default: Rgb) -> Rgb {
    match colour {
        Color::Rgb(red, green, blue) => [red, green, blue],
        Color::Idx(grey @ 232..) => [8 + (grey - 232) * 10; 3],
        Color::Idx(index @ 16..) => {
            [36, 6, 1].map(|place| [0, 95, 135, 175, 215, 255][usize::from((index - 16) / place % 6)])
        }
        Color::Idx(_) | Color::Default => default,
    }
}

/// Where a rule or a bar starts and ends, from the top of its cell.
fn bar(symbol: &str) -> Option<(f64, f64)> {
    match symbol.chars().next()? {
        '─' => Some((0.5, 0.555)),
        block @ '▁'..='█' => Some((f64::from('█' as u32 - block as u32) / 8.0, 1.0)),
        _ => None,
    }
}

fn rectangle(row: u16, column: u16, cells: usize, (from, to): (f64, f64), fill: Rgb) -> String {
    let (x, y) = (left(column), top(row) + from * CELL_HEIGHT);
    let (width, height, fill) = (cells as f64 * CELL_WIDTH, (to - from) * CELL_HEIGHT, hex(fill));
    format!("<rect x=\"{x:.1}\" y=\"{y:.1}\" width=\"{width:.1}\" height=\"{height:.1}\" fill=\"{fill}\"/>\n")
}

fn word(row: u16, column: u16, cells: &[&Cell], ink: Rgb) -> String {
    let text: String = cells.iter().map(|cell| cell.contents()).collect();
    if text.trim().is_empty() {
        return String::new();
    }
    let text = text.replace('&', "&amp;").replace('<', "&lt;");
    let weight = if cells[0].bold() { " font-weight=\"bold\"" } else { "" };
    let (x, y) = (left(column), top(row) + BASELINE);
    format!("<text x=\"{x:.1}\" y=\"{y:.1}\" fill=\"{}\"{weight}>{text}</text>\n", hex(ink))
}

fn left(column: u16) -> f64 {
    MARGIN + f64::from(column) * CELL_WIDTH
}

fn top(row: u16) -> f64 {
    MARGIN + f64::from(row) * CELL_HEIGHT
}

fn hex([red, green, blue]: Rgb) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}
