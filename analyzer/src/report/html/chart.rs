//! Charts as inline SVG. Positions are percentages, so that labels keep their size at any width.

use std::ops::RangeInclusive;

use maud::{Markup, html};

pub struct Axis<'a> {
    pub range: RangeInclusive<f64>,
    pub label: &'a dyn Fn(f64) -> String,
}

pub struct Chart<'a> {
    pub x: Axis<'a>,
    pub y: Axis<'a>,
}

pub type Point = (f64, f64);

impl Axis<'_> {
    /// From 0 to 100.
    fn place(&self, value: f64) -> f64 {
        let share = (value - self.range.start()) / (self.range.end() - self.range.start());
        if share.is_finite() { share.clamp(0.0, 1.0) * 100.0 } else { 0.0 }
    }

    /// The start, the middle and the end, each with its place.
    fn ticks(&self) -> [(u8, String); 3] {
        let (start, end) = (self.range.start(), self.range.end());
        [0, 50, 100].map(|place| (place, (self.label)(start + (end - start) * f64::from(place) / 100.0)))
    }
}

/// The top of an axis that reaches `value`: 2, 4, 6, 8 or 10 times a power of ten, so that its half is round too.
pub fn round_up(value: f64) -> f64 {
    let unit = 2.0 * 10f64.powf(value.max(1e-9).log10().floor());
    (value / unit).ceil().max(1.0) * unit
}

impl Chart<'_> {
    /// `legend` has the class and the name of each kind of mark.
    pub fn figure(&self, title: &str, legend: &[(&str, &str)], content: Markup) -> Markup {
        html! {
            figure {
                figcaption {
                    b { (title) }
                    @for (class, name) in legend { " " span.key { svg width="12" height="12" { (symbol(class, 6)) } (name) } }
                }
                div.chart { svg width="100%" height="100%" role="img" aria-label=(title) {
                    @for (place, label) in self.y.ticks() {
                        @let y = format!("{}%", 100 - place);
                        line.grid x2="100%" y1=(y) y2=(y) {}
                        text x="-8" y=(y) dy="4" text-anchor="end" { (label) }
                    }
                    @for ((place, label), anchor) in self.x.ticks().into_iter().zip(["start", "middle", "end"]) {
                        text x={ (place) "%" } y="100%" dy="20" text-anchor=(anchor) { (label) }
                    }
                    (content)
                } }
            }
        }
    }

    fn place(&self, (x, y): Point) -> Point {
        (self.x.place(x), 100.0 - self.y.place(y))
    }

    /// `class` is `line` or `area`.
    pub fn line(&self, class: &str, points: impl IntoIterator<Item = Point>) -> Markup {
        let places = points.into_iter().map(|point| self.place(point));
        let points: String = places.map(|(x, y)| format!("{x:.2},{y:.1} ")).collect();
        html! { svg viewBox="0 0 100 100" preserveAspectRatio="none" { polyline class=(class) points=(points) {} } }
    }

    /// `tip` shows when the pointer is on it.
    pub fn bar(&self, class: &str, bottom_left: Point, top_right: Point, tip: &str) -> Markup {
        let ((left, bottom), (right, top)) = (self.place(bottom_left), self.place(top_right));
        let width = (right - left).max(0.4);
        html! {
            rect class=(class) x=(percent(left.min(100.0 - width))) y=(percent(top)) width=(percent(width))
                height=(percent(bottom - top)) { title { (tip) } }
        }
    }

    pub fn mark(&self, class: &str, point: Point, tip: &str) -> Markup {
        let (x, y) = self.place(point);
        html! { svg.mark x=(percent(x)) y=(percent(y)) { title { (tip) } (symbol(class, 0)) } }
    }
}

fn percent(place: f64) -> String {
    format!("{place:.2}%")
}

/// Marks differ in shape as well as in colour, and can be told apart where they overlap.
fn symbol(class: &str, centre: u8) -> Markup {
    let outline = match class {
        "gap" => "m-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0",
        "sample" => "m-2.5 0a2.5 2.5 0 1 0 5 0a2.5 2.5 0 1 0-5 0",
        "nak" => "m-4-4l8 8m0-8l-8 8",
        "retransmission" => "m0-5l5 9h-10z",
        _ => "m-5-5h10v10h-10z",
    };
    html! { path class=(class) d={ "M" (centre) " " (centre) (outline) } {} }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_top_of_an_axis_is_round_and_never_too_low() {
        assert_eq!(
            [1.0, 2.0, 3.0, 9.0, 10.0, 41.0, 750.0].map(super::round_up),
            [2.0, 2.0, 4.0, 10.0, 20.0, 60.0, 800.0]
        );
    }
}
