//! Regular expressions over ASCII, with named groups.

use std::ops::Range;
use std::str::FromStr;
use std::sync::OnceLock;

use regex::bytes::{Captures, Regex, RegexBuilder};

use crate::model::Name;

pub struct Pattern(&'static str, OnceLock<Regex>);

impl Pattern {
    pub const fn new(source: &'static str) -> Self {
        Self(source, OnceLock::new())
    }

    pub fn regex(&self) -> &Regex {
        let build = || RegexBuilder::new(self.0).unicode(false).build();
        self.1.get_or_init(|| build().expect("every pattern has a test"))
    }

    pub fn find<'a>(&self, text: &'a [u8]) -> Option<Fields<'a>> {
        self.regex().captures(text).map(Fields)
    }

    pub fn find_all<'a>(&self, text: &'a [u8]) -> impl Iterator<Item = Fields<'a>> {
        self.regex().captures_iter(text).map(Fields)
    }
}

pub struct Fields<'a>(Captures<'a>);

impl<'a> Fields<'a> {
    pub fn range(&self) -> Range<usize> {
        self.0.get_match().range()
    }

    pub fn text(&self, name: &str) -> Option<&'a str> {
        str::from_utf8(self.bytes(name)?).ok()
    }

    pub fn value<T: FromStr>(&self, name: &str) -> Option<T> {
        self.text(name)?.parse().ok()
    }

    /// `None` if it is longer than a host name can be, since names are kept in memory.
    pub fn name(&self, name: &str) -> Option<Name> {
        self.text(name).filter(|text| text.len() <= 255).map(Name::from)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.name(name).is_some()
    }

    pub fn bytes(&self, name: &str) -> Option<&'a [u8]> {
        Some(self.0.name(name)?.as_bytes())
    }

    pub fn start_of(&self, name: &str) -> Option<usize> {
        Some(self.0.name(name)?.start())
    }

    /// How many groups matched.
    pub fn count(&self) -> usize {
        self.0.iter().flatten().count()
    }
}
