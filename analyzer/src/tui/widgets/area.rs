//! Dividing the frame.

use ratatui::layout::{Constraint, Layout, Margin, Rect};

pub fn halves(area: Rect) -> [Rect; 2] {
    Layout::horizontal([Constraint::Fill(1); 2]).spacing(1).areas(area)
}

/// Leaves a column free on each side, in line with a table's rows.
pub fn inset(area: Rect) -> Rect {
    area.inner(Margin::new(1, 0))
}

/// Cuts up to `height` rows off the top of `area`.
pub fn take_top(area: &mut Rect, height: usize) -> Rect {
    let top = Rect { height: height.min(area.height.into()) as u16, ..*area };
    *area = Rect { y: top.bottom(), height: area.height - top.height, ..*area };
    top
}

pub fn take_bottom(area: &mut Rect, height: usize) -> Rect {
    let top = take_top(area, usize::from(area.height).saturating_sub(height));
    std::mem::replace(area, top)
}
