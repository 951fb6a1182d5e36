//! The body of a post. What it says ends up in chat rooms, where a name must not act as a mention.

use super::alertmanager;
use super::message::{Alert, Message, PageMessage};
use crate::wording::alert::seen_by;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum WebhookFormat {
    /// What a hook reads, with a `text` that Slack and Mattermost show
    #[default]
    Json,
    /// Alerts for Prometheus's Alertmanager
    Alertmanager,
}

impl WebhookFormat {
    pub fn body(self, message: &Message) -> serde_json::Result<Vec<u8>> {
        let for_chat = |text, collector| without_mentions(&seen_by(text, collector).replace('&', "&amp;"));
        match (self, message) {
            (Self::Json, Message::Alert(it)) => {
                serde_json::to_vec(&Alert { text: for_chat(&it.text, &it.collector), ..it.clone() })
            }
            (Self::Json, Message::Page(it, _)) => {
                serde_json::to_vec(&PageMessage { text: for_chat(&it.text, &it.collector), ..it.clone() })
            }
            // Only Alertmanager is sent reminders.
            (Self::Alertmanager, _) | (_, Message::Reminder(_)) => {
                serde_json::to_vec(&alertmanager::alerts(message, crate::clock::now()))
            }
        }
    }
}

/// Slack's mentions are written `<!channel>` or `<@U123>`, and Mattermost's `@channel` at the start of a word.
pub fn without_mentions(text: &str) -> String {
    let (mut harmless, mut is_in_word) = (String::new(), false);
    for character in text.chars() {
        match character {
            '<' => harmless += "&lt;",
            '>' => harmless += "&gt;",
            '@' if !is_in_word => harmless += "@\u{200b}",
            _ => harmless.push(character),
        }
        is_in_word = character.is_ascii_alphanumeric();
    }
    harmless
}
