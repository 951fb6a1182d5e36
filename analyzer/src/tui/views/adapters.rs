//! Makes a [`View`] of a function, for the views whose only state is a table's cursor or a scroll position.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::{Link, Scene, View};
use crate::tui::keys::Action;
use crate::tui::widgets::{Document, Scroll, Table};

pub trait DrawTable: Fn(&mut Table, &Scene, Rect, &mut Buffer) -> Option<Link> + 'static {}
impl<F: Fn(&mut Table, &Scene, Rect, &mut Buffer) -> Option<Link> + 'static> DrawTable for F {}

type DrawPage<T> = fn(&T, &mut Table, &Scene, Rect, &mut Buffer) -> Option<Link>;
type Describe = fn(&Scene, u16) -> Document;

struct TableView<F>(Table, F);
struct DocumentView(Scroll, Describe);

pub fn table_view(draw: impl DrawTable) -> Box<dyn View> {
    Box::new(TableView(Table::default(), draw))
}

/// A table view about one `subject`, such as a worker or a flow.
pub fn table_page<T: 'static>(subject: T, draw: DrawPage<T>) -> Box<dyn View> {
    table_view(move |table, scene, area, buffer| draw(&subject, table, scene, area, buffer))
}

/// `describe` gets the width to wrap to.
pub fn document_view(describe: Describe) -> Box<dyn View> {
    Box::new(DocumentView(Scroll::default(), describe))
}

impl<F: DrawTable> View for TableView<F> {
    fn draw(&mut self, scene: &Scene, area: Rect, buffer: &mut Buffer) -> Option<Link> {
        (self.1)(&mut self.0, scene, area, buffer)
    }

    fn act(&mut self, action: Action) {
        self.0.act(action);
    }
}

impl View for DocumentView {
    fn draw(&mut self, scene: &Scene, area: Rect, buffer: &mut Buffer) -> Option<Link> {
        self.0.draw((self.1)(scene, area.width), area, buffer);
        None
    }

    fn act(&mut self, action: Action) {
        self.0.act(action);
    }

    fn actions(&self) -> &'static [Action] {
        &[Action::Down]
    }
}
