//! An incident in words. Under heavy loss few incidents are ever shown, so each is worded when it is first read.

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Timestamp;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Sentences {
    /// What happened, in a sentence or two.
    pub summary: String,
    /// What the application is told, now or if this goes on.
    pub application_error: Option<String>,
    pub usual_causes: Option<String>,
    /// In order; the first few and the last.
    pub evidence: Vec<Evidence>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Evidence {
    pub time: Timestamp,
    pub frame: Option<u64>,
    pub text: String,
}

#[derive(Clone, Default)]
pub struct LazySentences(Option<Arc<Deferred<dyn Fn() -> Sentences + Send + Sync>>>);

struct Deferred<F: ?Sized> {
    sentences: OnceLock<Box<Sentences>>,
    word: F,
}

impl LazySentences {
    pub fn new(word: impl Fn() -> Sentences + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(Deferred { sentences: OnceLock::new(), word })))
    }
}

impl From<Sentences> for LazySentences {
    fn from(sentences: Sentences) -> Self {
        Self(Some(Arc::new(Deferred { sentences: Box::new(sentences).into(), word: Sentences::default })))
    }
}

impl Deref for LazySentences {
    type Target = Sentences;

    fn deref(&self) -> &Sentences {
        static NONE: Sentences = Sentences {
            summary: String::new(),
            application_error: None,
            usual_causes: None,
            evidence: Vec::new(),
        };
        self.0.as_ref().map_or(&NONE, |it| it.sentences.get_or_init(|| Box::new((it.word)())))
    }
}

impl fmt::Debug for LazySentences {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        Sentences::fmt(self, formatter)
    }
}

impl PartialEq for LazySentences {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Serialize for LazySentences {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Sentences::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for LazySentences {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Sentences::deserialize(deserializer).map(Self::from)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    #[test]
    fn sentences_are_worded_only_when_read_and_once_for_all_copies() {
        static CALLS: AtomicU32 = AtomicU32::new(0);
        let summary = || format!("call {}", CALLS.fetch_add(1, Ordering::Relaxed) + 1);
        let sentences = LazySentences::new(move || Sentences { summary: summary(), ..Sentences::default() });
        let copy = sentences.clone();
        assert_eq!(CALLS.load(Ordering::Relaxed), 0);
        assert_eq!([&copy.summary, &sentences.summary], ["call 1"; 2]);
    }
}
